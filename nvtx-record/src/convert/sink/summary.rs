//! Statistics for each name, in bounded memory.

use super::histogram::Durations;
use super::{Place, Scope, Sink, Span};
use crate::convert::model::{Ending, Label, Opening};
use crate::{Kind, Row, Times};
use std::collections::HashMap;

/// Further names share a row for each kind.
const MAX_ROWS: usize = 10_000;

#[derive(Default)]
pub(in crate::convert) struct Summary {
    index: HashMap<(Kind, String, String), u32>,
    tallies: Vec<Tally>,
}

#[derive(Default)]
struct Tally {
    count: u64,
    total: u64,
    own: u64,
    max: u64,
    busy: u64,
    durations: Durations,
}

impl Summary {
    #[inline(always)]
    fn tally(&mut self, kind: Kind, label: &Label) -> &mut Tally {
        let row = label.rows[kind as usize].get().unwrap_or_else(|| self.find_row(kind, label));
        &mut self.tallies[row as usize]
    }

    fn find_row(&mut self, kind: Kind, label: &Label) -> u32 {
        let mut key = (kind, label.domain.clone(), label.name.clone());
        if self.tallies.len() >= MAX_ROWS && !self.index.contains_key(&key) {
            key = (kind, String::new(), "(other names)".into());
        }
        let row = *self.index.entry(key).or_insert_with(|| {
            self.tallies.push(Tally::default());
            self.tallies.len() as u32 - 1
        });
        label.rows[kind as usize].set(Some(row));
        row
    }

    /// `nested` is the time spent in the ranges inside it.
    #[inline(always)]
    fn add(&mut self, kind: Kind, opening: &Opening, end: u64, nested: u64) {
        let (tally, duration) = (self.tally(kind, &opening.label), end.saturating_sub(opening.time));
        tally.count += 1;
        tally.total = tally.total.saturating_add(duration);
        tally.own = tally.own.saturating_add(duration.saturating_sub(nested));
        tally.max = tally.max.max(duration);
        tally.durations.add(duration);
    }

    /// The longest total first.
    pub(in crate::convert) fn into_rows(mut self) -> Vec<Row> {
        let row = |((kind, domain, name), row): ((Kind, String, String), u32)| {
            let tally = &mut self.tallies[row as usize];
            Row {
                kind,
                domain,
                name,
                count: tally.count,
                times: tally.times(),
                busy: (kind == Kind::Span).then_some(tally.busy),
            }
        };
        let mut rows: Vec<_> = self.index.into_iter().map(row).collect();
        let order = |row: &Row| (std::cmp::Reverse((row.times.map(|times| times.total), row.count)), row.kind);
        rows.sort_by(|a, b| (order(a), &a.name, &a.domain).cmp(&(order(b), &b.name, &b.domain)));
        rows
    }
}

impl Tally {
    fn times(&mut self) -> Option<Times> {
        let Self { count, total, own, max, .. } = *self;
        let mut percentile = |percent| Some(self.durations.percentile(percent, count)?.min(max));
        Some(Times { p50: percentile(50)?, p99: percentile(99)?, total, self_time: own, mean: total / count, max })
    }
}

impl Sink for Summary {
    #[inline(always)]
    fn scope(&mut self, _: Place, stack: &[Scope], ending: &Ending) {
        if let (&Ending::Closed(end, _), Some(scope)) = (ending, stack.last()) {
            self.add(Kind::Scope, &scope.opening, end, scope.nested);
        }
    }

    fn mark(&mut self, _: Place, _: &[Scope], mark: &Opening) {
        self.tally(Kind::Mark, &mark.label).count += 1;
    }

    fn span_ended(&mut self, span: &Span, ending: &Ending) {
        let &Ending::Closed(end, _) = ending else { return };
        self.add(Kind::Span, &span.opening, end, span.covered);
        let tally = self.tally(Kind::Span, &span.opening.label);
        tally.busy = tally.busy.saturating_add(span.busy);
        if span.is_range_too {
            self.add(Kind::Range, &span.opening, end, 0);
        }
    }

    fn range(&mut self, _: Place, opening: &Opening, ending: &Ending, _: usize) {
        if let &Ending::Closed(end, _) = ending {
            self.add(Kind::Range, opening, end, 0);
        }
    }

    fn deferred(&mut self, _: usize, opening: &Opening, end: Option<u64>, _: &str) {
        match end {
            Some(end) => self.add(Kind::Deferred, opening, end, 0),
            None => self.tally(Kind::Mark, &opening.label).count += 1,
        }
    }

    fn sample(&mut self, _: usize, sample: &Opening, _: &str) {
        self.tally(Kind::Counter, &sample.label).count += 1;
    }
}
