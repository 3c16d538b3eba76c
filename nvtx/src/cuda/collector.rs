//! The thread that waits for the GPU, so that no other has to.
//!
//! It polls the events of the open and closed ranges, and never touches the program's streams,
//! which may be gone by then. With nothing pending it lets go of all that it holds, and sleeps.

#[cfg(test)]
mod accuracy;

use super::driver::{self, Context, Driver};
use super::pace::{self, Expectation, Pace, now};
use super::placing::{GOOD, Hurry, Placed, Placing};
use super::shared::{CollectorIs, EXITING, Lane, Point, Role, Shared};
use super::stats::{self, FAILED};
use super::timeline::Timeline;
use core::sync::atomic::{AtomicU32, Ordering::*};
use nvtx_support::os;
use std::collections::{HashMap, VecDeque};
use std::sync::PoisonError;
use std::time::Duration;

/// How long the events and the share of a context are kept for the next range, in nanoseconds.
const LINGER: f64 = 100e6;
/// How long a flush waits for more evidence about ranges that the GPU has finished.
const FLUSH_TIMEOUT: f64 = 250e6;
const EXIT_TIMEOUT_MS: u32 = 2000;

/// The id of this process while the collector may be inside the driver.
static BUSY: AtomicU32 = AtomicU32::new(0);

pub(super) fn spawn(shared: &'static Shared) -> Option<()> {
    let run = move || {
        Collector {
            shared,
            devices: HashMap::new(),
            may_query: false,
        }
        .run()
    };
    let spawned = std::thread::Builder::new()
        .name("nvtx-cuda".into())
        .spawn(run);
    spawned
        .map_err(|error| driver::report(|| format!("cannot start the collector thread: {error}")))
        .ok()?;
    os::on_exit(stop);
    Some(())
}

/// Gets the collector out of the driver before that shuts down. The driver registered its own
/// handler earlier, so this one runs first.
extern "C" fn stop() {
    EXITING.store(true, SeqCst);
    let mut attempts = 0;
    while BUSY.load(SeqCst) == os::process_id()
        && nvtx_support::sync::pause(&mut attempts, EXIT_TIMEOUT_MS)
    {}
}

struct Collector {
    shared: &'static Shared,
    devices: HashMap<Context, Device>,
    /// Whether this thread's queries leave other threads' graph captures alone.
    may_query: bool,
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

    fn expectations(&self) -> impl Iterator<Item = Expectation> {
        let heads = self
            .lanes
            .values()
            .filter_map(|queue| Some(queue.points.front()?.awaited.expectation()));
        heads.chain(self.timeline.expectations())
    }
}

impl Collector {
    fn run(mut self) {
        crate::plain::name_thread("CUDA device ranges");
        let (shared, process) = (self.shared, os::process_id());
        let (mut pace, mut pause) = (Pace::new(), Duration::ZERO);
        loop {
            let (sequence, flush_deadline) = self.wait_for_work(pause);
            BUSY.store(process, SeqCst);
            if EXITING.load(SeqCst) {
                return BUSY.store(0, SeqCst);
            }
            self.may_query = self.may_query
                || shared
                    .driver
                    .check(shared.driver.relax_capture_mode())
                    .is_some();
            for (&context, device) in self
                .devices
                .iter_mut()
                .filter(|(_, device)| device.has_work())
            {
                poll(shared, context, device, self.may_query);
                deliver(shared, context, device, flush_deadline);
            }
            let is_holding = self.release_contexts(flush_deadline.is_some());
            BUSY.store(0, SeqCst);
            if flush_deadline.is_some() {
                shared.lock().settled = self.oldest_unsettled().unwrap_or(sequence);
                shared.progress.notify_all();
            }
            pause = self.next_pause(&mut pace, is_holding);
        }
    }

    fn has_work(&self) -> bool {
        self.devices.values().any(Device::has_work)
    }

    fn next_pause(&self, pace: &mut Pace, is_holding: bool) -> Duration {
        if !self.has_work() {
            return if is_holding {
                Duration::from_nanos(LINGER as u64)
            } else {
                Duration::MAX
            };
        }
        let in_doubt: Vec<_> = self
            .devices
            .values()
            .filter(|device| device.is_in_doubt())
            .collect();
        pace.pause(
            !in_doubt.is_empty(),
            in_doubt.iter().flat_map(|device| device.expectations()),
        )
    }

    /// Takes in the new points. Gives the next number, and the deadline of any flush.
    fn wait_for_work(&mut self, pause: Duration) -> (u64, Option<f64>) {
        let has_work = self.has_work();
        let mut state = self.shared.lock();
        if !core::mem::take(&mut state.is_called) && (has_work || state.inbox.is_empty()) {
            state.collector = if has_work {
                CollectorIs::Polling
            } else {
                CollectorIs::Asleep
            };
            state = self
                .shared
                .work
                .wait_timeout(state, pause)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        (state.collector, state.is_called) = (CollectorIs::Polling, false);
        let (points, answer) = (
            core::mem::take(&mut state.inbox),
            (state.sequence, state.flush_deadline()),
        );
        drop(state);
        for point in points {
            let device = self.devices.entry(point.lane.stream.0).or_default();
            device
                .lanes
                .entry(point.lane)
                .or_default()
                .points
                .push_back(point);
        }
        answer
    }

    fn oldest_unsettled(&self) -> Option<u64> {
        let queues = self
            .devices
            .values()
            .flat_map(|device| device.lanes.values());
        let first_point = |queue: &Queue| queue.points.front().map(|point| point.sequence);
        queues
            .flat_map(|queue| [first_point(queue), queue.placing.oldest_held()])
            .flatten()
            .min()
    }

    /// Gives up what we hold in the contexts that have no range pending, unless they just had one.
    /// Says whether any is left to give up later.
    fn release_contexts(&mut self, is_flushing: bool) -> bool {
        let is_recent = |context| {
            self.devices
                .get(&context)
                .is_some_and(|device| now() - device.last_busy < LINGER)
        };
        let mut state = self.shared.lock();
        let idle = state
            .contexts
            .extract_if(|&context, pool| pool.pending == 0 && (is_flushing || !is_recent(context)));
        let released: Vec<_> = idle.collect();
        let is_holding = state.contexts.values().any(|pool| pool.pending == 0);
        drop(state);
        let driver = self.shared.driver;
        for (context, pool) in released {
            let device = self.devices.remove(&context).unwrap_or_default();
            driver.check(driver.in_context(context, || {
                pool.events
                    .iter()
                    .try_for_each(|&event| driver.destroy_event(event))?;
                device.timeline.destroy(driver)
            }));
        }
        is_holding
    }
}

/// Deals with the points that the GPU has passed. Without `may_query` they are all lost.
fn poll(shared: &Shared, context: Context, device: &mut Device, may_query: bool) {
    let driver = shared.driver;
    let mut poll_lanes = |driver: Option<&Driver>| {
        let is_in_doubt = device.is_in_doubt();
        for queue in device.lanes.values_mut() {
            drain(shared, driver, &mut device.timeline, queue);
        }
        driver
            .filter(|_| !EXITING.load(Relaxed))
            .map_or(Ok(()), |driver| device.timeline.probe(driver, is_in_doubt))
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
                    FAILED.fetch_add(1, Relaxed);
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
                crate::recorder::device_range(event.domain, launch);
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
                stats::count_completed(Duration::from_nanos(doubt as u64));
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
