//! Finds the rank that holds the others up, where a row has evidence of one.
//!
//! Where ranks *meet*, as at a barrier, they begin a range at different times and end it together.
//! The straggler is then the one that waits least. Elsewhere it is the one that takes longest.

use crate::process_table::Names;
use crate::report::{Evidence, Ranks, Straggler};

/// A straggler differs from the median of the others by this share of the larger time,
const CLEAR_SHARE: f64 = 0.2;
/// by this share of the longest time that any rank spent in any row, and by so many nanoseconds.
const SHARE_OF_ALL: f64 = 0.05;
const CLEAR_NANOS: f64 = 1e6;
/// Ranks meet if their ends lie closer together than this share of what their durations differ by.
const TOGETHER: f64 = 0.25;
/// A range with such a word in its name may be a wait, so to be long in it is no evidence.
const WAITS: [&str; 9] = [
    "barrier",
    "reduce",
    "gather",
    "scatter",
    "alltoall",
    "all_to_all",
    "bcast",
    "broadcast",
    "recv",
];

/// One rank's ranges in one row.
#[derive(Clone, Default)]
pub(super) struct RankTimes {
    /// The rank's first process.
    pub(super) process: usize,
    count: u64,
    pub(super) total: u64,
    self_time: u64,
    all: Sums,
    /// The sums after 1, 2, 4 and so on of its ranges.
    firsts: Vec<Sums>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    durations: u128,
    ends: u128,
}

impl RankTimes {
    pub(super) fn new(process: usize) -> Self {
        Self {
            process,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// `total` leaves out the time that a recursion has counted already.
    pub(super) fn add(&mut self, end: u64, duration: u64, total: u64, self_time: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(total);
        self.self_time = self.self_time.saturating_add(self_time);
        self.all.durations += u128::from(duration);
        self.all.ends += u128::from(end);
        if self.count.is_power_of_two() {
            self.firsts.push(self.all);
        }
    }

    /// The ranges of another name come to share the row.
    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.self_time = self.self_time.saturating_add(other.self_time);
        self.all.durations += other.all.durations;
        self.all.ends += other.all.ends;
        self.firsts.truncate(1);
    }
}

/// Judges the rows of one report.
pub(super) struct Judge<'a> {
    names: &'a Names,
    smallest_difference: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn spread(values: &[f64]) -> f64 {
    let (least, most) = (
        values.iter().copied().fold(f64::MAX, f64::min),
        values.iter().copied().fold(0.0, f64::max),
    );
    most - least
}

/// How long each rank waited, if the ranks meet in these ranges.
fn waits_at_meeting(ranks: &[RankTimes]) -> Option<Vec<f64>> {
    let fewest = ranks.iter().map(|rank| rank.count).min()?;
    let are_equal = ranks.iter().all(|rank| rank.count == fewest);
    let (mut waits, mut later_waits, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for rank in ranks {
        let sums = if are_equal {
            &rank.all
        } else {
            rank.firsts.get(fewest.ilog2() as usize)?
        };
        waits.push(sums.durations as f64);
        ends.push(sums.ends as f64);
        // The first meeting takes up the difference between the ranks' starts.
        let first = if fewest >= 4 {
            rank.firsts[0].durations
        } else {
            0
        };
        later_waits.push((sums.durations - first) as f64);
    }
    (spread(&ends) < TOGETHER * spread(&waits)).then_some(later_waits)
}

impl<'a> Judge<'a> {
    /// `longest` is the most time that any rank spent in any row.
    pub(super) fn new(names: &'a Names, longest: u64) -> Self {
        Self {
            names,
            smallest_difference: CLEAR_NANOS.max(SHARE_OF_ALL * longest as f64),
        }
    }

    /// The index of the greatest time, or of the least, if it is clearly apart from the others.
    fn outlier(&self, mut times: Vec<f64>, wants_least: bool) -> Option<usize> {
        let sign = if wants_least { -1.0 } else { 1.0 };
        let index =
            (0..times.len()).max_by(|&a, &b| (sign * times[a]).total_cmp(&(sign * times[b])))?;
        let time = times.remove(index);
        let others = median(times);
        let least = self.smallest_difference.max(CLEAR_SHARE * time.max(others));
        ((time - others).abs() >= least).then_some(index)
    }

    /// The first process of the rank that waits least, if the ranks meet in this row.
    pub(super) fn last_to_meet(&self, ranks: &[RankTimes]) -> Option<usize> {
        if ranks.len() < 2 {
            return None;
        }
        let index = self.outlier(waits_at_meeting(ranks)?, true)?;
        Some(ranks[index].process)
    }

    /// `None` unless several ranks have the row. `late` are the last to meet in any row.
    pub(super) fn judge(&self, name: &str, ranks: &[RankTimes], late: &[usize]) -> Option<Ranks> {
        if ranks.len() < 2 {
            return None;
        }
        let times =
            |time: fn(&RankTimes) -> u64| ranks.iter().map(|rank| time(rank) as f64).collect();
        let name = name.to_lowercase();
        let found = if let Some(waits) = waits_at_meeting(ranks) {
            self.outlier(waits, true).zip(Some(Evidence::WaitsLeast))
        } else if WAITS.iter().any(|word| name.contains(word)) {
            None
        } else {
            self.outlier(times(|rank| rank.total), false)
                .zip(Some(Evidence::TakesLongest))
        };
        // A range around a meeting takes all ranks equally long. Its self time may be an unnamed
        // wait, so that only confirms what a meeting has shown.
        let found = found.or_else(|| {
            let index = self.outlier(times(|rank| rank.self_time), false)?;
            late.contains(&ranks[index].process)
                .then_some((index, Evidence::WorksLongest))
        });
        let straggler = found.map(|(index, evidence)| {
            let time = |rank: &RankTimes| match evidence {
                Evidence::WorksLongest => rank.self_time,
                _ => rank.total,
            };
            let mut others: Vec<_> = ranks.iter().map(|rank| time(rank) as f64).collect();
            others.remove(index);
            let process = &self.names.processes[ranks[index].process];
            Straggler {
                rank: process.rank.unwrap_or(0),
                host: process.host.clone(),
                evidence,
                total: ranks[index].total,
                time: time(&ranks[index]),
                others: median(others) as u64,
            }
        });
        Some(Ranks {
            count: ranks.len(),
            median: median(times(|rank| rank.total)) as u64,
            straggler,
        })
    }
}
