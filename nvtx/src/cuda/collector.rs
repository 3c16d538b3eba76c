//! The thread that waits for the GPU, so that no other has to.
//!
//! It polls the events of the open and closed ranges, and never touches the program's streams,
//! which may be gone by then. With nothing pending it sleeps, and after a long time lets go of all
//! that it holds.

#[cfg(test)]
mod accuracy;

use super::driver::{self, Context, Driver};
use super::pace::{self, Expectation, Pace, now};
use super::placing::{GOOD, Hurry, Placed, Placing};
use super::shared::{CollectorIs, EXITING, Lane, Point, Pool, Role, Shared};
use super::stats::{self, DeviceCount};
use super::timeline::Timeline;
use core::sync::atomic::Ordering::*;
use nvtx_support::os;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// How long the events, the clock and the share of a context are kept for the next range, in
/// nanoseconds. Meanwhile it is asked this often whether the program has dropped the context.
const LINGER: f64 = 30e9;
const OWNER_CHECK: Duration = Duration::from_millis(250);
/// How long a flush waits for more evidence about ranges that the GPU has finished.
const FLUSH_TIMEOUT: f64 = 250e6;
const EXIT_TIMEOUT_MS: u32 = 2000;

type Devices = BTreeMap<Context, Device>;

/// The collector holds this for each turn, and so whenever it may be inside the driver.
static DEVICES: Mutex<Devices> = Mutex::new(BTreeMap::new());

pub(super) fn spawn(shared: &'static Shared) -> Option<()> {
    let spawned = std::thread::Builder::new()
        .name("nvtx-cuda".into())
        .spawn(move || run(shared));
    spawned
        .map_err(|error| driver::report(|| format!("cannot start the collector thread: {error}")))
        .ok()?;
    os::on_exit(stop);
    Some(())
}

/// Gets the collector out of the driver before that shuts down, and submits the ranges that the GPU
/// was seen to finish. The driver registered its own handler earlier, so this one runs first.
extern "C" fn stop() {
    let shared = Shared::existing();
    EXITING.store(true, SeqCst);
    let Some(shared) = shared else { return };
    let mut attempts = 0;
    loop {
        if let Ok(mut devices) = DEVICES.try_lock()
            && shared.is_free()
        {
            for (&context, device) in &mut *devices {
                deliver(shared, context, device, Some(f64::NEG_INFINITY));
            }
            return;
        }
        if !nvtx_support::sync::pause(&mut attempts, EXIT_TIMEOUT_MS) {
            return;
        }
    }
}

/// All that the collector has in one context.
#[derive(Default)]
struct Device {
    timeline: Timeline,
    lanes: HashMap<Lane, Queue>,
    /// When it last had a range pending.
    last_busy: f64,
}

#[derive(Default)]
struct Queue {
    /// The points that the GPU has not been seen to pass.
    points: VecDeque<Point>,
    placing: Placing,
}

impl Device {
    fn has_work(&self) -> bool {
        self.lanes
            .values()
            .any(|queue| !queue.points.is_empty() || queue.placing.last_finished().is_some())
    }

    fn is_in_doubt(&self) -> bool {
        let clock = &self.timeline.clock;
        let waits = |queue: &Queue| queue.placing.is_in_doubt(clock);
        self.has_work() && (clock.doubt_at(now()) > GOOD || self.lanes.values().any(waits))
    }

    /// A probe is an event that can hold up other streams of its queue, and the program's own
    /// events are evidence too. So none is sent while those are coming, unless they fail to help.
    fn needs_probe(&self) -> bool {
        let (clock, mut queues) = (&self.timeline.clock, self.lanes.values());
        let is_idle = queues.clone().all(|queue| queue.points.is_empty());
        queues.any(|queue| queue.placing.needs_probe(clock, now(), is_idle))
    }

    fn expectations(&self) -> impl Iterator<Item = Expectation> {
        let heads = self
            .lanes
            .values()
            .filter_map(|queue| Some(queue.points.front()?.awaited.expectation()));
        heads.chain(self.timeline.expectations())
    }
}

