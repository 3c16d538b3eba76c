//! The summary of a recording, as text and as JSON.

use serde_json::json;
use std::collections::HashMap;
use std::fmt::{self, Write};

/// The table shows this many rows. The JSON has them all.
const SHOWN_ROWS: usize = 40;
const SHOWN_OPEN: usize = 12;
const SHOWN_THREADS: usize = 16;
const NAME_WIDTH: usize = 48;

/// What a [`Row`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Push/pop ranges.
    Scope,
    /// Start/end ranges.
    Range,
    /// Ranges with times of their own, such as CUDA device ranges.
    Deferred,
    /// Marks.
    Mark,
    /// A counter's samples.
    Counter,
    /// `tracing` spans, from creation to close. Their entries, or polls, are a [`Scope`](Self::Scope) row.
    Span,
}

impl Kind {
    pub(super) const COUNT: usize = 6;

    fn as_str(self) -> &'static str {
        ["scope", "range", "deferred", "mark", "counter", "span"][self as usize]
    }
}

/// What a recording holds. It displays as a table, in which no name can act on the terminal.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// A row for each name, the longest total first. Names past the first 10,000 share `(other names)`.
    pub rows: Vec<Row>,
    /// The ranges that never closed, thread by thread and oldest first.
    pub open: Vec<OpenRange>,
    /// How many events there was no room for.
    pub dropped: u64,
    /// What is missing and why, and how the program misused NVTX.
    pub notes: Vec<String>,
}

/// The events of one kind, domain and name, in all processes and threads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// What it counts.
    pub kind: Kind,
    /// Empty for the global domain.
    pub domain: String,
    /// The events' name.
    pub name: String,
    /// How many there were. Ranges count once they have closed.
    pub count: u64,
    /// `None` for marks and counters.
    pub times: Option<Times>,
    /// For spans, the nanoseconds that they were entered, in all.
    pub busy: Option<u64>,
}

/// Durations in nanoseconds. Percentiles are exact up to 128 ranges, and within 1% beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The sum.
    pub total: u64,
    /// Self time: the sum less the push/pop ranges of the same domain that were nested directly inside.
    /// For spans, less the time that they had any child.
    pub self_time: u64,
    /// The mean.
    pub mean: u64,
    /// The median.
    pub p50: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub max: u64,
}

/// A range that was still open when its log ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenRange {
    /// The process's id.
    pub process: u32,
    /// The id of the thread that opened it.
    pub thread: u32,
    /// That thread's name, which may be empty.
    pub thread_name: String,
    /// [`Kind::Scope`], [`Kind::Range`], or [`Kind::Span`] for one that was not entered.
    pub kind: Kind,
    /// Empty for the global domain.
    pub domain: String,
    /// The range's name.
    pub name: String,
}

impl Report {
    /// Whether the program made no event at all.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.open.is_empty() && self.dropped == 0
    }

    /// The report as JSON. Later releases may add keys.
    pub fn to_json(&self) -> String {
        let row = |Row { kind, domain, name, count, times, busy }: &Row| {
            let mut row = json!({ "kind": kind.as_str(), "domain": domain, "name": name, "count": count });
            for (key, nanos) in times.iter().flat_map(|times| times.columns()).chain(busy.map(|busy| ("busy", busy))) {
                row[format!("{key}_ns")] = nanos.into();
            }
            row
        };
        let open = |OpenRange { process, thread, thread_name, kind, domain, name }: &OpenRange| json!({ "process": process, "thread": thread, "thread_name": thread_name, "kind": kind.as_str(), "domain": domain, "name": name });
        let report = json!({
            "version": 1,
            "rows": self.rows.iter().map(row).collect::<Vec<_>>(),
            "open": self.open.iter().map(open).collect::<Vec<_>>(),
            "dropped": self.dropped,
            "notes": self.notes,
        });
        // JSON itself escapes only the first 32 controls.
        escape(&format!("{report:#}\n"), |c| (c > ' ' && acts_on_terminals(c)).then(|| format!("\\u{:04x}", c as u32)))
    }
}

impl Times {
    fn columns(&self) -> [(&'static str, u64); 6] {
        [
            ("total", self.total),
            ("self", self.self_time),
            ("mean", self.mean),
            ("p50", self.p50),
            ("p99", self.p99),
            ("max", self.max),
        ]
    }
}

/// Controls, line separators, and the marks that reverse the direction of text.
fn acts_on_terminals(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        match replacement(c) {
            Some(replacement) => escaped.push_str(&replacement),
            None => escaped.push(c),
        }
        escaped
    })
}

fn printable(text: &str) -> String {
    escape(text, |c| acts_on_terminals(c).then(|| c.escape_default().to_string()))
}

/// As Nsight Systems writes it: `name@domain`.
fn title(name: &str, domain: &str) -> String {
    if domain.is_empty() { shortened(name) } else { format!("{}@{}", shortened(name), shortened(domain)) }
}

fn shortened(text: &str) -> String {
    let mut text = printable(text);
    if let Some((cut, _)) = text.char_indices().nth(NAME_WIDTH) {
        text.replace_range(cut.., "…");
    }
    text
}

