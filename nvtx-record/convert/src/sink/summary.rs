//! Statistics for each name, in bounded memory.

use super::histogram::Durations;
use super::{Maker, Place, Scope, Sink, Span, Split};
use crate::model::{Ending, Field, Label, Opening, Value};
use crate::process_table::{Names, ProcessInfo};
use crate::report::{Instance, Ranks};
use crate::{Kind, Row, Times};
use nvtx_support::cut_text;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Further names share a row for each kind.
const MAX_ROWS: usize = 10_000;
/// The same where each process or thread has rows of its own.
const MAX_SPLIT_ROWS: usize = 100_000;
/// How many of a row's slowest instances are kept, with how many fields and bytes of each text.
const SLOWEST: usize = 5;
const MAX_FIELDS: usize = 64;
const MAX_TEXT: usize = 1024;

pub(crate) struct Summary {
    split: Option<Split>,
    /// The rank of each process.
    ranks: Vec<Option<u32>>,
    index: HashMap<Key, u32>,
    tallies: Vec<Tally>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    owner: Option<Maker>,
    kind: Kind,
    domain: String,
    name: String,
}

#[derive(Default)]
struct Tally {
    count: u64,
    total: u64,
    own: u64,
    max: u64,
    busy: u64,
    durations: Durations,
    /// The slowest first.
    slowest: Vec<Slow>,
    /// What a duration must exceed to join them once they are all there.
    threshold: Option<u64>,
    /// Files are read in the order of their ranks, so each rank has one entry.
    by_rank: Vec<RankTotal>,
}

struct Slow {
    duration: u64,
    start: u64,
    maker: Maker,
    fields: Vec<Field>,
}

struct RankTotal {
    rank: u32,
    process: usize,
    total: u64,
}

/// A range that has closed.
struct Closed<'a> {
    maker: Maker,
    opening: &'a Opening,
    end: u64,
    end_fields: &'a [Field],
    /// The time spent in the ranges inside it.
    nested: u64,
}

impl Summary {
    pub(crate) fn new(split: Option<Split>) -> Self {
        Self {
            split,
            ranks: Vec::new(),
            index: HashMap::new(),
            tallies: Vec::new(),
        }
    }

    #[inline(always)]
    fn tally(&mut self, kind: Kind, maker: Maker, label: &Label) -> &mut Tally {
        let owner = maker.under(self.split);
        // Processes get the even numbers, and threads the odd ones.
        let number = owner.map_or(0, |owner| {
            owner
                .thread
                .map_or(2 * owner.process, |thread| 2 * thread + 1)
        }) as u32;
        let row = match label.rows[kind as usize].get() {
            Some((known, row)) if known == number => row,
            _ => {
                let row = self.find_row(kind, owner, label);
                label.rows[kind as usize].set(Some((number, row)));
                row
            }
        };
        &mut self.tallies[row as usize]
    }

    fn find_row(&mut self, kind: Kind, owner: Option<Maker>, label: &Label) -> u32 {
        let mut key = Key {
            owner,
            kind,
            domain: label.domain.clone(),
            name: label.name.clone(),
        };
        let most = if self.split.is_some() {
            MAX_SPLIT_ROWS
        } else {
            MAX_ROWS
        };
        if self.tallies.len() >= most && !self.index.contains_key(&key) {
            key = Key {
                domain: String::new(),
                name: "(other names)".into(),
                ..key
            };
        }
        *self.index.entry(key).or_insert_with(|| {
            self.tallies.push(Tally::default());
            self.tallies.len() as u32 - 1
        })
    }

    #[inline(always)]
    fn add(&mut self, kind: Kind, range: &Closed<'_>) {
        let (rank, duration) = (
            self.ranks[range.maker.process],
            range.end.saturating_sub(range.opening.time),
        );
        let tally = self.tally(kind, range.maker, &range.opening.label);
        tally.count += 1;
        tally.total = tally.total.saturating_add(duration);
        tally.own = tally
            .own
            .saturating_add(duration.saturating_sub(range.nested));
        tally.max = tally.max.max(duration);
        tally.durations.add(duration);
        if Some(duration) > tally.threshold {
            tally.add_slow(duration, range);
        }
        match (rank, tally.by_rank.last_mut()) {
            (Some(rank), Some(last)) if last.rank == rank => {
                last.total = last.total.saturating_add(duration)
            }
            (Some(rank), _) => tally.by_rank.push(RankTotal {
                rank,
                process: range.maker.process,
                total: duration,
            }),
            (None, _) => {}
        }
    }

