//! How far apart two runs of one program may lie. docs/reports.md gives the measured false alarms.

use super::read::Times;

/// Caches and the processor's speed move even the median of many short ranges by so many
/// nanoseconds, but not by more than a few times their length.
const TINY: f64 = 5e3;
const TINY_FACTOR: f64 = 3.0;
/// A single range may be held up for so many nanoseconds, and by so many times its own length.
const HICCUP: f64 = 40e6;
const HICCUP_FACTOR: f64 = 3.0;
/// On a busy machine, any range may wait so long for a CPU.
const TIME_SLICES: f64 = 20e6;

/// What two runs are compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Median,
    Mean,
    Tail,
}

impl Measure {
    pub(super) const ALL: [Self; 3] = [Self::Median, Self::Mean, Self::Tail];

    pub(super) fn of(self, times: &Times) -> f64 {
        match self {
            Self::Median => times.p50,
            Self::Mean => times.mean,
            Self::Tail => times.p99,
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["median", "mean", "p99"][self as usize]
    }

    /// Whether `slow` is slower than `fast` by more than noise. `count` is that of the smaller run.
    pub(super) fn differs(self, fast: &Times, slow: &Times, count: u64) -> bool {
        let count = count.max(1) as f64;
        let tiny = TINY.min(100.0 + TINY_FACTOR * fast.p50);
        let hiccup = HICCUP + HICCUP_FACTOR * fast.p50;
        let spread = (fast.p99 - fast.p50).min(slow.p99 - slow.p50).max(0.0);
        let noise = match self {
            // Hiccups have to hit half of the ranges to move it, which soon becomes unlikely. The
            // last part is about three standard errors.
            Self::Median => {
                hiccup / (count * count) + (1.6 * spread / count.sqrt()).min(fast.p50 / 2.0)
            }
            // Its distance from the median shows how much of it is owed to a few.
            Self::Mean => {
                (hiccup + fast.slowest[0] - fast.p50) / count
                    + (fast.mean - fast.p50).abs()
                    + 1.6 * spread / count.sqrt()
                    + fast.p50 / 10.0
            }
            Self::Tail => {
                // With under 100 ranges it is the longest one, and with under 200 the second.
                let beyond = (count / 100.0).floor();
                let mut noise = hiccup / (1.0 + beyond).powi(2) + fast.p99 / (1.0 + beyond).sqrt();
                // Where about one range in 100 waits for a CPU, it jumps from run to run.
                let usual_worst = fast.slowest[fast.slowest.len() - 1];
                noise += TIME_SLICES.min((usual_worst - fast.p99).max(0.0) + TIME_SLICES / beyond);
                noise
            }
        };
        self.of(slow) - self.of(fast) > tiny + noise
    }
}

/// Whether a range of this age is stuck, where the longest before took `longest`.
pub(super) fn is_hang(age: f64, longest: f64) -> bool {
    age > 2.0 * longest + 2.0 * HICCUP
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: f64 = 1e3;
    const MS: f64 = 1e6;

    fn steady(p50: f64) -> Times {
        Times {
            total: 0.0,
            own: None,
            running: None,
            runnable: None,
            mean: p50,
            p50,
            p99: 1.2 * p50,
            slowest: vec![1.3 * p50],
        }
    }

    fn differing(count: u64, old: &Times, new: &Times) -> Vec<Measure> {
        Measure::ALL
            .into_iter()
            .filter(|measure| measure.differs(old, new, count))
            .collect()
    }

    #[test]
    fn few_samples_and_tiny_ranges_need_a_larger_change() {
        let noise = [
            (1, 10.0 * MS, 30.0 * MS),
            (3, MS, 3.0 * MS),
            (10, 50.0 * US, 150.0 * US),
            (100_000, 40.0, 120.0),
        ];
        for (count, old, new) in noise {
            assert_eq!(differing(count, &steady(old), &steady(new)), [], "{count}");
        }
        let real = [
            (1, 100.0 * MS, 1000.0 * MS),
            (5, 10.0 * MS, 20.0 * MS),
            (20, 2.0 * MS, 2.6 * MS),
            (10_000, 20.0 * US, 30.0 * US),
            (1_000_000, 100.0, 4600.0),
        ];
        for (count, old, new) in real {
            assert_eq!(
                differing(count, &steady(old), &steady(new))[0],
                Measure::Median
            );
        }
    }

    #[test]
    fn a_tail_counts_where_the_median_stays_and_one_hiccup_does_not() {
        let old = Times {
            p99: 41.0 * MS,
            slowest: vec![500.0 * MS, 45.0 * MS],
            ..steady(20.0 * MS)
        };
        let new = Times {
            p99: 217.0 * MS,
            mean: 22.0 * MS,
            ..old.clone()
        };
        for count in [100, 300, 10_000] {
            assert!(
                differing(count, &old, &new).contains(&Measure::Tail),
                "{count}"
            );
        }
        let held_up = Times {
            p99: 30.0 * MS,
            mean: 1.6 * MS,
            ..steady(MS)
        };
        assert_eq!(differing(50, &steady(MS), &held_up), []);
    }
}
