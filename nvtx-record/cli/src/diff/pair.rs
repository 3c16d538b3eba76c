//! Finds the rows of two summaries that count the same thing. They need not have the same name:
//! what shares a row depends on what else its recording has.

use super::read::{Key, Open, Row, Summary, Times};
use nvtx_record_convert::numbers;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// With so many numbered names in each recording and none in common, the numbers are ids.
const MIN_IDS: usize = 3;

/// What the old and the new summary have under one name.
#[derive(Default)]
pub(super) struct Pair {
    pub(super) rows: [Option<Row>; 2],
    /// The ages of the open ranges. `None` for one whose age is not known.
    pub(super) open: [Vec<Option<u64>>; 2],
}

pub(super) fn pair_up(mut summaries: [Summary; 2]) -> BTreeMap<Key, Pair> {
    if summaries.iter().any(|summary| !summary.knows_logs) {
        for summary in &mut summaries {
            summary.rows.retain(|row| row.key.kind != "mark");
        }
    }
    let names = common_names(&summaries);
    let clashes = clashes(&summaries);
    let mut groups = BTreeMap::<Key, [Vec<Row>; 2]>::new();
    for (side, summary) in summaries.iter_mut().enumerate() {
        for row in summary.rows.drain(..) {
            let mut key = Key {
                name: names[&row.key.name].clone(),
                ..row.key.clone()
            };
            if let Some(target) = row.target.as_ref().filter(|_| clashes.contains(&row.key)) {
                key.name = format!("{target}::{}", key.name);
            }
            groups.entry(key).or_default()[side].push(row);
        }
    }
    // An open range has neither a target nor a split, so it goes to the first row of its name.
    let mut first_rows = HashMap::new();
    for (key, rows) in &groups {
        for row in rows.iter().flatten() {
            let plain = Key {
                name: names[&row.key.name].clone(),
                fields: String::new(),
                ..key.clone()
            };
            first_rows.entry(plain).or_insert_with(|| key.clone());
        }
    }
    let with_rows = |(key, rows): (Key, [Vec<Row>; 2])| {
        (
            key,
            Pair {
                rows: rows.map(merge),
                ..Pair::default()
            },
        )
    };
    let mut pairs: BTreeMap<_, _> = groups.into_iter().map(with_rows).collect();
    for (side, summary) in summaries.into_iter().enumerate() {
        for Open { mut key, age } in summary.open {
            key.name.clone_from(&names[&key.name]);
            let key = first_rows.get(&key).cloned().unwrap_or(key);
            pairs.entry(key).or_default().open[side].push(age);
        }
    }
    pairs
}

/// What each name is compared as.
fn common_names(summaries: &[Summary; 2]) -> HashMap<String, String> {
    let sides = summaries.each_ref().map(|summary| {
        let rows = summary.rows.iter().map(|row| &*row.key.name);
        rows.chain(summary.open.iter().map(|open| &*open.key.name))
            .collect::<BTreeSet<_>>()
    });
    let rows = summaries.iter().flat_map(|summary| &summary.rows);
    let numbered: HashSet<_> = rows
        .filter(|row| row.is_numbered)
        .map(|row| &*row.key.name)
        .collect();
    let all: Vec<&str> = sides[0].union(&sides[1]).copied().collect();
    let folded = numbers::fold(&all, |name| numbered.contains(name));

    // For each pattern, how many names only the old one has, only the new one, and both.
    let mut counts = HashMap::<String, [usize; 3]>::new();
    for name in &all {
        let which = match sides.each_ref().map(|side| side.contains(name)) {
            [true, false] => 0,
            [false, true] => 1,
            _ => 2,
        };
        counts.entry(numbers::without_numbers(name)).or_default()[which] += 1;
    }
    let common = |(name, folded): (&str, String)| {
        let pattern = numbers::without_numbers(name);
        let [only_old, only_new, both] = counts[&pattern];
        let has_ids = folded == name && both == 0 && only_old.min(only_new) >= MIN_IDS;
        (name.into(), if has_ids { pattern } else { folded })
    };
    all.into_iter().zip(folded).map(common).collect()
}

/// The keys that have several targets in one summary, if the other tells targets apart too.
fn clashes(summaries: &[Summary; 2]) -> HashSet<Key> {
    let mut clashes = HashSet::new();
    for summary in summaries {
        let mut seen = HashSet::new();
        for row in summary.rows.iter().filter(|row| row.target.is_some()) {
            if !seen.insert(&row.key) {
                clashes.insert(row.key.clone());
            }
        }
    }
    for row in summaries.iter().flat_map(|summary| &summary.rows) {
        if row.target.is_none() {
            clashes.remove(&row.key);
        }
    }
    clashes
}

/// The percentiles of several rows can only be estimated, from those of each.
fn merge(mut rows: Vec<Row>) -> Option<Row> {
    if rows.len() <= 1 {
        return rows.pop();
    }
    let count = rows
        .iter()
        .fold(0, |count: u64, row| count.saturating_add(row.count));
    let (mut merged, mut weights) = (
        Times {
            own: Some(0.0),
            running: Some(0.0),
            runnable: Some(0.0),
            ..Times::default()
        },
        Vec::new(),
    );
    for row in &rows {
        let Some(times) = &row.times else { continue };
        let share = row.count as f64 / count.max(1) as f64;
        merged.total += times.total;
        let parts = [
            (&mut merged.own, times.own),
            (&mut merged.running, times.running),
            (&mut merged.runnable, times.runnable),
        ];
        for (sum, part) in parts {
            *sum = sum.zip(part).map(|(sum, part)| sum + part);
        }
        merged.mean += share * times.mean;
        merged.slowest.extend(&times.slowest);
        let in_tail = (1.0 / row.count.max(2) as f64).max(0.02);
        weights.extend([
            (times.p50, share * (1.0 - in_tail)),
            (times.p99, share * in_tail),
        ]);
    }
    weights.sort_by(|a, b| a.0.total_cmp(&b.0));
    let percentile = |share: f64| {
        let mut below = 0.0;
        let reached = weights.iter().find(|(_, weight)| {
            below += weight;
            below >= share - 1e-9
        });
        reached.map_or(0.0, |(nanos, _)| *nanos)
    };
    (merged.p50, merged.p99) = (percentile(0.5), percentile(0.99));
    merged.slowest.sort_by(|a, b| b.total_cmp(a));
    merged.slowest.truncate(5);
    let times = (!merged.slowest.is_empty()).then_some(merged);
    Some(Row {
        count,
        times,
        ..rows.swap_remove(0)
    })
}
