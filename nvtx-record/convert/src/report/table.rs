//! The report as text, which fits one screen. The JSON has all that is left out here.

use super::text::{self, duration, shortened, title};
use super::{Instance, Kind, Report, Row, sentences};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;

/// The table gets the lines that the other parts leave of these.
const SCREEN_LINES: usize = 44;
/// So many of the top rows show their slowest instances. As many again show them if those have
/// fields to tell them by, or are still open.
const DETAILED_ROWS: usize = 3;
const SHOWN_INSTANCES: usize = 3;
const CAUSE_WIDTH: usize = 400;
/// How many names get a row though none of their ranges has closed.
const SHOWN_ONLY_OPEN: usize = 4;
/// In place of a time that missing events leave unknown.
const UNKNOWN: &str = "?   ";

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below = self.lines_below_rows();
        let table = match self.rows.is_empty() && self.only_open.is_empty() {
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

impl Row {
    /// That of its oldest open range, or 0.
    fn age(&self) -> u64 {
        let oldest = self.slowest.iter().find(|instance| instance.is_open);
        oldest.map_or(0, |instance| instance.duration)
    }

    fn total(&self) -> u64 {
        self.times.map_or(0, |times| times.total)
    }

    /// Whether a span's row says the same as that of its polls: each was entered once, for all of
    /// its life.
    fn is_like_its_polls(&self, polls: &Self) -> bool {
        /// What a span's creation and close may take, in nanoseconds.
        const OVERHEAD: u64 = 20_000;
        /// And what one of them may, if its thread is held up.
        const HICCUP: u64 = 1_000_000;
        let is_near = |span: u64, polls: u64, slack: u64| {
            span.saturating_sub(polls) <= (span / 20).max(slack)
        };
        let [span_times, poll_times] = [self, polls].map(|row| {
            let (p99, max) = row.times.map_or((0, 0), |times| (times.p99, times.max));
            (p99, max, row.age())
        });
        self.count == polls.count
            && is_near(
                self.total(),
                polls.total(),
                OVERHEAD.saturating_mul(self.count),
            )
            && is_near(
                span_times.0,
                poll_times.0,
                if self.count > 100 { OVERHEAD } else { HICCUP },
            )
            && is_near(span_times.1, poll_times.1, HICCUP)
            && is_near(span_times.2, poll_times.2, 2 * HICCUP)
    }

    fn columns(&self) -> [String; 6] {
        let mut columns = self.times.map_or_else(Default::default, |times| {
            [
                times.total,
                times.self_time,
                times.mean,
                times.p50,
                times.p99,
                times.max,
            ]
            .map(duration)
        });
        if self.times.is_some_and(|times| !times.is_self_time_known) {
            columns[1] = UNKNOWN.into();
        }
        if self.age() > self.times.map_or(0, |times| times.max) {
            columns[5] = format!(">{}", duration(self.age()));
        }
        columns
    }

    /// It is a lower bound if some of the ranges were not timed.
    fn gpu_column(&self) -> String {
        match self.gpu.count {
            0 => String::new(),
            timed if timed < self.count => format!(">{}", duration(self.gpu.total)),
            _ => duration(self.gpu.total),
        }
    }

    fn label(&self, is_polls: bool) -> String {
        let mut label = title(&self.name, &self.domain);
        if !self.fields.is_empty() {
            label += &format!(
                "{{{}}}",
                text::fields(self.fields.iter().map(|(name, value)| (name, value)))
            );
        }
        if is_polls {
            label += " (polls)";
        }
        if let Some(site) = &self.title.site {
            label += &format!(
                " ({})",
                shortened(site.rsplit(['/', '\\']).next().unwrap_or(site))
            );
        }
        if let Some(owner) = &self.owner {
            label += &format!(" in {owner}");
        }
        label + &sentences::values(&self.values)
    }
}

struct Shown<'a> {
    row: &'a Row,
    /// Whether it counts the polls of a span that is shown too.
    is_polls: bool,
    /// Those of its span if that is not shown, since they have the latest fields.
    slowest: &'a [Instance],
}

