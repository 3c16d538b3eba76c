//! The lines below the table: streams, open ranges and notes.

use super::text::{shortened, shortened_to, time, title};
use super::{Kind, OpenRange, Report, Stream};
use std::cmp::Reverse;

const SHOWN_STREAMS: usize = 4;
const SHOWN_THREADS: usize = 8;
const SHOWN_NOTES: usize = 8;
/// How many of one thread's open ranges are named.
const SHOWN_OPEN: usize = 12;
const NOTE_WIDTH: usize = 400;

/// The first lines, and one that says how many more there are.
fn first_of(
    lines: impl Iterator<Item = String>,
    most: usize,
    more: impl Fn(usize) -> String,
) -> Vec<String> {
    let mut lines = lines.fuse();
    let mut shown: Vec<String> = lines.by_ref().take(most).collect();
    shown.extend(Some(lines.count()).filter(|&count| count > 0).map(more));
    shown
}

impl Report {
    pub(super) fn lines_below_rows(&self) -> Vec<String> {
        [self.stream_lines(), self.open_lines(), self.note_lines()].concat()
    }

    fn stream_lines(&self) -> Vec<String> {
        let line = |stream: &Stream| {
            let owner = if self.processes.len() > 1 {
                format!(" in {}", stream.owner)
            } else {
                String::new()
            };
            let waits = stream.waits.as_ref().map(|waits| {
                format!(
                    "; wait from launch to start: p50 {}, p99 {}, max {}",
                    time(waits.p50),
                    time(waits.p99),
                    time(waits.max)
                )
            });
            let (name, percent, busy) = (
                shortened(&stream.name),
                100.0 * stream.share,
                time(stream.busy),
            );
            format!(
                "CUDA {name}{owner}: busy {percent:.1}% ({busy} in {} ranges){}",
                stream.ranges,
                waits.unwrap_or_default()
            )
        };
        first_of(self.streams.iter().map(line), SHOWN_STREAMS, |more| {
            format!("... and {more} more streams")
        })
    }

    fn open_lines(&self) -> Vec<String> {
        let mut threads: Vec<_> = self.open.chunk_by(|a, b| a.owner == b.owner).collect();
        if threads.len() > SHOWN_THREADS {
            threads.sort_by_key(|open| Reverse(open[0].age));
        }
        let line = |open: &[OpenRange]| {
            let OpenRange {
                process,
                thread,
                thread_name,
                owner,
                ..
            } = &open[0];
            let rank = owner
                .rank
                .map(|rank| format!("rank {rank} ({}), ", shortened(&owner.host)));
            let rank = rank.unwrap_or_default();
            // Only the scopes are nested.
            let (scopes, others): (Vec<_>, Vec<_>) =
                open.iter().partition(|range| range.kind == Kind::Scope);
            let lists = [newest(&scopes, " > "), newest(&others, ", ")]
                .into_iter()
                .filter(|list| !list.is_empty());
            let lists = lists.collect::<Vec<_>>().join("; also ");
            format!(
                "Still open in {rank}process {process}, thread {thread} \"{}\": {lists}",
                shortened(thread_name)
            )
        };
        first_of(threads.into_iter().map(line), SHOWN_THREADS, |more| {
            format!("... and ranges are still open in {more} more threads")
        })
    }

    fn note_lines(&self) -> Vec<String> {
        let lines = self
            .findings
            .iter()
            .take(2)
            .chain(&self.notes)
            .chain(self.findings.iter().skip(2))
            .map(|note| format!("Note: {}.", shortened_to(note, NOTE_WIDTH)));
        first_of(lines, SHOWN_NOTES, |more| {
            format!("... and {more} more notes, which --json has")
        })
    }
}

/// The names of the newest.
fn newest(open: &[&OpenRange], separator: &str) -> String {
    let hidden = open.len().saturating_sub(SHOWN_OPEN);
    let names = open[hidden..]
        .iter()
        .map(|range| title(&range.name, &range.domain));
    (hidden > 0)
        .then(|| format!("({hidden} older)"))
        .into_iter()
        .chain(names)
        .collect::<Vec<_>>()
        .join(separator)
}
