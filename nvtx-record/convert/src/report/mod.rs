//! The summary of a recording. `table` writes it as text, `json` as JSON, and `tree` has the call
//! tree.

mod details;
pub mod json;
mod table;
pub mod text;
mod tree;

pub(super) use details::{Instance, Owner, Process, Ranks, Stream, Thread, Waits};
pub use tree::CallTree;
pub(super) use tree::TreeNode;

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
    /// A row for each name, the longest total first. Names past the first 10,000 share
    /// `(other names)`.
    pub rows: Vec<Row>,
    /// The ranges that never closed, thread by thread and oldest first.
    pub open: Vec<OpenRange>,
    /// How many events there was no room for.
    pub dropped: u64,
    /// What is missing and why, and how the program misused NVTX.
    pub notes: Vec<String>,
    /// By rank, each before its workers.
    pub(super) processes: Vec<Process>,
    pub(super) streams: Vec<Stream>,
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
    /// For spans, the nanoseconds that they were entered, in all.
    pub busy: Option<u64>,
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
    /// The sum.
    pub total: u64,
    /// Self time: the sum less the push/pop ranges of the same domain that were nested directly
    /// inside. For spans, less the time that they had any child.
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
    pub(super) host: String,
    pub(super) rank: Option<u32>,
}

impl Report {
    /// Whether the program made no event at all.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.open.is_empty() && self.dropped == 0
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
