//! The summary of a recording. `table` writes it as text, `json` as JSON, and `tree` has the call
//! tree.

mod below_rows;
mod details;
pub mod json;
mod sentences;
mod table;
pub mod text;
mod tree;

use crate::row_names::Title;
use crate::spent::Split;
use std::sync::Arc;

pub(super) use details::{
    DeviceCounts, Evidence, GpuTime, Instance, Owner, Process, Ranks, Straggler, Stream, Thread,
    Values, Waits,
};
pub use tree::CallTree;
pub(super) use tree::{TreeNode, add_gpu_time};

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
    /// `tracing` spans, from creation to close. Their entries, or polls, are a
    /// [`Scope`](Self::Scope) row.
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
    /// A row for each name, the longest total first. More than 64 names that differ only in their
    /// numbers share a row, such as `batch #`, and a log event has one for its call site.
    pub rows: Vec<Row>,
    /// The ranges that never closed, thread by thread and oldest first.
    pub open: Vec<OpenRange>,
    /// How many events there was no room for.
    pub dropped: u64,
    /// What is missing and why, and how the program misused NVTX.
    pub notes: Vec<String>,
    /// What sampling has shown of the machine, and what could not be sampled.
    pub(super) findings: Vec<String>,
    /// The rows of the names whose ranges are all still open.
    pub(super) only_open: Vec<Row>,
    /// How many more ranges are open, of which a ring has kept nothing.
    pub(super) open_missing: u64,
    /// By rank, each before its workers.
    pub(super) processes: Vec<Process>,
    pub(super) streams: Vec<Stream>,
    pub(super) device_ranges: DeviceCounts,
    /// The nanoseconds from the first event to the last.
    pub(super) length: u64,
    /// Whether the logs have any event, selected or not.
    pub(super) has_events: bool,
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
    /// For spans, the nanoseconds that they were entered, in all. `None` if events that
    /// are missing leave that unknown.
    pub busy: Option<u64>,
    /// The time in no other range of any domain, if that is known.
    pub(super) own: Option<u64>,
    pub(super) split: Option<Split>,
    pub(super) gpu: GpuTime,
    pub(super) title: Title,
    /// The values that the rows are split by.
    pub(super) fields: Vec<(String, serde_json::Value)>,
    /// A counter's.
    pub(super) values: Vec<Values>,
    /// Whose events these are, if the rows are split.
    pub(super) owner: Option<Owner>,
    pub(super) ranks: Option<Ranks>,
    /// The slowest first.
    pub(super) slowest: Vec<Instance>,
}

/// Durations in nanoseconds. Percentiles are exact up to 128 ranges, and within 1% beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The sum, in which a range that lies inside another of its row does not count again.
    pub total: u64,
    /// Self time: the sum less the push/pop ranges of the same domain that were nested directly
    /// inside. For spans, less the time that they had any child.
    pub self_time: u64,
    /// Whether `self_time` is right. If events are missing, it may be only a lower bound.
    pub is_self_time_known: bool,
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
    /// [`Kind::Scope`], [`Kind::Range`], or [`Kind::Span`] for one that is older than its entry, or not
    /// entered.
    pub kind: Kind,
    /// Empty for the global domain.
    pub domain: String,
    /// The range's name.
    pub name: String,
    /// For how many nanoseconds it had been open when the recording ended.
    pub age: u64,
    /// Counted from the first event.
    pub(super) start: u64,
    pub(super) fields: Box<[(String, serde_json::Value)]>,
    pub(super) owner: Arc<Owner>,
}

impl Report {
    /// Whether the program made no event at all.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.open.is_empty() && self.dropped == 0
    }

    /// Whether any row is for one value of this field.
    #[doc(hidden)]
    pub fn is_split_by(&self, field: &str) -> bool {
        let mut fields = self
            .rows
            .iter()
            .chain(&self.only_open)
            .flat_map(|row| &row.fields);
        fields.any(|(name, _)| name == field)
    }
}

impl Row {
    /// Whether it counts log events.
    pub(super) fn is_log(&self) -> bool {
        self.title.level.is_some()
    }
}
