//! Device ranges as the launching thread sees them: an event recorded at each end.

use super::driver::GpuEvent;
use super::driver::RawStream;
use super::launch::{Launch, OnStream};
use super::pace::now;
use super::rows::StreamKey;
use super::shared::{CollectorIs, Lane, Role, Shared};
use super::stats::{self, DeviceCount};
use super::stream::Stream;
use super::timeline::Awaited;
use super::{MAX_PENDING, collector};
use crate::call::Action;
use crate::owned::OwnedEvent;
use crate::{Event, IntoPayload, ScopeGuard};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use nvtx_sys::__private::Attached;

/// Closes a device range when dropped. It borrows the stream and stays on its thread. The default
/// closes nothing.
///
/// Its launch range is a push/pop range, so drop these in the reverse order of their making.
#[must_use = "the range ends when this guard is dropped: bind it with `let _range = ...`"]
#[derive(Debug, Default)]
pub struct DeviceGuard<'a> {
    _open: Option<Box<Open>>,
    stream: PhantomData<Stream<'a>>,
}

/// With this, the borrow of the stream lasts until the guard is dropped and not just its last use.
impl Drop for DeviceGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {}
}

#[derive(Debug)]
struct Open {
    _timing: Option<Timing>,
    _launch: ScopeGuard,
}

/// What `device_range!` does with its event: opens a launch range and times the stream.
#[derive(Clone, Copy)]
pub struct Device<'a>(pub Stream<'a>);

impl<'s> Action for Device<'s> {
    type Output = DeviceGuard<'s>;

    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> DeviceGuard<'s> {
        let open = |event: Event<'_, P>| {
            let _launch = Launch(self.0).perform(tool, event);
            Open {
                _timing: Timing::begin(tool, self.0, event),
                _launch,
            }
        };
        // The name is used twice, and the user's `Display` is to run once.
        DeviceGuard {
            _open: Some(Box::new(event.with_name_formatted(open))),
            stream: PhantomData,
        }
    }
}

/// The GPU's half of a range, from its recorded start until it is dropped. The stream must outlive
/// it.
pub(super) struct Timing {
    shared: &'static Shared,
    stream: RawStream,
    lane: Lane,
    start: u64,
    end: GpuEvent,
    event: Option<OwnedEvent>,
    on_one_thread: PhantomData<*const ()>,
}

impl core::fmt::Debug for Timing {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Timing")
            .field("stream", &self.stream)
            .finish_non_exhaustive()
    }
}

/// A number that no other thread has had.
fn this_thread() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

impl Timing {
    pub(super) fn begin<P: IntoPayload>(
        tool: Attached,
        stream: Stream<'_>,
        event: Event<'_, P>,
    ) -> Option<Self> {
        if !event.domain.is_enabled() {
            return None;
        }
        let launch = crate::recorder::launch(event.domain)?;
        let mut kept = OwnedEvent::new(event.payload(OnStream(event.payload, stream.raw)));
        kept.launch = launch;
        Self::try_begin(tool, stream, kept)
            .map_err(|why_not| stats::count(why_not, 0.0))
            .ok()
    }

    fn try_begin(
        tool: Attached,
        stream: Stream<'_>,
        event: OwnedEvent,
    ) -> Result<Self, DeviceCount> {
        let shared = Shared::get(tool).ok_or(DeviceCount::Failed)?;
        let (driver, raw) = (shared.driver, stream.raw);
        let [start, end] = reserve(shared, stream)?;
        let recorded = driver.check(driver.unless_capturing(raw, || {
            let key = StreamKey::of(driver, raw)?;
            let awaited = Awaited::new(start, now());
            driver.record(start, raw.handle).map(|()| (key, awaited))
        }));
        let Some(Some((key, start))) = recorded else {
            shared.cancel(raw.context, [start, end]);
            return Err(why_not(recorded.is_some()));
        };
        let lane = Lane {
            stream: key,
            thread: this_thread(),
        };
        let start = shared.post(lane, start, Role::Start);
        Ok(Self {
            shared,
            stream: raw,
            lane,
            start,
            end,
            event: Some(event),
            on_one_thread: PhantomData,
        })
    }
}

fn why_not(driver_answered: bool) -> DeviceCount {
    if driver_answered {
        DeviceCount::Captured
    } else {
        DeviceCount::Failed
    }
}

/// Counts a range as pending and gets its two events, from the pool unless that is empty.
fn reserve(shared: &'static Shared, stream: Stream<'_>) -> Result<[GpuEvent; 2], DeviceCount> {
    let (driver, context) = (shared.driver, stream.raw.context);
    let mut state = shared.lock();
    if state.pending() >= MAX_PENDING {
        return Err(DeviceCount::Overflowed);
    }
    if state.collector == CollectorIs::Absent {
        collector::spawn(shared).ok_or(DeviceCount::Failed)?;
        state.collector = CollectorIs::Polling;
    }
    let pool = state.contexts.entry(context).or_default();
    pool.pending += 1;
    pool.owner = pool.owner.take().or_else(|| Some(stream.owner?.share()));
    let mut events = [pool.events.pop(), pool.events.pop()];
    drop(state);

    let mut missing = events.iter_mut().filter(|event| event.is_none()).peekable();
    if missing.peek().is_some() {
        driver.check(driver.in_context(context, || {
            missing.try_for_each(|place| driver.create_event().map(|event| *place = Some(event)))
        }));
    }
    let [Some(start), Some(end)] = events else {
        shared.cancel(context, events.into_iter().flatten());
        return Err(DeviceCount::Failed);
    };
    Ok([start, end])
}

impl Drop for Timing {
    #[inline(never)]
    fn drop(&mut self) {
        if !self.shared.is_usable() {
            return;
        }
        // A capture may have begun since the start.
        let (driver, end) = (self.shared.driver, Awaited::new(self.end, now()));
        let recorded = driver.check(
            driver.unless_capturing(self.stream, || driver.record(self.end, self.stream.handle)),
        );
        let role = match (recorded, self.event.take()) {
            (Some(Some(())), Some(event)) => Role::End(self.start, event),
            _ => {
                stats::count(why_not(recorded.is_some()), 0.0);
                Role::Abandon(self.start)
            }
        };
        self.shared.post(self.lane, end, role);
    }
}