impl Report {
    /// Leaves out a row that says the same as another of the same span. A range that is still open
    /// counts for the order.
    fn shown_rows(&self) -> Vec<Shown<'_>> {
        let rows = || self.rows.iter().chain(&self.only_open);
        let key = |row: &'_ Row, kind| {
            (
                kind,
                row.title.clone(),
                row.fields.clone(),
                row.owner.clone(),
            )
        };
        let all: HashMap<_, _> = rows().map(|row| (key(row, row.kind), row)).collect();
        let mut shown = Vec::new();
        for row in rows() {
            let twin = |kind| all.get(&key(row, kind)).copied();
            let span = twin(Kind::Span);
            let is_span_hidden = span
                .zip(twin(Kind::Scope))
                .is_some_and(|(span, polls)| span.is_like_its_polls(polls));
            let (mut is_polls, mut slowest) = (false, &row.slowest);
            match (row.kind, span) {
                (Kind::Span, _) if is_span_hidden => continue,
                (Kind::Range, Some(span))
                    if (span.count, span.times.map(|times| times.max))
                        == (row.count, row.times.map(|times| times.max)) =>
                {
                    continue;
                }
                (Kind::Scope, Some(span)) if is_span_hidden => slowest = &span.slowest,
                (Kind::Scope, Some(_)) => is_polls = true,
                _ => {}
            }
            shown.push(Shown {
                row,
                is_polls,
                slowest,
            });
        }
        shown.sort_by_key(|shown| Reverse(shown.row.total().saturating_add(shown.row.age())));
        let mut only_open = 0;
        shown.retain(|shown| {
            only_open += usize::from(shown.row.count == 0);
            shown.row.count > 0 || only_open <= SHOWN_ONLY_OPEN
        });
        shown
    }

    fn table_lines(&self, room: usize) -> Vec<String> {
        let rows = self.shown_rows();
        let has_spans = rows
            .iter()
            .take(room)
            .any(|shown| shown.row.kind == Kind::Span);
        let has_gpu = rows.iter().take(room).any(|shown| shown.row.gpu.count > 0);
        // The name goes last, where its width on screen does not matter.
        let line = |kind: &str,
                    count: &dyn fmt::Display,
                    times: [String; 6],
                    [busy, gpu]: [&str; 2],
                    name: &str| {
            let times = times.iter().map(String::as_str);
            let times = times
                .chain(has_spans.then_some(busy))
                .chain(has_gpu.then_some(gpu));
            let times: String = times.map(|time| format!("{time:>10}")).collect();
            format!("{kind:<8}{count:>10}{times}  {name}")
        };
        let headings = ["total", "self", "mean", "p50", "p99", "max"].map(String::from);
        let mut lines = vec![line("kind", &"count", headings, ["busy", "GPU"], "name")];
        let mut details = Details::default();
        for (position, shown @ Shown { row, is_polls, .. }) in rows.iter().enumerate() {
            // The last line is kept for saying what is left out.
            let free = room.saturating_sub(lines.len() + 1);
            if free == 0 {
                lines.push(format!("... and {} more names", rows.len() - position));
                break;
            }
            let busy = match row.busy {
                _ if row.kind != Kind::Span || row.count == 0 => String::new(),
                Some(busy) => duration(busy),
                None => UNKNOWN.into(),
            };
            let mut label = row.label(*is_polls);
            if let Some(doubt) = self.device_ranges.doubt_of(row.gpu) {
                label += &format!(" (each GPU time may be {} out)", text::time(doubt));
            }
            let (kind, gpu) = (row.kind.as_str(), row.gpu_column());
            lines.push(line(kind, &row.count, row.columns(), [&busy, &gpu], &label));
            if !is_polls && row.owner.is_none() {
                let below = details.of(shown, self).into_iter().take(free - 1);
                lines.extend(below.map(|detail| format!("{:10}{detail}", "")));
            }
        }
        lines
    }
}

/// Chooses the lines that go under the top rows, and counts the rows that have had each sort.
#[derive(Default)]
struct Details {
    with_ranks: usize,
    with_instances: usize,
    has_had_several: bool,
}

impl Details {
    fn of(&mut self, &Shown { row, slowest, .. }: &Shown<'_>, report: &Report) -> Vec<String> {
        let mut lines = Vec::new();
        if self.with_ranks < 2 * DETAILED_ROWS {
            lines.extend(sentences::ranks(row, &report.open));
            self.with_ranks += lines.len();
        }
        let has_fields = slowest.iter().any(|instance| !instance.fields.is_empty());
        let is_telling = has_fields || slowest.first().is_some_and(|instance| instance.is_open);
        let most_rows = if is_telling {
            2 * DETAILED_ROWS
        } else {
            DETAILED_ROWS
        };
        let has_cause = slowest
            .first()
            .is_some_and(|instance| instance.cause.is_some());
        if (slowest.len() > 1 || is_telling || has_cause) && self.with_instances < most_rows {
            // With its cause an instance takes two lines, so only the first row has several.
            let has_several = has_fields && (!has_cause || !self.has_had_several);
            self.has_had_several |= has_several;
            self.with_instances += 1;
            for instance in slowest
                .iter()
                .take(if has_several { SHOWN_INSTANCES } else { 1 })
            {
                lines.push(sentences::instance(instance, report.processes.len() > 1));
                let cause = instance.cause.as_ref();
                lines
                    .extend(cause.map(|cause| {
                        format!("{:9}{}", "", text::shortened_to(cause, CAUSE_WIDTH))
                    }));
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Owner;
    use crate::{OpenRange, Times};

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
                is_self_time_known: true,
                mean: nanos,
                p50: nanos,
                p99: nanos,
                max: nanos,
            }),
            busy: None,
            own: None,
            split: None,
            gpu: Default::default(),
            title: Default::default(),
            fields: Vec::new(),
            values: Vec::new(),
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
            age: u64::MAX,
            start: 0,
            fields: [].into(),
            owner: Owner {
                process: thread,
                ..Owner::default()
            }
            .into(),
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
            .step_by(7)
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