    /// The longest total first.
    pub(crate) fn into_rows(mut self, names: &Names, first_event: u64) -> Vec<Row> {
        let instance = |slow: Slow| Instance {
            duration: slow.duration,
            start: slow.start.saturating_sub(first_event),
            owner: slow.maker.named(names),
            fields: slow
                .fields
                .into_iter()
                .filter_map(Field::into_json)
                .collect(),
        };
        let mut keys: Vec<_> = self.index.into_iter().collect();
        keys.sort_unstable_by_key(|&(_, row)| row);
        let row = |(key, row): (Key, u32)| {
            let mut tally = std::mem::take(&mut self.tallies[row as usize]);
            Row {
                kind: key.kind,
                domain: key.domain,
                name: key.name,
                count: tally.count,
                times: tally.times(),
                busy: (key.kind == Kind::Span).then_some(tally.busy),
                owner: key.owner.map(|owner| owner.named(names)),
                ranks: tally.ranks(names),
                slowest: tally.slowest.into_iter().map(instance).collect(),
            }
        };
        let mut rows: Vec<_> = keys.into_iter().map(row).collect();
        let order = |row: &Row| {
            (
                Reverse((row.times.map(|times| times.total), row.count)),
                row.kind,
            )
        };
        rows.sort_by(|a, b| (order(a), &a.name, &a.domain).cmp(&(order(b), &b.name, &b.domain)));
        rows
    }
}

impl Tally {
    #[cold]
    fn add_slow(&mut self, duration: u64, range: &Closed<'_>) {
        let is_value = |field: &&Field| field.value.is_shown();
        let kept = |field: &Field| match &field.value {
            Value::Text(text) => Field {
                name: field.name.clone(),
                value: Value::Text(cut_text(text, MAX_TEXT).into()),
            },
            _ => field.clone(),
        };
        let fields = range
            .opening
            .fields
            .iter()
            .chain(range.end_fields)
            .filter(is_value)
            .take(MAX_FIELDS);
        let slow = Slow {
            duration,
            start: range.opening.time,
            maker: range.maker,
            fields: fields.map(kept).collect(),
        };
        self.slowest.truncate(SLOWEST - 1);
        self.slowest.insert(
            self.slowest
                .partition_point(|other| other.duration >= duration),
            slow,
        );
        self.threshold = self.slowest.get(SLOWEST - 1).map(|last| last.duration);
    }

    fn times(&mut self) -> Option<Times> {
        let Self {
            count,
            total,
            own,
            max,
            ..
        } = *self;
        let mut percentile = |percent| Some(self.durations.percentile(percent, count)?.min(max));
        Some(Times {
            p50: percentile(50)?,
            p99: percentile(99)?,
            total,
            self_time: own,
            mean: total / count,
            max,
        })
    }

    /// `None` unless several ranks have the range.
    fn ranks(&mut self, names: &Names) -> Option<Ranks> {
        let count = self.by_rank.len();
        self.by_rank.sort_by_key(|rank| Reverse(rank.total));
        let [slowest, _, ..] = &self.by_rank[..] else {
            return None;
        };
        Some(Ranks {
            count,
            slowest: slowest.rank,
            host: names.processes[slowest.process].host.clone(),
            total: slowest.total,
            median: self.by_rank[(count - 1) / 2]
                .total
                .midpoint(self.by_rank[count / 2].total),
        })
    }
}

impl Sink for Summary {
    fn process(&mut self, process: &ProcessInfo) {
        self.ranks.push(process.metadata.rank);
    }

    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending) {
        if let (
            &Ending::Closed(end, ref end_fields),
            Some(Scope {
                opening, nested, ..
            }),
        ) = (ending, stack.last())
        {
            self.add(
                Kind::Scope,
                &Closed {
                    maker: place.into(),
                    opening,
                    end,
                    end_fields,
                    nested: *nested,
                },
            );
        }
    }

    fn mark(&mut self, place: Place, _: &[Scope], mark: &Opening) {
        self.tally(Kind::Mark, place.into(), &mark.label).count += 1;
    }

    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        let &Ending::Closed(end, _) = ending else {
            return;
        };
        if span.is_stored {
            return;
        }
        let closed = Closed {
            maker: span.place.into(),
            opening: &span.opening,
            end,
            end_fields: &[],
            nested: span.covered,
        };
        self.add(Kind::Span, &closed);
        let tally = self.tally(Kind::Span, closed.maker, &span.opening.label);
        tally.busy = tally.busy.saturating_add(span.busy);
        if span.is_range_too {
            self.add(
                Kind::Range,
                &Closed {
                    nested: 0,
                    ..closed
                },
            );
        }
    }

    fn range(&mut self, place: Place, opening: &Opening, ending: &Ending, _: usize) {
        if let &Ending::Closed(end, ref end_fields) = ending {
            self.add(
                Kind::Range,
                &Closed {
                    maker: place.into(),
                    opening,
                    end,
                    end_fields,
                    nested: 0,
                },
            );
        }
    }

    fn deferred(&mut self, process: usize, opening: &Opening, end: Option<u64>, _: &str) {
        let maker = Maker {
            process,
            thread: None,
        };
        match end {
            Some(end) => self.add(
                Kind::Deferred,
                &Closed {
                    maker,
                    opening,
                    end,
                    end_fields: &[],
                    nested: 0,
                },
            ),
            None => self.tally(Kind::Mark, maker, &opening.label).count += 1,
        }
    }

    fn sample(&mut self, process: usize, sample: &Opening, _: &str, _: &str) {
        self.tally(
            Kind::Counter,
            Maker {
                process,
                thread: None,
            },
            &sample.label,
        )
        .count += 1;
    }
}
