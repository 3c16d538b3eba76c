//! Gives each event to the tally of its row.

use super::ranks::Judge;
use super::tally::{Ended, Parts, Slow, Sum, Tally};
use super::{Account, Maker, Place, Scope, Sink, Span, Split};
use crate::model::RowName;
use crate::model::{Ending, Field, Opening};
use crate::process_table::{Names, ProcessInfo};
use crate::report::{GpuTime, Instance};
use crate::row_names::Titles;
use crate::samples::{Sampled, SampledThread};
use crate::spent::Spent;
use crate::{Kind, Row};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// With so many rows, those of further processes, threads and values are split no more.
const MAX_SPLIT_ROWS: usize = 100_000;
const OTHER_VALUES: &str = "(other values)";

pub(crate) struct Summary {
    split: Option<Split>,
    /// The fields whose values get rows of their own.
    by_fields: Vec<String>,
    /// For each process, the first process of its rank.
    ranks: Vec<Option<usize>>,
    first_of_rank: HashMap<(u32, String), usize>,
    tallies: Vec<(Key, Tally)>,
    index: HashMap<Key, usize>,
    /// For each name's id and each kind, the tally that was last used.
    recent: Vec<[usize; Kind::COUNT]>,
    /// The threads that the command saw, each with all the samples of its recording.
    sampled: Vec<(usize, Rc<Sampled>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    owner: Option<Maker>,
    kind: Kind,
    name: u32,
    fields: Vec<(String, serde_json::Value)>,
}

/// What a summary ends with, each with the longest total first.
pub(crate) struct Rows {
    pub(crate) closed: Vec<Row>,
    /// Those of the names whose ranges are all still open.
    pub(crate) only_open: Vec<Row>,
}

impl Summary {
    pub(crate) fn new(split: Option<Split>, by_fields: Vec<String>) -> Self {
        let (ranks, first_of_rank, tallies, index, recent) = Default::default();
        Self {
            split,
            by_fields,
            ranks,
            first_of_rank,
            tallies,
            index,
            recent,
            sampled: Vec::new(),
        }
    }

    #[inline(always)]
    fn tally<'a>(
        &mut self,
        kind: Kind,
        maker: Maker,
        name: Option<RowName>,
        fields: impl Iterator<Item = &'a Field>,
    ) -> &mut Tally {
        let (owner, name) = (maker.under(self.split), name.unwrap_or_default().id);
        let recent = self
            .recent
            .get(name as usize)
            .map_or(usize::MAX, |kinds| kinds[kind as usize]);
        let is_same = |(key, _): &(Key, Tally)| key.owner == owner && self.by_fields.is_empty();
        if self.tallies.get(recent).is_some_and(is_same) {
            return &mut self.tallies[recent].1;
        }
        let chosen = fields.filter(|field| self.by_fields.iter().any(|name| **name == *field.name));
        let mut fields: Vec<_> = super::tally::kept(chosen)
            .into_iter()
            .filter_map(Field::into_json)
            .collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        self.find(Key {
            owner,
            kind,
            name,
            fields,
        })
    }

    #[inline(never)]
    fn find(&mut self, mut key: Key) -> &mut Tally {
        if self.tallies.len() >= MAX_SPLIT_ROWS && !self.index.contains_key(&key) {
            if key.fields.is_empty() && key.owner.is_some() {
                key.name = RowName::default().id;
            }
            for (_, value) in &mut key.fields {
                *value = OTHER_VALUES.into();
            }
        }
        let (name, kind) = (key.name as usize, key.kind as usize);
        let number = *self.index.entry(key).or_insert_with_key(|key| {
            self.tallies.push((key.clone(), Tally::default()));
            self.tallies.len() - 1
        });
        if name >= self.recent.len() {
            self.recent.resize(name + 1, [usize::MAX; Kind::COUNT]);
        }
        self.recent[name][kind] = number;
        &mut self.tallies[number].1
    }

