//! The parts of a report that only its table and its JSON show.

use super::text::shortened;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::convert) struct Process {
    /// Such as `rank 1 (node1) app`.
    pub(in crate::convert) name: String,
    pub(in crate::convert) id: u32,
    pub(in crate::convert) parent: Option<u32>,
    /// Empty if it is not known.
    pub(in crate::convert) host: String,
    pub(in crate::convert) rank: Option<u32>,
    pub(in crate::convert) command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::convert) struct Thread {
    pub(in crate::convert) id: u32,
    pub(in crate::convert) name: String,
}

/// A process, or one of its threads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::convert) struct Owner {
    pub(super) process: u32,
    pub(super) process_name: String,
    pub(super) host: String,
    pub(super) rank: Option<u32>,
    pub(super) thread: Option<Thread>,
}

/// One of a row's slowest ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::convert) struct Instance {
    pub(in crate::convert) duration: u64,
    /// Counted from the first event.
    pub(in crate::convert) start: u64,
    pub(in crate::convert) owner: Owner,
    pub(in crate::convert) fields: Vec<(String, serde_json::Value)>,
}

/// The rank that spent the most time in a row's ranges, against the median of the ranks that have
/// any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::convert) struct Ranks {
    pub(in crate::convert) count: usize,
    pub(in crate::convert) slowest: u32,
    pub(in crate::convert) host: String,
    pub(in crate::convert) total: u64,
    pub(in crate::convert) median: u64,
}

#[derive(Clone, Debug)]
pub(in crate::convert) struct Stream {
    pub(in crate::convert) owner: Owner,
    pub(in crate::convert) name: String,
    pub(in crate::convert) ranges: u64,
    /// The time that any device range covers, and its share of the recording.
    pub(in crate::convert) busy: u64,
    pub(in crate::convert) share: f64,
    /// `None` if the log does not have the launches.
    pub(in crate::convert) waits: Option<Waits>,
}

/// The nanoseconds from a launch to the start of its device range.
#[derive(Clone, Debug)]
pub(in crate::convert) struct Waits {
    pub(in crate::convert) mean: u64,
    pub(in crate::convert) p50: u64,
    pub(in crate::convert) p99: u64,
    pub(in crate::convert) max: u64,
}

impl Owner {
    pub(in crate::convert) fn new(process: &Process, thread: Option<Thread>) -> Self {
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
