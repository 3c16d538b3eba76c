//! How much of a range its thread was running, waiting for a CPU, and blocked.

use nvtx_record_format::v3::CPU_PERIOD;

/// A thread's totals at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// The time that it has not run, and how much of that it waited for a CPU.
    pub(crate) off_cpu: u64,
    pub(crate) runnable: u64,
    /// How far out the second may be. `None` if nobody was sampling the thread.
    pub(crate) doubt: Option<u32>,
}

/// The sums for any number of ranges.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    all: u64,
    off_cpu: u64,
    runnable: u64,
    /// How far out those two may be.
    off_cpu_doubt: u64,
    runnable_doubt: u64,
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Split {
    pub(crate) running: u64,
    /// The rest as runnable and blocked, if those can be told apart.
    pub(crate) waiting: Option<[u64; 2]>,
}

impl Spent {
    /// That of a range with the thread's usage at its two ends, as far as that is known.
    #[inline(always)]
    pub(crate) fn new(duration: u64, start: Option<Usage>, end: Option<Usage>) -> Self {
        let (Some(start), Some(end)) = (start, end) else {
            return Self {
                all: duration,
                off_cpu_doubt: duration.saturating_mul(8),
                ..Self::default()
            };
        };
        let off_cpu = end.off_cpu.saturating_sub(start.off_cpu).min(duration);
        Self {
            all: duration,
            off_cpu,
            runnable: end.runnable.saturating_sub(start.runnable).min(off_cpu),
            off_cpu_doubt: duration.min(CPU_PERIOD / 2),
            runnable_doubt: match start.doubt.zip(end.doubt) {
                Some((start, end)) => (u64::from(start) + u64::from(end)).min(off_cpu),
                None => duration,
            },
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.off_cpu = self.off_cpu.saturating_add(other.off_cpu);
        self.runnable = self.runnable.saturating_add(other.runnable);
        self.off_cpu_doubt = self.off_cpu_doubt.saturating_add(other.off_cpu_doubt);
        self.runnable_doubt = self.runnable_doubt.saturating_add(other.runnable_doubt);
    }

    /// The parts of `total`, which is less than the sum if a recursion counts once. `None` if the
    /// ranges are too short to tell, or were not measured.
    pub(crate) fn split(self, total: Option<u64>) -> Option<Split> {
        if self.all == 0 || self.off_cpu_doubt > self.all / 4 {
            return None;
        }
        let total = total.unwrap_or(self.all);
        let part =
            |nanos: u64| (u128::from(nanos) * u128::from(total) / u128::from(self.all)) as u64;
        let (off_cpu, runnable) = (part(self.off_cpu), part(self.runnable));
        Some(Split {
            running: total - off_cpu,
            waiting: (self.runnable_doubt <= self.all / 10)
                .then_some([runnable, off_cpu - runnable]),
        })
    }
}
