//! The monotonic clock, read through the cycle counter where that is steady: at under half the cost.
//!
//! Each thread scales the counter from a recent reading of both. It never reaches further from that
//! reading than the span that the scale was measured over, so the error stays that of one reading.

use nvtx_tool::__private::cycles;

/// About a millisecond.
const MAX_REACH: u64 = 1 << 22;
/// A reading of both that took longer than this many cycles was interrupted.
const MAX_DOUBT: u64 = 2000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    cycles: u64,
    nanos: u64,
}

impl Reading {
    /// `None` if the counter is not to be trusted.
    pub(super) fn first() -> Option<Self> {
        super::system::has_steady_cycle_counter().then(|| (0..10).find_map(|_| Self::now())).flatten()
    }

    fn now() -> Option<Self> {
        let (before, nanos, after) = (cycles()?, nvtx_tool::now(), cycles()?);
        (after.wrapping_sub(before) < MAX_DOUBT).then(|| Self { cycles: before.midpoint(after), nanos })
    }
}

#[derive(Default)]
pub(super) struct Clock {
    origin: Option<Reading>,
    base: Reading,
    /// Nanoseconds a cycle, times 2³².
    scale: u64,
    /// How many cycles after `base` the scale is good for.
    reach: u64,
}

impl Clock {
    pub(super) fn new(origin: Option<Reading>) -> Self {
        Self { origin, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn now(&mut self) -> u64 {
        match cycles().map(|cycles| cycles.wrapping_sub(self.base.cycles)) {
            Some(since) if since < self.reach => self.base.nanos + (since.wrapping_mul(self.scale) >> 32),
            _ => self.rebase(),
        }
    }

    #[inline(never)]
    fn rebase(&mut self) -> u64 {
        let Some((origin, base)) = self.origin.and_then(|origin| Some((origin, Reading::now()?))) else {
            return nvtx_tool::now();
        };
        let (cycles, nanos) = (base.cycles.saturating_sub(origin.cycles), base.nanos.saturating_sub(origin.nanos));
        let scale = (nanos as f64 / cycles.max(1) as f64 * 2_f64.powi(32)) as u64;
        // After a suspend the two clocks disagree about the past, so a long span starts afresh.
        let origin = Some(if cycles == 0 || cycles > 256 * MAX_REACH { base } else { origin });
        let reach = if cycles > 256 * MAX_REACH { 0 } else { cycles.min(MAX_REACH) };
        *self = Self { origin, base, scale, reach };
        base.nanos
    }
}
