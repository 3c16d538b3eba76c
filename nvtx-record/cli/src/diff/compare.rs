//! Decides which differences between two summaries are more than noise.

use super::read::{Key, Row, Summary, Times};
use std::cmp::Reverse;

/// A median that moved by less than this share is not shown, unless `--fail-above` is lower still.
const SMALLEST_CHANGE: f64 = 0.05;
/// Caches and the processor's speed move even the median of many short ranges by so many
/// nanoseconds.
const TINY: f64 = 5e3;
/// A single range may be held up for so many nanoseconds, and by so many times its own length.
const HICCUP: f64 = 40e6;
const HICCUP_FACTOR: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Slower,
    Faster,
    Appeared,
    Went,
}

pub(super) struct Change<'a> {
    pub(super) key: &'a Key,
    pub(super) old: Option<&'a Row>,
    pub(super) new: Option<&'a Row>,
    pub(super) verdict: Verdict,
    /// The nanoseconds that it costs or saves in a run: the median's change times the new count, or
    /// the total of a row that appeared or went.
    pub(super) effect: u64,
}

impl Change<'_> {
    /// By what share the median grew.
    pub(super) fn growth(&self) -> Option<f64> {
        let (old, new) = (self.old?.times?.p50 as f64, self.new?.times?.p50 as f64);
        Some((new - old) / old.max(1.0))
    }
}

/// Gives the changes, the largest effect first, and how many rows stayed the same.
pub(super) fn compare<'a>(
    old: &'a Summary,
    new: &'a Summary,
    limit: Option<f64>,
) -> (Vec<Change<'a>>, usize) {
    let smallest = limit.map_or(SMALLEST_CHANGE, |limit| limit.min(SMALLEST_CHANGE));
    let total = |row: &Row| row.times.map_or(0, |times| times.total);
    let (mut changes, mut unchanged) = (Vec::new(), 0);
    for key in old
        .rows
        .keys()
        .chain(new.rows.keys().filter(|key| !old.rows.contains_key(key)))
    {
        let (old, new) = (old.rows.get(key), new.rows.get(key));
        let change = match (old, new) {
            (Some(old), Some(new)) => moved(old, new, smallest),
            (Some(old), None) => Some((Verdict::Went, total(old))),
            (None, new) => new.map(|new| (Verdict::Appeared, total(new))),
        };
        match change {
            Some((verdict, effect)) => changes.push(Change {
                key,
                old,
                new,
                verdict,
                effect,
            }),
            None => unchanged += 1,
        }
    }
    changes.sort_by_key(|change| Reverse(change.effect));
    (changes, unchanged)
}

fn moved(old: &Row, new: &Row, smallest: f64) -> Option<(Verdict, u64)> {
    let (before, after) = old.times.zip(new.times)?;
    let change = before.p50.abs_diff(after.p50);
    let is_real = change as f64
        > noise(before, after, old.count.min(new.count)).max(smallest * before.p50 as f64);
    let verdict = if after.p50 > before.p50 {
        Verdict::Slower
    } else {
        Verdict::Faster
    };
    is_real.then(|| (verdict, change.saturating_mul(new.count)))
}

/// How many nanoseconds apart the medians of two runs of one program may lie.
fn noise(before: Times, after: Times, count: u64) -> f64 {
    let (count, median) = (count.max(1) as f64, before.p50.min(after.p50) as f64);
    // Hiccups have to hit half of the ranges to move the median, which soon becomes unlikely.
    let hiccups = (HICCUP + HICCUP_FACTOR * median) / (count * count);
    // About three standard errors of a median. One outlier sets a small run's p99, hence the
    // narrower run and the cap.
    let spread = |times: Times| times.p99.saturating_sub(times.p50) as f64;
    let sampling = (1.6 * spread(before).min(spread(after)) / count.sqrt()).min(median / 2.0);
    TINY + hiccups + sampling
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: u64 = 1000;
    const MS: u64 = 1000 * US;

    fn verdict(count: u64, old: u64, new: u64) -> Option<Verdict> {
        let row = |p50| Row {
            count,
            times: Some(Times {
                total: p50 * count,
                p50,
                p99: p50 + p50 / 5,
            }),
        };
        moved(&row(old), &row(new), SMALLEST_CHANGE).map(|(verdict, _)| verdict)
    }

    #[test]
    fn few_samples_and_tiny_ranges_need_a_larger_change() {
        let noise = [
            (1, 10 * MS, 30 * MS),
            (3, MS, 3 * MS),
            (10, 50 * US, 150 * US),
            (100_000, 40, 120),
            (1000, MS, MS + 40 * US),
        ];
        assert_eq!(
            noise.map(|(count, old, new)| verdict(count, old, new)),
            [None; 5]
        );
        let real = [
            (1, 100 * MS, 1000 * MS),
            (5, 10 * MS, 20 * MS),
            (20, 2 * MS, 2600 * US),
            (10_000, 20 * US, 30 * US),
        ];
        assert_eq!(
            real.map(|(count, old, new)| verdict(count, old, new)),
            [Some(Verdict::Slower); 4]
        );
        assert_eq!(
            real.map(|(count, old, new)| verdict(count, new, old)),
            [Some(Verdict::Faster); 4]
        );
    }
}