    #[inline(always)]
    fn add(
        &mut self,
        kind: Kind,
        maker: Maker,
        opening: &Opening,
        ending: &Ending,
        parts: &Parts<'_>,
    ) {
        let (end_fields, is_open) = match ending {
            Ending::Closed(_, fields) => (&fields[..], false),
            Ending::Open(_) => (&[][..], true),
            Ending::Lost(_) => return,
        };
        let range = Ended {
            maker,
            opening,
            end: ending.time(),
            end_fields,
            is_open,
        };
        let (rank, name) = (self.ranks[maker.process], opening.label.range_name.get());
        self.tally(kind, maker, name, range.fields())
            .add(&range, parts, rank);
    }

    fn add_mark(&mut self, maker: Maker, mark: &Opening) {
        self.tally(
            Kind::Mark,
            maker,
            mark.label.mark_name.get(),
            mark.fields.iter(),
        )
        .count += 1;
    }

    /// Puts together the tallies of the names that share a row.
    fn merged(self, titles: &Titles) -> Vec<(Key, Tally)> {
        let (mut merged, mut index) =
            (Vec::<(Key, Tally)>::new(), HashMap::<Key, usize>::default());
        for (mut key, tally) in self.tallies {
            key.name = titles.row_of(key.name);
            match index.entry(key.clone()) {
                Entry::Occupied(known) => merged[*known.get()].1.merge(tally),
                Entry::Vacant(new) => {
                    new.insert(merged.len());
                    merged.push((key, tally));
                }
            }
        }
        merged
    }

    pub(crate) fn into_rows(self, names: &Names, titles: &Titles, first_event: u64) -> Rows {
        let by_process =
            |(thread, all): &(usize, Rc<Sampled>)| (names.threads[*thread].0, Rc::clone(all));
        let sampled: HashMap<_, _> = self.sampled.iter().map(by_process).collect();
        let tallies = self.merged(titles);
        let by_rank = || tallies.iter().map(|(_, tally)| &tally.by_rank);
        let longest = by_rank().flatten().map(|rank| rank.total).max();
        let judge = Judge::new(names, longest.unwrap_or(0));
        let late: Vec<_> = by_rank()
            .filter_map(|ranks| judge.last_to_meet(ranks))
            .collect();

        let instance = |slow: Slow| Instance {
            duration: slow.duration,
            split: slow.spent.split(None),
            cause: slow.profile.and_then(|profile| {
                let samples = sampled.get(&slow.maker.process).map(|all| &all.samples);
                profile.cause(slow.start, slow.duration, titles, samples)
            }),
            start: slow.start.saturating_sub(first_event),
            owner: slow.maker.named(names),
            fields: slow
                .fields
                .into_iter()
                .filter_map(Field::into_json)
                .collect(),
            is_open: slow.is_open,
        };
        let row = |(key, mut tally): (Key, Tally)| {
            let title = titles.of(key.name);
            Row {
                kind: key.kind,
                domain: title.domain.clone(),
                name: title.name.clone(),
                count: tally.count,
                times: tally.times(title.is_folded),
                busy: tally.busy().filter(|_| key.kind == Kind::Span),
                own: tally.own(),
                gpu: tally.gpu,
                split: tally.split(key.kind, title.is_folded),
                title: title.clone(),
                fields: key.fields,
                owner: key.owner.map(|owner| owner.named(names)),
                ranks: judge.judge(&title.name, &tally.by_rank, &late),
                slowest: tally.slowest.into_iter().map(instance).collect(),
                values: tally.values,
            }
        };
        let mut rows: Vec<_> = tallies.into_iter().map(row).collect();
        let order = |row: &Row| {
            let total = row.times.map(|times| times.total);
            (row.is_log(), Reverse((total, row.count)), row.kind)
        };
        rows.sort_by(|a, b| (order(a), &a.name, &a.domain).cmp(&(order(b), &b.name, &b.domain)));
        let (closed, only_open) = rows.into_iter().partition(|row| row.count > 0);
        Rows { closed, only_open }
    }
}