fn run(shared: &Shared) {
    crate::plain::name_thread("CUDA device ranges");
    let (mut pace, mut pause) = (Pace::new(), Duration::ZERO);
    // Whether this thread's queries leave other threads' graph captures alone.
    let (mut may_query, mut has_work) = (false, false);
    loop {
        let (points, sequence, flush_deadline) = wait_for_work(shared, has_work, pause);
        let devices = &mut *DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
        if EXITING.load(SeqCst) {
            return;
        }
        for point in points {
            let device = devices.entry(point.lane.stream.0).or_default();
            let queue = device.lanes.entry(point.lane).or_default();
            queue.points.push_back(point);
        }
        let driver = shared.driver;
        may_query = may_query || driver.check(driver.relax_capture_mode()).is_some();
        for (&context, device) in &mut *devices {
            if device.has_work() {
                poll(shared, context, device, may_query);
                deliver(shared, context, device, flush_deadline);
            }
        }
        let is_holding = release_contexts(shared, devices, flush_deadline.is_some());
        if flush_deadline.is_some() {
            shared.lock().settled = oldest_unsettled(devices).unwrap_or(sequence);
            shared.progress.notify_all();
        }
        has_work = devices.values().any(Device::has_work);
        pause = if has_work {
            let in_doubt = devices.values().filter(|device| device.is_in_doubt());
            let in_doubt: Vec<_> = in_doubt.collect();
            let expected = in_doubt.iter().flat_map(|device| device.expectations());
            pace.pause(!in_doubt.is_empty(), expected)
        } else if is_holding {
            OWNER_CHECK
        } else {
            Duration::MAX
        };
    }
}

/// Gives the new points, the next number, and the deadline of any flush.
fn wait_for_work(
    shared: &Shared,
    has_work: bool,
    pause: Duration,
) -> (Vec<Point>, u64, Option<f64>) {
    let mut state = shared.lock();
    if !core::mem::take(&mut state.is_called) && (has_work || state.inbox.is_empty()) {
        state.collector = if has_work {
            CollectorIs::Polling
        } else {
            CollectorIs::Asleep
        };
        let woken = shared.work.wait_timeout(state, pause);
        state = woken.unwrap_or_else(PoisonError::into_inner).0;
    }
    (state.collector, state.is_called) = (CollectorIs::Polling, false);
    let points = core::mem::take(&mut state.inbox);
    (points, state.sequence, state.flush_deadline())
}

fn oldest_unsettled(devices: &Devices) -> Option<u64> {
    let queues = devices.values().flat_map(|device| device.lanes.values());
    let first_point = |queue: &Queue| queue.points.front().map(|point| point.sequence);
    queues
        .flat_map(|queue| [first_point(queue), queue.placing.oldest_held()])
        .flatten()
        .min()
}

/// Gives up what we hold in the contexts that have no range pending, unless another may come.
/// Says whether any is left to give up later.
fn release_contexts(shared: &Shared, devices: &mut Devices, is_flushing: bool) -> bool {
    let is_wanted = |context, pool: &Pool| {
        let is_recent = |device: &Device| now() - device.last_busy < LINGER;
        !is_flushing && !pool.is_last_owner() && devices.get(&context).is_some_and(is_recent)
    };
    let mut state = shared.lock();
    let idle = state
        .contexts
        .extract_if(|&context, pool| pool.pending == 0 && !is_wanted(context, pool));
    let released: Vec<_> = idle.collect();
    let is_holding = state.contexts.values().any(|pool| pool.pending == 0);
    drop(state);
    let driver = shared.driver;
    for (context, pool) in released {
        let device = devices.remove(&context).unwrap_or_default();
        driver.check(driver.in_context(context, || {
            pool.events
                .iter()
                .try_for_each(|&event| driver.destroy_event(event))?;
            device.timeline.destroy(driver)
        }));
    }
    is_holding
}

