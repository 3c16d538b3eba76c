//! The statistics of one row, in bounded memory.

use super::histogram::Durations;
use super::ranks::RankTimes;
use super::{Account, Maker};
use crate::model::{Field, Opening, Value};
use crate::profile::Profile;
use crate::report::{GpuTime, Values};
use crate::spent::{Spent, Split};
use crate::{Kind, Times};
use nvtx_support::cut_text;

/// How many of a row's slowest instances are kept, with how many fields and bytes of each text.
const SLOWEST: usize = 5;
const MAX_FIELDS: usize = 64;
const MAX_TEXT: usize = 1024;
/// A sum is unknown if missing events could change it by more than one part in so many.
const CERTAINTY: u64 = 100;
/// Shorter ranges have too few readings in them for a cause.
const SHORTEST_WITH_CAUSE: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) count: u64,
    sum: u64,
    /// Without what a recursion counts twice: if the name has the row alone, and if it is folded.
    totals: [u64; 2],
    max: u64,
    self_time: Sum,
    own: Sum,
    busy: Sum,
    spent: Spent,
    pub(super) gpu: GpuTime,
    durations: Durations,
    /// The slowest first, with those that are still open.
    pub(super) slowest: Vec<Slow>,
    /// What a duration must exceed to join them once they are all there.
    threshold: Option<u64>,
    /// Files are read in the order of their ranks, so each rank has one entry.
    pub(super) by_rank: Vec<RankTimes>,
    pub(super) values: Vec<Values>,
}

/// A sum to which missing events might add, or from which they might take, up to `doubt`.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub(super) nanos: u64,
    pub(super) doubt: u64,
}

impl Sum {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.nanos = self.nanos.saturating_add(other.nanos);
        self.doubt = self.doubt.saturating_add(other.doubt);
    }

    fn known(self) -> Option<u64> {
        (self.doubt <= self.nanos / CERTAINTY).then_some(self.nanos)
    }
}

pub(super) struct Slow {
    pub(super) duration: u64,
    pub(super) start: u64,
    pub(super) maker: Maker,
    pub(super) fields: Vec<Field>,
    pub(super) spent: Spent,
    pub(super) profile: Option<Profile>,
    pub(super) is_open: bool,
}

/// A range that has closed, or that was still open at its `end`.
pub(super) struct Ended<'a> {
    pub(super) maker: Maker,
    pub(super) opening: &'a Opening,
    pub(super) end: u64,
    pub(super) end_fields: &'a [Field],
    pub(super) is_open: bool,
}

/// What a closed range spent its time in.
pub(super) struct Parts<'a> {
    /// The ranges that its self time leaves out, and those that its own time does.
    pub(super) nested: u64,
    pub(super) not_own: u64,
    /// Ranges of its name, and of its pattern.
    pub(super) recursed: [u64; 2],
    pub(super) busy: Sum,
    pub(super) gpu: GpuTime,
    /// Whether there may have been more, whose events are missing.
    pub(super) has_gap: bool,
    pub(super) account: Account<'a>,
}

impl<'a> Parts<'a> {
    /// Those of a range that has no others inside it.
    pub(super) fn whole(account: Account<'a>) -> Self {
        let (nested, not_own, recursed, busy, gpu, has_gap) = Default::default();
        Self {
            nested,
            not_own,
            recursed,
            busy,
            gpu,
            has_gap,
            account,
        }
    }
}

impl Ended<'_> {
    #[inline(always)]
    pub(super) fn duration(&self) -> u64 {
        self.end.saturating_sub(self.opening.time)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        let fields = self.opening.fields.iter().chain(self.end_fields);
        fields.filter(|field| field.value.is_shown())
    }
}

/// As much of the fields as a report keeps.
pub(super) fn kept<'a>(fields: impl Iterator<Item = &'a Field>) -> Vec<Field> {
    let cut = |field: &Field| match &field.value {
        Value::Text(text) => Field {
            name: field.name.clone(),
            value: Value::Text(cut_text(text, MAX_TEXT).into()),
        },
        _ => field.clone(),
    };
    fields
        .filter(|field| field.value.is_shown())
        .take(MAX_FIELDS)
        .map(cut)
        .collect()
}

