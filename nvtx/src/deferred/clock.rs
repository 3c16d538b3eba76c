//! Reads an `Instant` as ticks of the system clock behind it, which tools know.

use nvtx_support::os;
use once_cell::race::OnceBox;
use std::time::Instant;

/// The nanoseconds in a second.
const NANOS: i64 = 1_000_000_000;

/// One moment on both. They are the same clock, so that ties them for good.
#[derive(Clone, Copy)]
pub(super) struct Origin(&'static (Instant, i64));

impl Origin {
    #[inline(always)]
    pub(super) fn get() -> Self {
        static ORIGIN: OnceBox<(Instant, i64)> = OnceBox::new();
        Self(ORIGIN.get_or_init(|| Box::new(same_moment())))
    }

    #[inline(always)]
    pub(super) fn ticks_at(self, time: &Instant) -> i64 {
        let &(origin, ticks) = self.0;
        match time.checked_duration_since(origin) {
            // The usual case needs neither 128 bits nor a division.
            Some(since)
                if os::ticks_per_second() == NANOS && since.as_secs() <= u32::MAX.into() =>
            {
                ticks.wrapping_add(since.as_secs() as i64 * NANOS + i64::from(since.subsec_nanos()))
            }
            _ => self.ticks_at_any(time),
        }
    }

    #[inline(never)]
    fn ticks_at_any(self, &time: &Instant) -> i64 {
        let &(origin, ticks) = self.0;
        let nanos = match time.checked_duration_since(origin) {
            Some(since) => since.as_nanos() as i128,
            None => -((origin - time).as_nanos() as i128),
        };
        let ticks = i128::from(ticks)
            + nanos.saturating_mul(os::ticks_per_second().into()) / i128::from(NANOS);
        ticks.clamp(0, i64::MAX.into()) as i64
    }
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