/// Deals with the points that the GPU has passed. Without `may_query` they are all lost.
fn poll(shared: &Shared, context: Context, device: &mut Device, may_query: bool) {
    let driver = shared.driver;
    let mut poll_lanes = |driver: Option<&Driver>| {
        for queue in device.lanes.values_mut() {
            drain(shared, driver, &mut device.timeline, queue);
        }
        let needs_probe = device.needs_probe();
        driver
            .filter(|_| !EXITING.load(Relaxed))
            .map_or(Ok(()), |driver| device.timeline.probe(driver, needs_probe))
    };
    let polled = may_query
        .then(|| driver.check(driver.in_context(context, || Ok(poll_lanes(Some(driver))))));
    driver.check(polled.flatten().unwrap_or_else(|| poll_lanes(None)));
}

fn drain(shared: &Shared, driver: Option<&Driver>, timeline: &mut Timeline, queue: &mut Queue) {
    while !EXITING.load(Relaxed)
        && let Some(point) = queue.points.front_mut()
    {
        let asked = driver.filter(|_| !matches!(point.role, Role::Abandon(_)));
        let answer =
            asked.and_then(|driver| driver.check(timeline.poll(driver, &mut point.awaited)));
        let stamp = match answer {
            // The GPU has not got there yet.
            Some(None) => return,
            Some(Some(stamp)) => {
                timeline.note_progress(stamp.gpu);
                Some(stamp)
            }
            None => None,
        };
        let Some(Point {
            sequence,
            lane,
            awaited,
            role,
        }) = queue.points.pop_front()
        else {
            return;
        };
        let given_up = match role {
            Role::Start => {
                if let Some(stamp) = stamp {
                    queue.placing.start(sequence, stamp);
                }
                None
            }
            Role::Abandon(start) => Some(start),
            Role::End(start, event) => {
                let is_timed = stamp.is_some_and(|stamp| queue.placing.end(start, stamp, event));
                if !is_timed {
                    stats::count(DeviceCount::Failed, 0.0);
                    let mut state = shared.lock();
                    state.lost = true;
                    state.change_closed(-1);
                }
                (!is_timed).then_some(start)
            }
        };
        if let Some(start) = given_up {
            queue.placing.abandon(start);
        }
        shared
            .lock()
            .give_back(lane.stream.0, [awaited.event], given_up.iter().count());
    }
}

/// Submits the ranges that can be placed.
fn deliver(shared: &Shared, context: Context, device: &mut Device, flush_deadline: Option<f64>) {
    let time = now();
    device.last_busy = time;
    // A recording that is about to end wants its ranges as a flush does.
    let flush_deadline =
        flush_deadline.or_else(|| shared.lock().change_closed(0).then_some(f64::INFINITY));
    for (lane, queue) in &mut device.lanes {
        let has_waited = queue
            .placing
            .last_finished()
            .is_some_and(|finished| time - finished > FLUSH_TIMEOUT);
        let hurry = match flush_deadline {
            Some(deadline) if time > deadline => Hurry::Now,
            Some(_) if queue.points.is_empty() && has_waited => Hurry::Now,
            Some(_) if queue.points.is_empty() => Hurry::OnceKnown,
            _ => Hurry::None,
        };
        queue.placing.deliver(
            &device.timeline.clock,
            time,
            hurry,
            |Placed {
                 event,
                 start,
                 end,
                 doubt,
             }| {
                let row = shared.lock().rows.get(lane.stream);
                let (launch, event) = (event.launch, event.event());
                stats::count_completed(doubt);
                crate::recorder::device_range(event.domain, launch, lane.thread);
                let event = if event.category.is_none() {
                    event.category(&row.category)
                } else {
                    event
                };
                row.track.finish_range(
                    shared.tool,
                    event,
                    pace::to_instant(start),
                    pace::to_instant(end),
                );
                let mut state = shared.lock();
                state.give_back(context, [], 1);
                state.change_closed(-1);
            },
        );
    }
    // A lane is remembered for a while, so that its next range comes after its last.
    device
        .lanes
        .retain(|_, queue| !queue.points.is_empty() || queue.placing.is_in_use(time));
}