impl Tally {
    /// `rank` is the first process of the range's rank.
    #[inline(always)]
    pub(super) fn add(&mut self, range: &Ended<'_>, parts: &Parts<'_>, rank: Option<usize>) {
        let duration = range.duration();
        if Some(duration) > self.threshold {
            let mut profile = (duration >= SHORTEST_WITH_CAUSE)
                .then(parts.account.profile)
                .flatten();
            if let Some(profile) = &mut profile {
                profile.limit(duration);
            }
            self.add_slow(Slow {
                spent: parts.account.spent,
                profile,
                duration,
                start: range.opening.time,
                maker: range.maker,
                fields: kept(range.fields()),
                is_open: range.is_open,
            });
        }
        if range.is_open {
            return;
        }
        let without = |time| {
            let nanos = duration.saturating_sub(time);
            Sum {
                nanos,
                doubt: if parts.has_gap { nanos } else { 0 },
            }
        };
        self.count += 1;
        self.sum = self.sum.saturating_add(duration);
        for (total, recursed) in self.totals.iter_mut().zip(parts.recursed) {
            *total = total.saturating_add(without(recursed).nanos);
        }
        self.self_time.add(without(parts.nested));
        self.own.add(without(parts.not_own));
        self.busy.add(parts.busy);
        self.gpu.add(parts.gpu);
        self.spent.add(parts.account.spent);
        self.max = self.max.max(duration);
        self.durations.add(duration);
        if let Some(process) = rank {
            let (total, self_time) = (without(parts.recursed[0]), without(parts.nested));
            self.rank(process)
                .add(range.end, duration, total.nanos, self_time.nanos);
        }
    }

    fn rank(&mut self, process: usize) -> &mut RankTimes {
        let index = self.by_rank.partition_point(|rank| rank.process < process);
        if self
            .by_rank
            .get(index)
            .is_none_or(|rank| rank.process != process)
        {
            self.by_rank.insert(index, RankTimes::new(process));
        }
        &mut self.by_rank[index]
    }

    #[cold]
    fn add_slow(&mut self, slow: Slow) {
        let index = self
            .slowest
            .partition_point(|other| other.duration >= slow.duration);
        self.slowest.reserve_exact(1);
        self.slowest.insert(index, slow);
        self.slowest.truncate(SLOWEST);
        self.threshold = self.slowest.get(SLOWEST - 1).map(|last| last.duration);
    }

    /// Takes in a counter's sample.
    pub(super) fn add_sample(&mut self, fields: &[Field]) {
        self.count += 1;
        for field in fields {
            if let Some(number) = field.value.as_number().filter(|number| number.is_finite()) {
                self.add_values(&field.name, [number; 3], 1);
            }
        }
    }

    fn add_values(&mut self, name: &str, [min, mean, max]: [f64; 3], count: u64) {
        match self.values.iter_mut().find(|values| values.name == name) {
            Some(values) => {
                values.count += count;
                let share = count as f64 / values.count as f64;
                values.mean += share * mean - share * values.mean;
                (values.min, values.max) = (values.min.min(min), values.max.max(max));
            }
            None => {
                if self.values.len() < MAX_FIELDS {
                    self.values.push(Values {
                        name: name.into(),
                        count,
                        min,
                        mean,
                        max,
                    });
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.saturating_add(other.sum);
        for (total, more) in self.totals.iter_mut().zip(other.totals) {
            *total = total.saturating_add(more);
        }
        self.max = self.max.max(other.max);
        self.self_time.add(other.self_time);
        self.own.add(other.own);
        self.busy.add(other.busy);
        self.gpu.add(other.gpu);
        self.spent.add(other.spent);
        self.durations.merge(other.durations);
        for slow in other.slowest {
            self.add_slow(slow);
        }
        for times in other.by_rank {
            match self.rank(times.process) {
                known if known.is_empty() => *known = times,
                known => known.merge(&times),
            }
        }
        for Values {
            name,
            count,
            min,
            mean,
            max,
        } in other.values
        {
            self.add_values(&name, [min, mean, max], count);
        }
    }

    pub(super) fn times(&mut self, is_folded: bool) -> Option<Times> {
        let (count, max) = (self.count, self.max);
        let mut percentile = |percent| Some(self.durations.percentile(percent, count)?.min(max));
        Some(Times {
            p50: percentile(50)?,
            p99: percentile(99)?,
            total: self.totals[usize::from(is_folded)],
            self_time: self.self_time.nanos
                - self.self_time.known().map_or(self.self_time.doubt, |_| 0),
            is_self_time_known: self.self_time.known().is_some(),
            mean: self.sum / count,
            max,
        })
    }

    /// A span's covers its polls.
    pub(super) fn split(&self, kind: Kind, is_folded: bool) -> Option<Split> {
        let total = if kind == Kind::Span {
            self.busy()?
        } else {
            self.totals[usize::from(is_folded)]
        };
        self.spent.split(Some(total))
    }

    pub(super) fn own(&self) -> Option<u64> {
        self.own.known()
    }

    pub(super) fn busy(&self) -> Option<u64> {
        self.busy.known()
    }
}
