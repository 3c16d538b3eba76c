//! Reads an `Instant` as ticks of the system clock behind it, which tools know.

use nvtx_sys::os;
use once_cell::race::OnceBox;
use std::time::Instant;

pub(super) fn ticks_at(time: Instant) -> i64 {
    // Both are the same clock, so one moment on each ties them for good.
    static ORIGIN: OnceBox<(Instant, i64)> = OnceBox::new();
    let &(origin, ticks) = ORIGIN.get_or_init(|| Box::new(same_moment()));
    let nanos = match time.checked_duration_since(origin) {
        Some(since) => since.as_nanos() as i128,
        None => -((origin - time).as_nanos() as i128),
    };
    let ticks = i128::from(ticks) + nanos.saturating_mul(os::ticks_per_second().into()) / 1_000_000_000;
    ticks.clamp(0, i64::MAX.into()) as i64
}

/// The tightest of a few tries, since the thread may be preempted in any one.
fn same_moment() -> (Instant, i64) {
    let read = || {
        let (before, now, after) = (os::ticks(), Instant::now(), os::ticks());
        (after - before, now, before.midpoint(after))
    };
    let (_, now, ticks) = (0..4).map(|_| read()).fold(read(), Ord::min);
    (now, ticks)
}
