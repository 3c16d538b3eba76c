//! The parts of a report that only its table and its JSON show.

use super::text::shortened;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Process {
    /// Such as `rank 1 (node1) app`.
    pub(crate) name: String,
    pub(crate) id: u32,
    pub(crate) parent: Option<u32>,
    /// Empty if it is not known.
    pub(crate) host: String,
    pub(crate) rank: Option<u32>,
    pub(crate) command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Thread {
    pub(crate) id: u32,
    pub(crate) name: String,
}

/// A process, or one of its threads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(super) process: u32,
    pub(super) process_name: String,
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    pub(super) thread: Option<Thread>,
}

/// One of a row's slowest ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Instance {
    pub(crate) duration: u64,
    /// Counted from the first event.
    pub(crate) start: u64,
    pub(crate) owner: Owner,
    pub(crate) fields: Vec<(String, serde_json::Value)>,
    pub(crate) split: Option<crate::spent::Split>,
    pub(crate) cause: Option<String>,
    /// If so, its duration is its age.
    pub(crate) is_open: bool,
}

/// The ranks that have a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ranks {
    pub(crate) count: usize,
    /// That of their totals.
    pub(crate) median: u64,
    pub(crate) straggler: Option<Straggler>,
}

/// The rank that holds the others up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Straggler {
    pub(crate) rank: u32,
    pub(crate) host: String,
    pub(crate) total: u64,
    pub(crate) evidence: Evidence,
    /// The time that shows it, and the median of that among the others.
    pub(crate) time: u64,
    pub(crate) others: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evidence {
    TakesLongest,
    /// The ranks meet in the range.
    WaitsLeast,
    /// It has the most self time, and is the last to meet the others.
    WorksLongest,
}

/// One of a counter's values over all its samples. All are finite.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Values {
    /// Empty if the counter has only one.
    pub(crate) name: String,
    pub(crate) count: u64,
    pub(crate) min: f64,
    pub(crate) mean: f64,
    pub(crate) max: f64,
}

impl Eq for Values {}

#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub(crate) owner: Owner,
    pub(crate) name: String,
    pub(crate) ranges: u64,
    /// The time that any device range covers, and its share of the recording.
    pub(crate) busy: u64,
    pub(crate) share: f64,
    /// `None` if the log does not have the launches.
    pub(crate) waits: Option<Waits>,
}

/// The nanoseconds from a launch to the start of its device range.
#[derive(Clone, Debug)]
pub(crate) struct Waits {
    pub(crate) mean: u64,
    pub(crate) p50: u64,
    pub(crate) p99: u64,
    pub(crate) max: u64,
}

impl Owner {
    pub(crate) fn new(process: &Process, thread: Option<Thread>) -> Self {
        let Process {
            name,
            id,
            host,
            rank,
            ..
        } = process;
        Self {
            process: *id,
            process_name: name.clone(),
            host: host.clone(),
            rank: *rank,
            thread,
        }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} \"{}\"", self.id, shortened(&self.name))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", shortened(&self.process_name), self.process)?;
        self.thread
            .iter()
            .try_for_each(|thread| write!(f, ", {thread}"))
    }
}
