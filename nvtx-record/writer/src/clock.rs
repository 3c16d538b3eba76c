//! The monotonic clock, read through the cycle counter where that is steady: at under half the
//! cost.
//!
//! Each writer scales the counter from a recent reading of both. It never reaches further from that
//! reading than the span that the scale was measured over, so the error stays that of one reading.
//! It takes a new one at least every `CPU_PERIOD`, and the thread's CPU time goes with that.

use nvtx_record_format::v3::{CPU_PERIOD, TIME_SPAN};
use nvtx_tool::__private::cycles;
use std::cell::Cell;

/// A few milliseconds, in cycles.
const MAX_REACH: u64 = 1 << 23;
/// A reading of both that took longer than this many cycles was interrupted.
const MAX_DOUBT: u64 = 2000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    ticks: u64,
    nanos: u64,
}

impl Reading {
    /// `None` if the counter is not to be trusted.
    pub(crate) fn first() -> Option<Self> {
        crate::system::has_steady_cycle_counter()
            .then(|| (0..10).find_map(|_| Self::now()))
            .flatten()
    }

    fn now() -> Option<Self> {
        let (before, nanos, after) = (cycles()?, nvtx_tool::now(), cycles()?);
        (after.wrapping_sub(before) < MAX_DOUBT).then(|| Self {
            ticks: before.midpoint(after),
            nanos,
        })
    }
}

/// All zeros is a clock that has no reading.
#[repr(C)]
pub(crate) struct Clock {
    base: Cell<Reading>,
    /// How many ticks after `base` the scale is good for.
    reach: Cell<u64>,
    /// Nanoseconds a tick, times 2³².
    scale: Cell<u64>,
    /// The time that the chunk's records count from.
    zero: Cell<u64>,
    /// Without it, the ticks are the monotonic clock's nanoseconds.
    uses_cycles: Cell<bool>,
    origin: Cell<Reading>,
    /// When the thread's CPU time was last written.
    cpu_time_at: Cell<u64>,
}

impl Clock {
    pub(crate) fn reset(&self, origin: Option<Reading>) {
        self.uses_cycles.set(origin.is_some());
        self.origin.set(origin.unwrap_or_default());
        self.reach.set(0);
        self.cpu_time_at.set(0);
    }

    /// Whether the last reading needs the thread's CPU time beside it.
    pub(crate) fn is_cpu_time_due(&self) -> bool {
        self.base.get().nanos.wrapping_sub(self.cpu_time_at.get()) >= CPU_PERIOD / 2
    }

    /// Notes whether the log has the CPU time of the writer's thread at the last reading.
    pub(crate) fn set_has_cpu_time(&self, has_it: bool) {
        self.cpu_time_at
            .set(if has_it { self.base.get().nanos } else { 0 });
    }

    /// The time as a record has it. `None` if the clock needs a new reading.
    #[inline(always)]
    pub(crate) fn now(&self) -> Option<u32> {
        let ticks = match cycles() {
            Some(ticks) if self.uses_cycles.get() => ticks,
            _ => slow_now(),
        };
        let since = ticks.wrapping_sub(self.base.get().ticks);
        (since < self.reach.get()).then(|| {
            self.last_reading()
                .wrapping_add((since.wrapping_mul(self.scale.get()) >> 32) as u32)
        })
    }

    /// The time of the last reading, as a record has it.
    #[inline(always)]
    pub(crate) fn last_reading(&self) -> u32 {
        self.base.get().nanos.wrapping_sub(self.zero.get()) as u32
    }

    pub(crate) fn time_of_last_reading(&self) -> u64 {
        self.base.get().nanos
    }

    #[inline(always)]
    pub(crate) fn absolute(&self, time: u32) -> u64 {
        self.zero.get() + u64::from(time)
    }

    /// Whether records can still count from the same time, until the next reading.
    pub(crate) fn is_near_zero(&self) -> bool {
        self.base.get().nanos.wrapping_sub(self.zero.get()) < TIME_SPAN / 2
    }

    /// Makes records count from the last reading, and gives its time.
    pub(crate) fn restart(&self) -> u64 {
        self.zero.set(self.base.get().nanos);
        self.zero.get()
    }

    /// Takes a new reading, and gives its time.
    pub(crate) fn read(&self) -> u64 {
        let Some(base) = self.uses_cycles.get().then(Reading::now).flatten() else {
            let nanos = nvtx_tool::now();
            self.base.set(Reading {
                ticks: nanos,
                nanos,
            });
            self.scale.set(1 << 32);
            self.reach.set(if self.uses_cycles.get() {
                0
            } else {
                CPU_PERIOD
            });
            return nanos;
        };
        let origin = self.origin.get();
        let (ticks, nanos) = (
            base.ticks.saturating_sub(origin.ticks),
            base.nanos.saturating_sub(origin.nanos),
        );
        // After a suspend the two clocks disagree about the past, so a long span starts afresh.
        let is_sound = ticks <= 256 * MAX_REACH && (1..16 * ticks).contains(&nanos);
        if !is_sound {
            self.origin.set(base);
        }
        self.base.set(base);
        self.scale
            .set((nanos as f64 / ticks.max(1) as f64 * 2_f64.powi(32)) as u64);
        let period = (CPU_PERIOD << 32) / self.scale.get().max(1);
        self.reach.set(if is_sound { ticks.min(period) } else { 0 });
        base.nanos
    }
}

#[inline(never)]
#[cfg_attr(target_arch = "x86_64", cold)]
fn slow_now() -> u64 {
    nvtx_tool::now()
}
