//! The thread that waits for the GPU, so that no other has to.
//!
//! It gives each end of a range its CPU time as soon as the GPU has passed it, and never touches
//! the program's streams, which may be gone by then.

use super::anchor::Anchor;
use super::driver::{self, Context, GpuEvent};
use super::shared::{COMPLETED, CollectorIs, EXITING, FAILED, Lane, Point, Pool, Role, Shared};
use crate::owned::OwnedEvent;
use core::sync::atomic::{AtomicU32, Ordering::*};
use nvtx_sys::os;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
/// How soon an idle collector notices that it is a context's last owner.
const IDLE_POLL: Duration = Duration::from_millis(100);
const EXIT_PATIENCE_MS: u32 = 2000;

/// The id of this process while the collector may be inside the driver.
static BUSY: AtomicU32 = AtomicU32::new(0);

pub(super) fn spawn(shared: &'static Shared) -> Option<()> {
    let run =
        move || Collector { shared, lanes: HashMap::new(), starts: HashMap::new(), anchors: HashMap::new() }.run();
    let spawned = std::thread::Builder::new().name("nvtx-cuda".into()).spawn(run);
    spawned.map_err(|error| driver::report(|| format!("cannot start the collector thread: {error}"))).ok()?;
    os::on_exit(stop);
    Some(())
}

/// Gets the collector out of the driver before that shuts down. The driver registered its own
/// handler earlier, so this one runs first.
extern "C" fn stop() {
    EXITING.store(true, SeqCst);
    let mut attempts = 0;
    while BUSY.load(SeqCst) == os::process_id() && nvtx_sys::sync::pause(&mut attempts, EXIT_PATIENCE_MS) {}
}

struct Collector {
    shared: &'static Shared,
    lanes: HashMap<Lane, Queue>,
    /// The times of the starts whose ends are yet to come.
    starts: HashMap<u64, Instant>,
    anchors: HashMap<Context, Anchor>,
}

#[derive(Default)]
struct Queue {
    points: VecDeque<Point>,
    latest: Option<Instant>,
}

impl Collector {
    fn run(mut self) {
        crate::plain::name_thread("CUDA device ranges");
        let (shared, process) = (self.shared, os::process_id());
        let mut relaxed = false;
        loop {
            let (points, sequence, flushing) = self.wait_for_work();
            points.into_iter().for_each(|point| self.lanes.entry(point.lane).or_default().points.push_back(point));
            BUSY.store(process, SeqCst);
            if EXITING.load(SeqCst) {
                return BUSY.store(0, SeqCst);
            }
            relaxed = relaxed || shared.driver.check(shared.driver.relax_capture_mode()).is_some();
            let mut lanes = core::mem::take(&mut self.lanes);
            lanes.retain(|lane, queue| {
                self.drain(*lane, queue, relaxed);
                !queue.points.is_empty() || queue.latest.is_some_and(|latest| latest.elapsed() < Duration::from_secs(1))
            });
            self.lanes = lanes;
            self.release_contexts(flushing);
            BUSY.store(0, SeqCst);

            let oldest = self.lanes.values().filter_map(|queue| Some(queue.points.front()?.sequence)).min();
            shared.lock().settled = oldest.unwrap_or(sequence);
            shared.progress.notify_all();
        }
    }

    /// Gives the new points, the next number, and whether anyone is flushing.
    fn wait_for_work(&self) -> (Vec<Point>, u64, bool) {
        let mut state = self.shared.lock();
        let idle = state.settled == state.sequence;
        let timeout = match idle {
            false if state.flushing > 0 => POLL / 8,
            false => POLL,
            true if state.contexts.values().any(|pool| pool.owner.is_some()) => IDLE_POLL,
            true => Duration::MAX,
        };
        state.collector = if idle { CollectorIs::Asleep } else { CollectorIs::Polling };
        state = self.shared.work.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0;
        state.collector = CollectorIs::Polling;
        (core::mem::take(&mut state.inbox), state.sequence, state.flushing > 0)
    }

    /// Deals with the points that the GPU has passed. Without `may_query` they are all lost.
    fn drain(&mut self, lane: Lane, queue: &mut Queue, may_query: bool) {
        let context = lane.stream.0;
        while let Some(point) = queue.points.front().filter(|_| !EXITING.load(Relaxed)) {
            let time = match point.role {
                Role::Abandon(_) => None,
                _ if !may_query => None,
                _ => match self.shared.driver.check(self.time_of(context, point.event)) {
                    Some(None) => return,
                    time => time.flatten(),
                },
            };
            // A new anchor shifts times a little, and must not undo the order that makes ranges nest.
            let time =
                time.map(|time| queue.latest.map_or(time, |latest| time.max(latest + Duration::from_nanos(200))));
            queue.latest = time.or(queue.latest);
            let Some(Point { sequence, event, role, .. }) = queue.points.pop_front() else { return };
            let finished = usize::from(!matches!(role, Role::Start));
            match role {
                Role::Start => self.starts.extend(time.map(|time| (sequence, time))),
                Role::Abandon(start) => drop(self.starts.remove(&start)),
                Role::End(start, range) => {
                    let times = self.starts.remove(&start).zip(time);
                    self.submit(lane, &range, times);
                }
            }
            self.shared.lock().give_back(context, [event], finished);
        }
    }

    fn time_of(&mut self, context: Context, event: GpuEvent) -> driver::Result<Option<Instant>> {
        let (driver, anchor) = (self.shared.driver, self.anchors.entry(context).or_default());
        driver.in_context(context, || if driver.is_complete(event)? { anchor.time_of(driver, event) } else { Ok(None) })
    }

    fn submit(&self, lane: Lane, range: &OwnedEvent, times: Option<(Instant, Instant)>) {
        let Some((start, end)) = times else {
            FAILED.fetch_add(1, Relaxed);
            return self.shared.lock().lost = true;
        };
        let row = self.shared.lock().rows.get(lane.stream);
        let event = range.event();
        row.track.range(if event.category.is_none() { event.category(&row.category) } else { event }, start, end);
        COMPLETED.fetch_add(1, Relaxed);
    }

    /// Gives up what we hold in idle contexts that the program has dropped, or may now destroy.
    fn release_contexts(&mut self, flushing: bool) {
        let unwanted = |pool: &Pool| {
            (flushing && pool.borrowed) || pool.owner.as_ref().is_some_and(|owner| Arc::strong_count(owner) == 1)
        };
        let released: Vec<_> =
            self.shared.lock().contexts.extract_if(|_, pool| pool.pending == 0 && unwanted(pool)).collect();
        let driver = self.shared.driver;
        for (context, pool) in released {
            let anchor = self.anchors.remove(&context).unwrap_or_default();
            driver.check(driver.in_context(context, || {
                pool.events.iter().try_for_each(|&event| driver.destroy_event(event))?;
                anchor.destroy(driver)
            }));
        }
    }
}
