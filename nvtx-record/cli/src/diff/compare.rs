//! Decides what has changed in each row, and which changes come first.

use super::noise::{Measure, is_hang};
use super::pair::Pair;
use super::read::{Key, Row, Times};
use std::collections::BTreeMap;

/// A change of less than this share is not shown, unless `--fail-above` is lower still.
const SMALLEST_CHANGE: f64 = 0.05;
/// A range whose own time has less than this share of its change only passes on that of others.
const OWN_SHARE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Hangs,
    Slower,
    Faster,
    /// Only the number of calls has changed.
    Calls,
    Appeared,
    Went,
}

pub(super) struct Change<'a> {
    pub(super) key: &'a Key,
    pub(super) counts: [Option<u64>; 2],
    pub(super) verdict: Verdict,
    /// What shows it best, with its old and its new value.
    pub(super) measure: &'static str,
    pub(super) values: [Option<f64>; 2],
    /// The nanoseconds that it adds to a run, and how many of those are in no other range.
    pub(super) effect: f64,
    own_effect: f64,
    /// What most of the change is in: running, some kind of waiting, or the GPU. Empty if that is not known.
    pub(super) spent: &'static str,
}

impl Change<'_> {
    /// By what share the measure grew.
    pub(super) fn growth(&self) -> Option<f64> {
        let [old, new] = self.values;
        Some((new? - old?) / old?.max(1.0))
    }

    /// Whether the change is in the ranges inside it.
    pub(super) fn is_passed_on(&self) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::Faster)
            && self.own_effect * self.effect.signum() < OWN_SHARE * self.effect.abs()
    }

    fn weight(&self) -> f64 {
        // A start/end range has nothing inside it, though others ran meanwhile.
        let weight = if self.key.kind == "range" { 0.5 } else { 1.0 };
        weight
            * if self.is_passed_on() {
                self.effect
            } else {
                self.own_effect
            }
            .abs()
    }
}

/// Gives the changes, and how many rows stayed the same. Hangs come first, and then the largest
/// changes of own time.
pub(super) fn compare(pairs: &BTreeMap<Key, Pair>, limit: Option<f64>) -> (Vec<Change<'_>>, usize) {
    let smallest = limit.map_or(SMALLEST_CHANGE, |limit| limit.min(SMALLEST_CHANGE));
    let (mut changes, mut unchanged) = (Vec::new(), 0);
    for (key, pair) in pairs {
        let before = changes.len();
        changes.extend(hang(key, pair));
        let change = match &pair.rows {
            [Some(old), Some(new)] => moved(key, old, new, smallest),
            [Some(_), None] if changes.len() > before => None,
            [old, new] => appeared_or_went(key, old.as_ref(), new.as_ref()),
        };
        changes.extend(change);
        unchanged += usize::from(changes.len() == before && pair.rows[0].is_some());
    }
    let group = |change: &Change<'_>| (change.verdict != Verdict::Hangs, change.is_passed_on());
    changes.sort_by(|a, b| {
        group(a)
            .cmp(&group(b))
            .then(b.weight().total_cmp(&a.weight()))
    });
    (changes, unchanged)
}

fn counts(pair: &Pair) -> [Option<u64>; 2] {
    pair.rows
        .each_ref()
        .map(|row| row.as_ref().map(|row| row.count))
}

/// A range that used to close is open for longer than it ever took.
fn hang<'a>(key: &'a Key, pair: &Pair) -> Option<Change<'a>> {
    let longest = pair.rows[0].as_ref()?.times.as_ref()?.slowest[0];
    let is_stuck = |age: &&Option<u64>| age.is_none_or(|age| is_hang(age as f64, longest));
    // Some ranges are open for good, such as a connection that is kept.
    let [old, new] = pair
        .open
        .each_ref()
        .map(|ages| ages.iter().filter(is_stuck).count());
    let age = *pair.open[1].iter().flatten().max()? as f64;
    (new > 2 * old).then(|| Change {
        key,
        counts: counts(pair),
        verdict: Verdict::Hangs,
        measure: "max",
        values: [Some(longest), Some(age)],
        effect: age,
        own_effect: age,
        spent: "",
    })
}

