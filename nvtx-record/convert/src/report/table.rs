//! The report as text, which fits one screen. The JSON has all that is left out here.

use super::text::{duration, printable, shortened, shortened_to, title};
use super::{Instance, Kind, OpenRange, Ranks, Report, Row, Stream};
use std::collections::{BTreeSet, HashMap};
use std::fmt;

/// The table gets the lines that the other parts leave of these.
const SCREEN_LINES: usize = 44;
const SHOWN_STREAMS: usize = 4;
const SHOWN_THREADS: usize = 8;
const SHOWN_NOTES: usize = 8;
/// How many of one thread's open ranges are named.
const SHOWN_OPEN: usize = 12;
/// So many of the top rows show their slowest rank and their slowest instances. As many again show
/// their instances if those have fields to tell them by.
const DETAILED_ROWS: usize = 3;
const SHOWN_INSTANCES: usize = 3;
const FIELDS_WIDTH: usize = 100;
const NOTE_WIDTH: usize = 400;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below = [self.stream_lines(), self.open_lines(), self.note_lines()].concat();
        let table = match self.rows.is_empty() {
            true if self.is_empty() && self.has_events => {
                vec!["No NVTX events were selected.".into()]
            }
            true if self.is_empty() => vec!["No NVTX events were recorded.".into()],
            true => Vec::new(),
            false => self.table_lines(SCREEN_LINES - below.len()),
        };
        f.write_str([table, below].concat().join("\n").trim_end())
    }
}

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

/// A duration inside a sentence.
fn time(nanos: u64) -> String {
    duration(nanos).trim_end().into()
}

impl Row {
    /// Whether a span's row says the same as that of its polls: each was entered once, for all of
    /// its life.
    fn is_like_its_polls(&self, polls: &Self) -> bool {
        /// What a span's creation and close may take, in nanoseconds.
        const OVERHEAD: u64 = 20_000;
        let total = self.times.map_or(0, |times| times.total);
        let idle = total.saturating_sub(self.busy.unwrap_or(0));
        self.count == polls.count && idle <= (total / 20).max(OVERHEAD.saturating_mul(self.count))
    }
}

/// A row to show, and whether it counts the polls of a span that is shown too.
type Shown<'a> = (&'a Row, bool);

