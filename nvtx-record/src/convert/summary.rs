//! Statistics for each name, in bounded memory.

use super::{Kind, Row, Times};
use hdrhistogram::Histogram;
use std::collections::HashMap;

/// Further names share a row for each kind.
const MAX_ROWS: usize = 10_000;
/// Up to this many durations are kept, and give exact percentiles.
const EXACT: usize = 128;

#[derive(Default)]
pub(super) struct Summary {
    index: HashMap<(Kind, String, String), usize>,
    tallies: Vec<Tally>,
}

#[derive(Default)]
struct Tally {
    count: u64,
    total: u64,
    own: u64,
    max: u64,
    first: Vec<u64>,
    histogram: Option<Histogram<u64>>,
}

pub(super) enum Found {
    New(usize),
    Known(usize),
    /// The row of the names that there was no room for.
    Others(usize),
}

impl Summary {
    pub(super) fn row(&mut self, kind: Kind, domain: &str, name: &str) -> Found {
        let key = (kind, domain.into(), name.into());
        if let Some(&row) = self.index.get(&key) {
            return Found::Known(row);
        }
        let is_full = self.tallies.len() >= MAX_ROWS;
        let key = if is_full { (kind, String::new(), "(other names)".into()) } else { key };
        let row = *self.index.entry(key).or_insert(self.tallies.len());
        if row == self.tallies.len() {
            self.tallies.push(Tally::default());
        }
        if is_full { Found::Others(row) } else { Found::New(row) }
    }

    pub(super) fn count(&mut self, row: usize) {
        self.tallies[row].count += 1;
    }

    /// `own` is the part of the duration not spent in nested ranges.
    #[inline]
    pub(super) fn add(&mut self, row: usize, duration: u64, own: u64) {
        let tally = &mut self.tallies[row];
        tally.count += 1;
        (tally.total, tally.own, tally.max) =
            (tally.total.saturating_add(duration), tally.own.saturating_add(own), tally.max.max(duration));
        // The histogram grows to fit anything up to this, which is over a century.
        let record = |histogram: &mut Histogram<u64>, duration: u64| _ = histogram.record(duration.min(1 << 62));
        match &mut tally.histogram {
            Some(histogram) => record(histogram, duration),
            None => {
                tally.first.push(duration);
                if tally.first.len() > EXACT
                    && let Ok(mut histogram) = Histogram::new(2)
                {
                    std::mem::take(&mut tally.first).into_iter().for_each(|duration| record(&mut histogram, duration));
                    tally.histogram = Some(histogram);
                }
            }
        }
    }

    /// The longest total first.
    pub(super) fn into_rows(mut self) -> Vec<Row> {
        let row = |((kind, domain, name), row): ((Kind, String, String), usize)| {
            let Tally { count, total, own, max, mut first, histogram } = std::mem::take(&mut self.tallies[row]);
            first.sort_unstable();
            let percentile = |percent: usize| match &histogram {
                Some(histogram) => histogram.value_at_percentile(percent as f64).min(max),
                None => first[(first.len() * percent).div_ceil(100) - 1],
            };
            let is_timed = histogram.is_some() || !first.is_empty();
            let times = is_timed.then(|| Times {
                total,
                self_time: own,
                mean: total / count,
                p50: percentile(50),
                p99: percentile(99),
                max,
            });
            Row { kind, domain, name, count, times }
        };
        let mut rows: Vec<_> = self.index.into_iter().map(row).filter(|row| row.count > 0).collect();
        let order = |row: &Row| (std::cmp::Reverse((row.times.map(|times| times.total), row.count)), row.kind);
        rows.sort_by(|a, b| (order(a), &a.name, &a.domain).cmp(&(order(b), &b.name, &b.domain)));
        rows
    }
}