fn appeared_or_went<'a>(key: &'a Key, old: Option<&Row>, new: Option<&Row>) -> Option<Change<'a>> {
    let times = new.or(old)?.times.as_ref();
    let (verdict, sign) = if new.is_some() {
        (Verdict::Appeared, 1.0)
    } else {
        (Verdict::Went, -1.0)
    };
    Some(Change {
        key,
        counts: [old, new].map(|row| row.map(|row| row.count)),
        verdict,
        measure: if times.is_some() {
            Measure::Median.name()
        } else {
            ""
        },
        values: [old, new].map(|row| Some(row?.times.as_ref()?.p50)),
        effect: sign * times.map_or(0.0, |times| times.total),
        spent: "",
        own_effect: sign * times.map_or(0.0, |times| times.own.unwrap_or(times.total)),
    })
}

fn moved<'a>(key: &'a Key, old: &Row, new: &Row, smallest: f64) -> Option<Change<'a>> {
    let mut change = Change {
        key,
        counts: [Some(old.count), Some(new.count)],
        verdict: Verdict::Calls,
        measure: "",
        values: [None; 2],
        effect: 0.0,
        own_effect: 0.0,
        spent: "",
    };
    let has_other_calls = old.count.abs_diff(new.count) as f64 > SMALLEST_CHANGE * old.count as f64;
    let Some((before, after)) = old.times.as_ref().zip(new.times.as_ref()) else {
        return has_other_calls.then_some(change);
    };
    // The runs may differ in length, so the old one counts as if it had as many calls as the new.
    let mut scale = new.count as f64 / old.count.max(1) as f64;
    let measure = match clearest(before, after, old.count.min(new.count), smallest) {
        Some((verdict, measure)) => {
            change.verdict = verdict;
            measure
        }
        None if has_other_calls => {
            scale = 1.0;
            Measure::Mean
        }
        None => return None,
    };
    (change.measure, change.values) = (
        measure.name(),
        [before, after].map(|times| Some(measure.of(times))),
    );
    change.effect = after.total - scale * before.total;
    change.own_effect = match before.own.zip(after.own) {
        Some((before, after)) => after - scale * before,
        None => change.effect,
    };
    if change.verdict != Verdict::Calls {
        let share = |part: fn(&Times) -> Option<f64>| {
            Some((part(after)? - scale * part(before)?) / change.effect)
        };
        change.spent = match (share(|times| times.running), share(|times| times.runnable)) {
            _ if new.is_on_gpu => "on the GPU",
            (None, _) => "",
            (Some(0.5..), _) => "running",
            (Some(running), Some(runnable)) if runnable >= (1.0 - running) / 2.0 => {
                "waiting for a CPU"
            }
            _ => "waiting",
        };
    }
    Some(change)
}

/// The measure that has grown the most beyond noise, or else the one that has shrunk the most.
fn clearest(
    before: &Times,
    after: &Times,
    count: u64,
    smallest: f64,
) -> Option<(Verdict, Measure)> {
    for (verdict, fast, slow) in [
        (Verdict::Slower, before, after),
        (Verdict::Faster, after, before),
    ] {
        let factor = |measure: &Measure| measure.of(slow) / measure.of(fast).max(1.0);
        let is_real = |measure: &Measure| {
            factor(measure) > 1.0 + smallest && measure.differs(fast, slow, count)
        };
        let real = Measure::ALL.into_iter().filter(is_real);
        if let Some(measure) = real.rev().max_by(|a, b| factor(a).total_cmp(&factor(b))) {
            return Some((verdict, measure));
        }
    }
    None
}