fn duration(nanos: u64) -> String {
    let (scale, unit) = match nanos {
        0..1_000 => return format!("{nanos} ns"),
        1_000..1_000_000 => (1e3, "us"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        1_000_000_000..9_000_000_000_000 => (1e9, "s "),
        9_000_000_000_000..10_000_000_000_000_000 => (3600e9, "h "),
        _ => return format!("{} d ", nanos / 86_400_000_000_000),
    };
    format!("{:.1} {unit}", nanos as f64 / scale)
}

/// The names of the newest.
fn list(open: &[&OpenRange], separator: &str) -> String {
    let hidden = open.len().saturating_sub(SHOWN_OPEN);
    let names = open[hidden..].iter().map(|range| title(&range.name, &range.domain));
    (hidden > 0).then(|| format!("({hidden} older)")).into_iter().chain(names).collect::<Vec<_>>().join(separator)
}

impl Row {
    /// Whether a span's row says the same as that of its polls: each was entered once, for all of its life.
    fn is_like_its_polls(&self, polls: &Self) -> bool {
        /// What a span's creation and close may take, in nanoseconds.
        const OVERHEAD: u64 = 20_000;
        let total = self.times.map_or(0, |times| times.total);
        let idle = total.saturating_sub(self.busy.unwrap_or(0));
        self.count == polls.count && idle <= (total / 20).max(OVERHEAD.saturating_mul(self.count))
    }
}

impl Report {
    fn write_table(&self, text: &mut String) -> fmt::Result {
        let all: HashMap<_, _> =
            self.rows.iter().map(|row| ((row.kind, row.name.clone(), row.domain.clone()), row)).collect();
        let twin = |row: &Row, kind| all.get(&(kind, row.name.clone(), row.domain.clone())).copied();
        let is_shown_span = |span: &Row| !twin(span, Kind::Scope).is_some_and(|polls| span.is_like_its_polls(polls));
        let is_shown = |row: &&Row| match row.kind {
            Kind::Span => is_shown_span(row),
            Kind::Range => twin(row, Kind::Span).is_none_or(|span| span.count != row.count),
            _ => true,
        };
        let rows: Vec<_> = self.rows.iter().filter(is_shown).collect();
        let has_spans = rows.iter().take(SHOWN_ROWS).any(|row| row.busy.is_some());
        // The name goes last, where its width on screen does not matter.
        let line = |kind: &str, count: &dyn fmt::Display, times: [String; 6], busy: &str, name: &str| {
            let times = times.iter().map(String::as_str).chain(has_spans.then_some(busy));
            format!("{kind:<8}{count:>10}{}  {name}\n", times.map(|time| format!("{time:>10}")).collect::<String>())
        };
        *text +=
            &line("kind", &"count", ["total", "self", "mean", "p50", "p99", "max"].map(String::from), "busy", "name");
        for row in rows.iter().take(SHOWN_ROWS) {
            let times = row.times.map(|times| times.columns().map(|(_, nanos)| duration(nanos))).unwrap_or_default();
            let is_polls = row.kind == Kind::Scope && twin(row, Kind::Span).is_some_and(is_shown_span);
            let name = title(&row.name, &row.domain) + if is_polls { " (polls)" } else { "" };
            *text += &line(row.kind.as_str(), &row.count, times, &row.busy.map(duration).unwrap_or_default(), &name);
        }
        if rows.len() > SHOWN_ROWS {
            writeln!(text, "... and {} more names", rows.len() - SHOWN_ROWS)?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        if self.is_empty() {
            text.push_str("No NVTX events were recorded.\n");
        } else if !self.rows.is_empty() {
            self.write_table(&mut text)?;
        }
        let mut threads = self.open.chunk_by(|a, b| (a.process, a.thread) == (b.process, b.thread));
        for open in threads.by_ref().take(SHOWN_THREADS) {
            let OpenRange { process, thread, thread_name, .. } = &open[0];
            // Only the scopes are nested.
            let (scopes, others): (Vec<_>, Vec<_>) = open.iter().partition(|range| range.kind == Kind::Scope);
            let lists = [list(&scopes, " > "), list(&others, ", ")].into_iter().filter(|list| !list.is_empty());
            let lists = lists.collect::<Vec<_>>().join("; also ");
            writeln!(text, "Still open in process {process}, thread {thread} \"{}\": {lists}", shortened(thread_name))?;
        }
        if let more @ 1.. = threads.count() {
            writeln!(text, "... and ranges are still open in {more} more threads")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(text, "Note: {}.", printable(note)))?;
        f.write_str(text.trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_times_names_and_numbers_of_threads_keep_the_table_in_shape() {
        let name = "x".repeat(16_000);
        let row = |nanos| {
            let times = Some(Times { total: nanos, self_time: nanos, mean: nanos, p50: nanos, p99: nanos, max: nanos });
            Row { kind: Kind::Scope, domain: name.clone(), name: name.clone(), count: 1, times, busy: None }
        };
        let open = |thread| OpenRange {
            process: 1,
            thread,
            thread_name: name.clone(),
            kind: Kind::Scope,
            domain: String::new(),
            name: "open".into(),
        };
        let times = [9_999_990_000_000, 10_000_000_000_000, 9_999_999_999_999_999, u64::MAX];
        let table = Report { rows: times.map(row).into(), open: (0..2000).map(open).collect(), ..Report::default() }
            .to_string();
        let columns: Vec<_> = table.lines().skip(1).take(4).map(|line| line.split_whitespace().count()).collect();
        assert_eq!((columns, table.lines().count()), (vec![15; 4], 22), "{table}");
        assert!(table.lines().all(|line| line.chars().count() < 200) && table.ends_with("in 1984 more threads"));
    }
}