impl Report {
    /// Leaves out a row that says the same as another of the same span.
    fn shown_rows(&self) -> Vec<Shown<'_>> {
        let all: HashMap<_, _> = self
            .rows
            .iter()
            .map(|row| ((row.kind, &row.name, &row.domain, &row.owner), row))
            .collect();
        let mut shown = Vec::new();
        for row in &self.rows {
            let twin = |kind| {
                all.get(&(kind, &row.name, &row.domain, &row.owner))
                    .copied()
            };
            let is_shown_span =
                |span: &Row| !twin(Kind::Scope).is_some_and(|polls| span.is_like_its_polls(polls));
            let is_shown = match row.kind {
                Kind::Span => is_shown_span(row),
                Kind::Range => twin(Kind::Span).is_none_or(|span| span.count != row.count),
                _ => true,
            };
            let is_polls = row.kind == Kind::Scope && twin(Kind::Span).is_some_and(is_shown_span);
            shown.extend(is_shown.then_some((row, is_polls)));
        }
        shown
    }

    fn table_lines(&self, room: usize) -> Vec<String> {
        let rows = self.shown_rows();
        let has_spans = rows.iter().take(room).any(|(row, _)| row.busy.is_some());
        // The name goes last, where its width on screen does not matter.
        let line =
            |kind: &str, count: &dyn fmt::Display, times: [String; 6], busy: &str, name: &str| {
                let times = times
                    .iter()
                    .map(String::as_str)
                    .chain(has_spans.then_some(busy));
                format!(
                    "{kind:<8}{count:>10}{}  {name}",
                    times.map(|time| format!("{time:>10}")).collect::<String>()
                )
            };
        let headings = ["total", "self", "mean", "p50", "p99", "max"].map(String::from);
        let mut lines = vec![line("kind", &"count", headings, "busy", "name")];
        let mut details = Details::default();
        for (position, &(row, is_polls)) in rows.iter().enumerate() {
            // The last line is kept for saying what is left out.
            let free = room.saturating_sub(lines.len() + 1);
            if free == 0 {
                lines.push(format!("... and {} more names", rows.len() - position));
                break;
            }
            let times = row
                .times
                .map(|times| times.columns().map(|(_, nanos)| duration(nanos)))
                .unwrap_or_default();
            let polls = if is_polls { " (polls)" } else { "" };
            let owner = row
                .owner
                .as_ref()
                .map(|owner| format!(" in {owner}"))
                .unwrap_or_default();
            let name = format!("{}{polls}{owner}", title(&row.name, &row.domain));
            lines.push(line(
                row.kind.as_str(),
                &row.count,
                times,
                &row.busy.map(duration).unwrap_or_default(),
                &name,
            ));
            if !is_polls && row.owner.is_none() {
                let below = details.of(row, self);
                lines.extend(
                    below
                        .into_iter()
                        .take(free - 1)
                        .map(|detail| format!("{:10}{detail}", "")),
                );
            }
        }
        lines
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
        let threads = self.open.chunk_by(|a, b| {
            (a.process, a.thread, &a.host, a.rank) == (b.process, b.thread, &b.host, b.rank)
        });
        let line = |open: &[OpenRange]| {
            let OpenRange {
                process,
                thread,
                thread_name,
                host,
                rank,
                ..
            } = &open[0];
            let rank = rank
                .map(|rank| format!("rank {rank} ({}), ", shortened(host)))
                .unwrap_or_default();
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
        first_of(threads.map(line), SHOWN_THREADS, |more| {
            format!("... and ranges are still open in {more} more threads")
        })
    }

    fn note_lines(&self) -> Vec<String> {
        let lines = self
            .notes
            .iter()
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

/// Chooses the lines that go under the top rows, and counts the rows that have had each sort.
#[derive(Default)]
struct Details {
    with_ranks: usize,
    with_instances: usize,
}

impl Details {
    fn of(&mut self, row: &Row, report: &Report) -> Vec<String> {
        let names_process = report.processes.len() > 1;
        let mut lines = Vec::new();
        if let Some(ranks) = row
            .ranks
            .as_ref()
            .filter(|_| self.with_ranks < 2 * DETAILED_ROWS)
        {
            self.with_ranks += 1;
            lines.push(rank_line(ranks) + &open_in_ranks(row, &report.open));
        }
        let has_fields = row
            .slowest
            .iter()
            .any(|instance| !instance.fields.is_empty());
        let (rows, instances) = if has_fields {
            (2 * DETAILED_ROWS, SHOWN_INSTANCES)
        } else {
            (DETAILED_ROWS, 1)
        };
        if row.slowest.len() > 1 && self.with_instances < rows {
            self.with_instances += 1;
            lines.extend(
                row.slowest
                    .iter()
                    .take(instances)
                    .map(|instance| instance_line(instance, names_process)),
            );
        }
        lines
    }
}

fn rank_line(ranks: &Ranks) -> String {
    let factor = ranks.total as f64 / ranks.median.max(1) as f64;
    let (host, total, median) = (
        shortened(&ranks.host),
        time(ranks.total),
        time(ranks.median),
    );
    format!(
        "slowest of {} ranks: rank {} ({host}) with {total}, {factor:.2} times the median of \
         {median}",
        ranks.count, ranks.slowest
    )
}

/// A rank that hangs in a range adds no time to its row, and would otherwise look fast.
fn open_in_ranks(row: &Row, open: &[OpenRange]) -> String {
    let is_of_row = |open: &&OpenRange| {
        (open.kind, &open.name, &open.domain) == (row.kind, &row.name, &row.domain)
    };
    let ranks: BTreeSet<u32> = open
        .iter()
        .filter(is_of_row)
        .filter_map(|open| open.rank)
        .collect();
    match (ranks.first(), ranks.len()) {
        (None, _) => String::new(),
        (Some(rank), 1) => format!("; still open in rank {rank}"),
        (Some(rank), count) => format!("; still open in rank {rank} and {} more", count - 1),
    }
}

fn instance_line(instance: &Instance, names_process: bool) -> String {
    let (took, at) = (time(instance.duration), instance.start as f64 / 1e9);
    let place = match &instance.owner.thread {
        _ if names_process => format!(" in {}", instance.owner),
        Some(thread) => format!(" in {thread}"),
        None => String::new(),
    };
    let fields: Vec<_> = instance
        .fields
        .iter()
        .map(|(name, value)| format!("{}={}", printable(name), field_text(value)))
        .collect();
    let separator = if fields.is_empty() { "" } else { ": " };
    format!(
        "slowest: {took} at {at:.3} s{place}{separator}{}",
        shortened_to(&fields.join(" "), FIELDS_WIDTH)
    )
}

/// One long value must not crowd out the others.
fn field_text(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(
        || value.to_string(),
        |text| format!("\"{}\"", shortened(text)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Times;

    #[test]
    fn huge_times_names_and_numbers_of_rows_threads_and_notes_keep_to_one_screen() {
        let name = "x".repeat(16_000);
        let row = |nanos| Row {
            kind: Kind::Scope,
            domain: name.clone(),
            name: name.clone(),
            count: 1,
            times: Some(Times {
                total: nanos,
                self_time: nanos,
                mean: nanos,
                p50: nanos,
                p99: nanos,
                max: nanos,
            }),
            busy: None,
            owner: None,
            ranks: None,
            slowest: Vec::new(),
        };
        let open = |thread| OpenRange {
            process: 1,
            thread,
            thread_name: name.clone(),
            kind: Kind::Scope,
            domain: String::new(),
            name: "open".into(),
            host: name.clone(),
            rank: None,
        };
        let times = [
            9_999_990_000_000,
            10_000_000_000_000,
            9_999_999_999_999_999,
            u64::MAX,
        ];
        let report = Report {
            rows: times.repeat(20).into_iter().map(row).collect(),
            open: (0..2000).map(open).collect(),
            notes: vec!["a note".into(); 256],
            ..Report::default()
        };
        let table = report.to_string();
        let columns: Vec<_> = table
            .lines()
            .skip(1)
            .take(4)
            .map(|line| line.split_whitespace().count())
            .collect();
        assert_eq!(
            (columns, table.lines().count()),
            (vec![15; 4], SCREEN_LINES),
            "{table}"
        );
        assert!(
            table.lines().all(|line| line.chars().count() < 200),
            "{table}"
        );
        assert!(
            table.contains("in 1992 more threads") && table.contains("248 more notes"),
            "{table}"
        );
    }
}
