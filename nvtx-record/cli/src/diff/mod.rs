//! `nvtx-record diff`: what changed between two summaries.

mod compare;
mod read;

use crate::Result;
use crate::arguments::Diff;
use crate::terminal::{print, say};
use compare::{Change, Verdict};
use nvtx_record_convert::text::{duration, printable, title};
use read::{Row, Summary};

/// The exit status when `--fail-above` is exceeded.
const SLOWER: i32 = 1;

pub(crate) fn diff(options: &Diff) -> Result<()> {
    let (old, new) = (Summary::read(&options.old)?, Summary::read(&options.new)?);
    let (changes, unchanged) = compare::compare(&old, &new, options.fail_above);
    let heading = line(
        "change",
        [
            "effect",
            "old p50",
            "new p50",
            "by",
            "old count",
            "new count",
        ]
        .map(String::from),
        "kind",
        "name",
    );
    let table = (!changes.is_empty())
        .then_some(heading)
        .into_iter()
        .chain(changes.iter().map(describe));
    let other = if changes.is_empty() { "" } else { "other " };
    let rows_are = if unchanged == 1 { "row is" } else { "rows are" };
    let rest = format!(
        "{unchanged} {other}{rows_are} the same, within noise. With few samples that noise is wide."
    );
    print(table.chain([rest]).collect::<Vec<_>>().join("\n"))?;

    for (path, summary) in [(&options.old, &old), (&options.new, &new)] {
        if summary.dropped > 0 {
            say(format_args!(
                "the recording of {} dropped {} events",
                path.display(),
                summary.dropped
            ));
        }
    }
    let Some(limit) = options.fail_above else {
        return Ok(());
    };
    let mut failures = changes
        .iter()
        .filter(|change| change.verdict == Verdict::Slower && change.growth() > Some(limit));
    if let Some(first) = failures.next() {
        let others = Some(failures.count())
            .filter(|&count| count > 0)
            .map(|count| format!(" and {count} more"));
        let (name, percent) = (
            title(&first.key.name, &first.key.domain),
            (limit * 1e6).round() / 1e4,
        );
        say(format_args!(
            "the median grew by more than {percent}% for {name}{}",
            others.unwrap_or_default()
        ));
        std::process::exit(SLOWER);
    }
    Ok(())
}

/// The name goes last, where its width on screen does not matter.
fn line(change: &str, numbers: [String; 6], kind: &str, name: &str) -> String {
    format!(
        "{change:<8}{}  {kind:<8} {name}",
        numbers.map(|number| format!(" {number:>10}")).concat()
    )
}

fn describe(change: &Change<'_>) -> String {
    let (word, sign) = match change.verdict {
        Verdict::Slower => ("slower", '+'),
        Verdict::Faster => ("faster", '-'),
        Verdict::Appeared => ("appeared", '+'),
        Verdict::Went => ("went", '-'),
    };
    let median = |row: Option<&Row>| {
        row.and_then(|row| row.times)
            .map(|times| duration(times.p50))
            .unwrap_or_default()
    };
    let count = |row: Option<&Row>| row.map(|row| row.count.to_string()).unwrap_or_default();
    let effect = if change.effect > 0 {
        format!("{sign}{}", duration(change.effect))
    } else {
        String::new()
    };
    let growth = change
        .growth()
        .map(|growth| format!("{:+.0}%", 100.0 * growth))
        .unwrap_or_default();
    let numbers = [
        effect,
        median(change.old),
        median(change.new),
        growth,
        count(change.old),
        count(change.new),
    ];
    let kind: String = printable(&change.key.kind).chars().take(16).collect();
    line(
        word,
        numbers,
        &kind,
        &title(&change.key.name, &change.key.domain),
    )
}