impl Sink for Summary {
    fn process(&mut self, process: &ProcessInfo) {
        let (metadata, next) = (&process.metadata, self.ranks.len());
        let first = |rank| {
            *self
                .first_of_rank
                .entry((rank, metadata.host.clone()))
                .or_insert(next)
        };
        let rank = metadata.rank.map(first);
        self.ranks.push(rank);
    }

    fn sampled(&mut self, thread: usize, sampled: &SampledThread, _: (u64, u64)) {
        self.sampled.push((thread, Rc::clone(&sampled.all)));
    }

    #[inline(always)]
    fn scope(&mut self, place: Place, stack: &[Scope], ending: &Ending, account: Account<'_>) {
        let Some(scope) = stack.last() else {
            return;
        };
        let duration = ending.time().saturating_sub(scope.opening.time);
        let parts = Parts {
            nested: scope.nested,
            not_own: duration.saturating_sub(scope.own),
            recursed: scope.recursed,
            busy: Sum::default(),
            gpu: scope.gpu,
            has_gap: scope.has_gap,
            account,
        };
        self.add(Kind::Scope, place.into(), &scope.opening, ending, &parts);
    }

    fn mark(&mut self, place: Place, _: &[Scope], mark: &Opening) {
        self.add_mark(place.into(), mark);
    }

    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        if span.is_hidden {
            return;
        }
        let (times, life) = (span.times, ending.time().saturating_sub(span.opening.time));
        let parts = Parts {
            nested: times.covered,
            not_own: times.covered.saturating_add(times.in_plain_ranges),
            recursed: [times.recursed; 2],
            busy: Sum {
                nanos: times.busy_once,
                doubt: if span.has_gap {
                    life.saturating_sub(times.busy)
                } else {
                    0
                },
            },
            gpu: GpuTime {
                count: times.gpu.count.min(1),
                ..times.gpu
            },
            has_gap: span.has_gap,
            account: Account {
                spent: span.spent,
                profile: &|| span.profile.as_deref().cloned(),
            },
        };
        self.add(Kind::Span, span.place.into(), &span.opening, ending, &parts);
        if span.is_range_too {
            self.range(
                span.place,
                &span.opening,
                ending,
                0,
                Account {
                    spent: Spent::default(),
                    ..parts.account
                },
            );
        }
    }

    fn range(
        &mut self,
        place: Place,
        opening: &Opening,
        ending: &Ending,
        _: usize,
        account: Account<'_>,
    ) {
        self.add(
            Kind::Range,
            place.into(),
            opening,
            ending,
            &Parts::whole(account),
        );
    }

    fn deferred(
        &mut self,
        process: usize,
        opening: &Opening,
        end: Option<u64>,
        _: &str,
        gpu: GpuTime,
    ) {
        let maker = Maker {
            process,
            thread: None,
        };
        match end {
            Some(end) => {
                let ending = Ending::Closed(end, Vec::new());
                let account = Account {
                    spent: Spent::default(),
                    profile: &|| None,
                };
                let mut parts = Parts::whole(account);
                if gpu.count > 0 {
                    let duration = end.saturating_sub(opening.time);
                    parts.nested = duration.saturating_sub(gpu.self_time);
                    parts.recursed = [duration.saturating_sub(gpu.total); 2];
                    (parts.not_own, parts.gpu) = (parts.nested, gpu);
                }
                self.add(Kind::Deferred, maker, opening, &ending, &parts);
            }
            None => self.add_mark(maker, opening),
        }
    }

    fn sample(&mut self, process: usize, sample: &Opening, _: &str, _: &str) {
        let (maker, name) = (
            Maker {
                process,
                thread: None,
            },
            sample.label.range_name.get(),
        );
        self.tally(Kind::Counter, maker, name, [].iter())
            .add_sample(&sample.fields);
    }
}
