//! The summary's JSON, for writing and for reading. Keys may be added, but those of version 1 keep
//! their meaning. What `nvtx-record diff` has no use for is not read.

use super::details::{self, Owner};
use super::text::{acts_on_terminals, escape};
use super::{OpenRange, Report};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Number, Value};

/// The version that is written.
pub const VERSION: u64 = 1;

/// A whole summary.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// See [`VERSION`].
    pub version: Whole,
    /// One for each kind, domain and name.
    pub rows: Vec<Row>,
    #[serde(skip_deserializing)]
    open: Vec<Open>,
    /// How many events there was no room for.
    #[serde(default)]
    pub dropped: Whole,
    #[serde(skip_deserializing)]
    notes: Vec<String>,
    #[serde(skip_deserializing)]
    duration_ns: u64,
    #[serde(skip_deserializing)]
    processes: Vec<Process>,
    #[serde(skip_deserializing)]
    streams: Vec<Stream>,
}

/// A whole number. Tools that rewrite JSON may give a large one as `1.5e9`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Whole(pub u64);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(input)?;
        match (number.as_u64(), number.as_f64()) {
            (Some(whole), _) => Ok(Self(whole)),
            (_, Some(float @ 0.0..)) => Ok(Self(float.round() as u64)),
            _ => Err(serde::de::Error::custom("a negative number")),
        }
    }
}

/// See [`crate::Row`]. Marks and counters have no times.
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    /// A later release may have more kinds.
    pub kind: String,
    pub domain: String,
    pub name: String,
    pub count: Whole,
    pub total_ns: Option<Whole>,
    pub self_ns: Option<Whole>,
    pub mean_ns: Option<Whole>,
    pub p50_ns: Option<Whole>,
    pub p99_ns: Option<Whole>,
    pub max_ns: Option<Whole>,
    pub busy_ns: Option<Whole>,
    #[serde(skip_deserializing)]
    slowest: Option<Vec<Instance>>,
    #[serde(skip_deserializing)]
    ranks: Option<Ranks>,
    /// It has a process only if the rows are split.
    #[serde(flatten)]
    pub place: Place,
}

/// Whose something is. What is not known is left out.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// The process's id.
    pub process: Option<Whole>,
    #[serde(skip_deserializing)]
    host: Option<String>,
    #[serde(skip_deserializing)]
    rank: Option<u32>,
    #[serde(skip_deserializing)]
    thread: Option<u32>,
    #[serde(skip_deserializing)]
    thread_name: Option<String>,
}

#[derive(Serialize)]
struct Instance {
    duration_ns: u64,
    start_ns: u64,
    fields: Map<String, Value>,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Ranks {
    count: usize,
    slowest_rank: u32,
    slowest_host: String,
    slowest_total_ns: u64,
    median_total_ns: u64,
}

#[derive(Serialize)]
struct Open {
    kind: &'static str,
    domain: String,
    name: String,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Process {
    name: String,
    parent: Option<u32>,
    command: Vec<String>,
    #[serde(flatten)]
    place: Place,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Stream {
    name: String,
    count: u64,
    busy_ns: u64,
    busy_share: f64,
    wait_mean_ns: Option<u64>,
    wait_p50_ns: Option<u64>,
    wait_p99_ns: Option<u64>,
    wait_max_ns: Option<u64>,
    #[serde(flatten)]
    place: Place,
}

impl Report {
    /// The report as JSON. Later releases may add keys.
    pub fn to_json(&self) -> String {
        let summary = Summary {
            version: Whole(VERSION),
            rows: self.rows.iter().map(row).collect(),
            open: self.open.iter().map(open).collect(),
            dropped: Whole(self.dropped),
            notes: self.notes.clone(),
            duration_ns: self.length,
            processes: self.processes.iter().map(process).collect(),
            streams: self.streams.iter().map(stream).collect(),
        };
        let json = serde_json::to_string_pretty(&summary).expect("every key is text") + "\n";
        // JSON itself escapes only the first 32 controls.
        escape(&json, |c| {
            (c > ' ' && acts_on_terminals(c)).then(|| format!("\\u{:04x}", c as u32))
        })
    }
}

fn row(row: &super::Row) -> Row {
    let times = row.times.as_ref();
    Row {
        kind: row.kind.as_str().into(),
        domain: row.domain.clone(),
        name: row.name.clone(),
        count: Whole(row.count),
        total_ns: times.map(|times| Whole(times.total)),
        self_ns: times.map(|times| Whole(times.self_time)),
        mean_ns: times.map(|times| Whole(times.mean)),
        p50_ns: times.map(|times| Whole(times.p50)),
        p99_ns: times.map(|times| Whole(times.p99)),
        max_ns: times.map(|times| Whole(times.max)),
        busy_ns: row.busy.map(Whole),
        slowest: times.map(|_| row.slowest.iter().map(instance).collect()),
        ranks: row.ranks.as_ref().map(|ranks| Ranks {
            count: ranks.count,
            slowest_rank: ranks.slowest,
            slowest_host: ranks.host.clone(),
            slowest_total_ns: ranks.total,
            median_total_ns: ranks.median,
        }),
        place: row.owner.as_ref().map(owner).unwrap_or_default(),
    }
}

fn instance(instance: &details::Instance) -> Instance {
    Instance {
        duration_ns: instance.duration,
        start_ns: instance.start,
        fields: instance.fields.iter().cloned().collect(),
        place: owner(&instance.owner),
    }
}

fn open(range: &OpenRange) -> Open {
    Open {
        kind: range.kind.as_str(),
        domain: range.domain.clone(),
        name: range.name.clone(),
        place: Place {
            thread: Some(range.thread),
            thread_name: Some(range.thread_name.clone()),
            ..place(range.process, &range.host, range.rank)
        },
    }
}

fn process(process: &details::Process) -> Process {
    Process {
        name: process.name.clone(),
        parent: process.parent,
        command: process.command.clone(),
        place: place(process.id, &process.host, process.rank),
    }
}

fn stream(stream: &details::Stream) -> Stream {
    let waits = stream.waits.as_ref();
    Stream {
        name: stream.name.clone(),
        count: stream.ranges,
        busy_ns: stream.busy,
        busy_share: stream.share,
        wait_mean_ns: waits.map(|waits| waits.mean),
        wait_p50_ns: waits.map(|waits| waits.p50),
        wait_p99_ns: waits.map(|waits| waits.p99),
        wait_max_ns: waits.map(|waits| waits.max),
        place: owner(&stream.owner),
    }
}

fn owner(owner: &Owner) -> Place {
    Place {
        thread: owner.thread.as_ref().map(|thread| thread.id),
        thread_name: owner.thread.as_ref().map(|thread| thread.name.clone()),
        ..place(owner.process, &owner.host, owner.rank)
    }
}

fn place(process: u32, host: &str, rank: Option<u32>) -> Place {
    Place {
        process: Some(Whole(process.into())),
        host: (!host.is_empty()).then(|| host.into()),
        rank,
        ..Place::default()
    }
}
