//! `nvtx-record diff`: what changed between two summaries.

mod compare;
mod noise;
mod pair;
mod read;

use crate::Result;
use crate::arguments::Diff;
use crate::terminal::{print, say};
use compare::{Change, Verdict};
use nvtx_record_convert::text::{duration, printable, title};
use nvtx_support::cut_text;
use read::{Key, Summary};
use std::path::Path;

/// The exit status when `--fail-above` is exceeded.
const SLOWER: i32 = 1;
const SHOWN_NOTES: usize = 4;

pub(crate) fn diff(options: &Diff) -> Result<()> {
    let (old, new) = (Summary::read(&options.old)?, Summary::read(&options.new)?);
    let flags = [flags(&options.old, &old), flags(&options.new, &new)].concat();
    let has_ranges = |summary: &Summary| summary.rows.iter().any(|row| row.times.is_some());
    let is_empty =
        !has_ranges(&new) && (has_ranges(&old) || new.rows.is_empty() && new.open.is_empty());
    let pairs = pair::pair_up([old, new]);
    let (changes, unchanged) = compare::compare(&pairs, options.fail_above);
    print(table(&changes, unchanged))?;
    for flag in flags {
        say(flag);
    }
    if is_empty {
        say(format_args!(
            "{} is empty: no range closed in it",
            options.new.display()
        ));
    }
    if let Some(limit) = options.fail_above {
        let failure = failure(&changes, limit);
        failure.iter().for_each(say);
        if is_empty || failure.is_some() {
            std::process::exit(SLOWER);
        }
    }
    Ok(())
}

/// What a recording lacks, which may make a comparison unfair.
fn flags(path: &Path, summary: &Summary) -> Vec<String> {
    let (path, mut flags) = (path.display(), Vec::new());
    if summary.dropped > 0 {
        flags.push(format!(
            "the recording of {path} dropped {} events",
            summary.dropped
        ));
    }
    for note in summary.notes.iter().take(SHOWN_NOTES) {
        flags.push(format!("{path} notes that {}", cut_text(note, 400)));
    }
    if summary.notes.len() > SHOWN_NOTES {
        flags.push(format!(
            "{path} has {} more notes",
            summary.notes.len() - SHOWN_NOTES
        ));
    }
    flags
}

fn failure(changes: &[Change<'_>], limit: f64) -> Option<String> {
    let mut failures = changes.iter().filter(|change| {
        change.verdict == Verdict::Hangs
            || change.verdict == Verdict::Slower && change.growth() > Some(limit)
    });
    let first = failures.next()?;
    let (name, percent) = (name_of(first.key), (limit * 1e6).round() / 1e4);
    let what = match first.verdict {
        Verdict::Hangs => format!("{name} now hangs"),
        _ => format!(
            "the {} grew by more than {percent}% for {name}",
            first.measure
        ),
    };
    Some(match failures.count() {
        0 => what,
        more => format!("{what}, and {more} more rows fail"),
    })
}

fn table(changes: &[Change<'_>], unchanged: usize) -> String {
    let mut lines = Vec::new();
    if !changes.is_empty() {
        let headings = [
            "effect",
            "measure",
            "old",
            "new",
            "by",
            "old count",
            "new count",
        ];
        lines.push(line(
            "change",
            headings.map(String::from),
            "spent",
            "kind",
            "name",
        ));
    }
    let (own, passed_on) =
        changes.split_at(changes.partition_point(|change| !change.is_passed_on()));
    lines.extend(own.iter().map(describe));
    if !passed_on.is_empty() {
        lines.push("These changed through the ranges inside them:".into());
        lines.extend(passed_on.iter().map(describe));
    }
    let other = if changes.is_empty() { "" } else { "other " };
    let rows_are = if unchanged == 1 { "row is" } else { "rows are" };
    lines.push(format!(
        "{unchanged} {other}{rows_are} the same, within noise. With few samples that noise is wide."
    ));
    lines.join("\n")
}

/// The name goes last, where its width on screen does not matter.
fn line(change: &str, numbers: [String; 7], spent: &str, kind: &str, name: &str) -> String {
    let numbers = numbers.map(|number| format!(" {number:>10}")).concat();
    format!("{change:<8}{numbers}  {spent:<17} {kind:<8} {name}")
}

fn name_of(key: &Key) -> String {
    title(&key.name, &key.domain) + &printable(cut_text(&key.fields, 100))
}

fn describe(change: &Change<'_>) -> String {
    let word = match change.verdict {
        Verdict::Hangs => "hangs",
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Calls => "calls",
        Verdict::Appeared => "appeared",
        Verdict::Went => "went",
    };
    let effect = match change.effect as i64 {
        0 => String::new(),
        nanos => format!(
            "{}{}",
            if nanos > 0 { '+' } else { '-' },
            duration(nanos.unsigned_abs())
        ),
    };
    let growth = match (change.verdict, change.counts) {
        (Verdict::Calls, [Some(old), Some(new)]) => Some(new as f64 / old.max(1) as f64 - 1.0),
        _ => change.growth(),
    };
    let growth = growth.map(|growth| format!("{:+.0}%", 100.0 * growth));
    let [old, new] = change
        .values
        .map(|nanos| nanos.map(|nanos| duration(nanos as u64)));
    let [old_count, new_count] = change
        .counts
        .map(|count| count.map(|count| count.to_string()));
    let numbers = [
        Some(effect),
        Some(change.measure.into()),
        old,
        new,
        growth,
        old_count,
        new_count,
    ];
    let kind: String = printable(&change.key.kind).chars().take(16).collect();
    line(
        word,
        numbers.map(Option::unwrap_or_default),
        change.spent,
        &kind,
        &name_of(change.key),
    )
}
