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

/// The GPU time of those of a row's ranges that were timed there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GpuTime {
    pub(crate) count: u64,
    /// A recursion counts once.
    pub(crate) total: u64,
    /// The time in no other device range of the same thread and stream.
    pub(crate) self_time: u64,
}

impl GpuTime {
    #[inline(always)]
    pub(crate) fn add(&mut self, other: Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.self_time = self.self_time.saturating_add(other.self_time);
    }
}

/// What became of the device ranges, by the clients' count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub(crate) struct DeviceCounts {
    pub(crate) completed: u64,
    pub(crate) pending: u64,
    pub(crate) overflowed: u64,
    pub(crate) captured: u64,
    pub(crate) failed: u64,
    pub(crate) doubtful: u64,
    pub(crate) worst_doubt_ns: u64,
    pub(crate) backwards: u64,
    pub(crate) worst_backwards_ns: u64,
}

impl DeviceCounts {
    pub(crate) fn add(&mut self, other: Self) {
        for (sum, more) in [
            (&mut self.completed, other.completed),
            (&mut self.pending, other.pending),
            (&mut self.overflowed, other.overflowed),
            (&mut self.captured, other.captured),
            (&mut self.failed, other.failed),
            (&mut self.doubtful, other.doubtful),
            (&mut self.backwards, other.backwards),
        ] {
            *sum = sum.saturating_add(more);
        }
        self.worst_doubt_ns = self.worst_doubt_ns.max(other.worst_doubt_ns);
        self.worst_backwards_ns = self.worst_backwards_ns.max(other.worst_backwards_ns);
    }

    /// How far each of these ranges' lengths may be out, if that is over a tenth of their mean.
    pub(super) fn doubt_of(&self, gpu: GpuTime) -> Option<u64> {
        let mean = gpu.total.checked_div(gpu.count)?;
        (self.worst_backwards_ns > mean / 10).then_some(self.worst_backwards_ns)
    }
}
