//! The summary's JSON, for writing and for reading. Keys may be added within a version.
//! What `nvtx-record diff` has no use for is not read.

use super::details::{self, DeviceCounts, Evidence, Owner};
use super::text::{acts_on_terminals, escape};
use super::{OpenRange, Report};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Number, Value};
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

/// The version that is written.
pub const VERSION: u64 = 1;

/// A whole summary. There may be millions of open ranges, so they are written one at a time.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "Opens: Deserialize<'de> + Default"))]
pub struct Summary<Opens = Vec<Open>> {
    /// See [`VERSION`].
    pub version: Whole,
    /// One for each kind, domain and name.
    pub rows: Vec<Row>,
    /// The ranges that never closed.
    #[serde(default)]
    pub open: Opens,
    /// How many more there are, of which a ring has kept nothing. The first releases did not write it.
    pub open_missing: Option<Whole>,
    /// How many events there was no room for.
    #[serde(default)]
    pub dropped: Whole,
    /// What is missing and why.
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(skip_deserializing)]
    findings: Vec<String>,
    #[serde(skip_deserializing)]
    duration_ns: u64,
    #[serde(skip_deserializing)]
    processes: Vec<Process>,
    #[serde(skip_deserializing)]
    streams: Vec<Stream>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    device_ranges: Option<DeviceCounts>,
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
    /// This and the other `Some(None)` are null: missing events leave the time unknown.
    pub self_ns: Option<Option<Whole>>,
    #[serde(default, with = "serde_with::rust::double_option")]
    pub own_ns: Option<Option<Whole>>,
    pub mean_ns: Option<Whole>,
    pub p50_ns: Option<Whole>,
    pub p99_ns: Option<Whole>,
    pub max_ns: Option<Whole>,
    pub busy_ns: Option<Option<Whole>>,
    #[serde(flatten)]
    pub split: Split,
    pub gpu_ns: Option<Whole>,
    pub gpu_self_ns: Option<Whole>,
    pub gpu_count: Option<Whole>,
    pub gpu_doubt_ns: Option<Whole>,
    pub target: Option<String>,
    pub level: Option<String>,
    pub site: Option<String>,
    pub numbered: Option<bool>,
    pub fields: Option<Map<String, Value>>,
    #[serde(flatten, skip_deserializing)]
    value: Option<Values>,
    #[serde(skip_deserializing)]
    values: Option<BTreeMap<String, Values>>,
    pub slowest: Option<Vec<Instance>>,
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

/// What ranges' threads did meanwhile. What could not be measured is left out.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Split {
    pub running_ns: Option<Whole>,
    pub runnable_ns: Option<Whole>,
    pub blocked_ns: Option<Whole>,
}

fn split(split: Option<crate::spent::Split>) -> Split {
    let waiting = split.and_then(|split| split.waiting);
    Split {
        running_ns: split.map(|split| Whole(split.running)),
        runnable_ns: waiting.map(|[runnable, _]| Whole(runnable)),
        blocked_ns: waiting.map(|[_, blocked]| Whole(blocked)),
    }
}

/// One of a row's slowest ranges.
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Instance {
    /// Its age, if it is still open.
    pub duration_ns: Whole,
    /// `Some(true)` if it is.
    pub open: Option<bool>,
    #[serde(flatten, skip_deserializing)]
    split: Split,
    #[serde(skip_deserializing)]
    cause: Option<String>,
    #[serde(skip_deserializing)]
    start_ns: u64,
    #[serde(skip_deserializing)]
    fields: Map<String, Value>,
    #[serde(flatten, skip_deserializing)]
    place: Place,
}

#[derive(Serialize)]
struct Values {
    min: f64,
    mean: f64,
    max: f64,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Ranks {
    count: usize,
    slowest_rank: Option<u32>,
    slowest_host: Option<String>,
    slowest_total_ns: Option<u64>,
    evidence: Option<Evidence>,
    median_total_ns: u64,
}

/// See [`OpenRange`].
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Open {
    pub kind: String,
    pub domain: String,
    pub name: String,
    /// The first releases did not write it.
    pub age_ns: Option<Whole>,
    /// Only the oldest few of each row have these.
    #[serde(flatten, skip_deserializing)]
    split: Split,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_deserializing)]
    start_ns: u64,
    #[serde(skip_deserializing)]
    fields: Map<String, Value>,
    #[serde(flatten, skip_deserializing)]
    place: Place,
}

struct OneAtATime<'a>(&'a Report);

impl Serialize for OneAtATime<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let mut slowest = HashMap::new();
        for row in self.0.rows.iter().chain(&self.0.only_open) {
            for instance in row.slowest.iter().filter(|instance| instance.is_open) {
                slowest.insert((row.kind, instance.start, &instance.owner), instance);
            }
        }
        let instance = |range: &OpenRange| {
            slowest
                .get(&(range.kind, range.start, &*range.owner))
                .copied()
        };
        output.collect_seq(self.0.open.iter().map(|range| open(range, instance(range))))
    }
}

/// JSON itself escapes only the first 32 controls.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7F) {
            return self.0.write(bytes);
        }
        // serde_json writes whole characters.
        let escaped = escape(&String::from_utf8_lossy(bytes), |c| {
            (c > ' ' && acts_on_terminals(c)).then(|| format!("\\u{:04x}", c as u32))
        });
        self.0.write_all(escaped.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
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
        let mut json = Vec::new();
        self.write_json(&mut json).expect("every key is text");
        String::from_utf8(json).expect("JSON is text")
    }

    /// Writes the same, without holding it in memory.
    ///
    /// # Errors
    /// Those of the output.
    pub fn write_json(&self, mut output: impl Write) -> io::Result<()> {
        let summary = Summary {
            version: Whole(VERSION),
            rows: self
                .rows
                .iter()
                .map(|one| row(one, &self.device_ranges))
                .collect(),
            open: OneAtATime(self),
            open_missing: Some(Whole(self.open_missing)),
            dropped: Whole(self.dropped),
            notes: self.notes.clone(),
            findings: self.findings.clone(),
            duration_ns: self.length,
            processes: self.processes.iter().map(process).collect(),
            streams: self.streams.iter().map(stream).collect(),
            device_ranges: Some(self.device_ranges)
                .filter(|&counts| counts != DeviceCounts::default()),
        };
        serde_json::to_writer_pretty(Escaping(&mut output), &summary)?;
        writeln!(output)
    }
}

fn row(row: &super::Row, device_ranges: &DeviceCounts) -> Row {
    let gpu = Some(row.gpu).filter(|gpu| gpu.count > 0);
    let (times, straggler) = (
        row.times.as_ref(),
        row.ranks
            .as_ref()
            .and_then(|ranks| ranks.straggler.as_ref()),
    );
    let values = |&details::Values { min, mean, max, .. }| Values { min, mean, max };
    let (single, named) = match &row.values[..] {
        [single] if single.name.is_empty() => (Some(single), &[][..]),
        named => (None, named),
    };
    Row {
        kind: row.kind.as_str().into(),
        domain: row.domain.clone(),
        name: row.name.clone(),
        count: Whole(row.count),
        total_ns: times.map(|times| Whole(times.total)),
        self_ns: times.map(|times| times.is_self_time_known.then_some(Whole(times.self_time))),
        own_ns: times.map(|_| row.own.map(Whole)),
        mean_ns: times.map(|times| Whole(times.mean)),
        p50_ns: times.map(|times| Whole(times.p50)),
        p99_ns: times.map(|times| Whole(times.p99)),
        max_ns: times.map(|times| Whole(times.max)),
        busy_ns: (row.kind == super::Kind::Span).then_some(row.busy.map(Whole)),
        split: split(row.split),
        gpu_ns: gpu.map(|gpu| Whole(gpu.total)),
        gpu_self_ns: gpu.map(|gpu| Whole(gpu.self_time)),
        gpu_count: gpu.map(|gpu| Whole(gpu.count)),
        gpu_doubt_ns: device_ranges.doubt_of(row.gpu).map(Whole),
        target: row.title.target.clone(),
        level: row.title.level.clone(),
        site: row.title.site.clone(),
        numbered: row.title.is_folded.then_some(true),
        fields: (!row.fields.is_empty()).then(|| row.fields.iter().cloned().collect()),
        value: single.map(values),
        values: (!named.is_empty()).then(|| {
            named
                .iter()
                .map(|one| (one.name.clone(), values(one)))
                .collect()
        }),
        slowest: times.map(|_| row.slowest.iter().map(instance).collect()),
        ranks: row.ranks.as_ref().map(|ranks| Ranks {
            count: ranks.count,
            slowest_rank: straggler.map(|straggler| straggler.rank),
            slowest_host: straggler.map(|straggler| straggler.host.clone()),
            slowest_total_ns: straggler.map(|straggler| straggler.total),
            evidence: straggler.map(|straggler| straggler.evidence),
            median_total_ns: ranks.median,
        }),
        place: row.owner.as_ref().map(owner).unwrap_or_default(),
    }
}

fn instance(instance: &details::Instance) -> Instance {
    Instance {
        duration_ns: Whole(instance.duration),
        open: instance.is_open.then_some(true),
        split: split(instance.split),
        cause: instance.cause.clone(),
        start_ns: instance.start,
        fields: instance.fields.iter().cloned().collect(),
        place: owner(&instance.owner),
    }
}

fn open(range: &OpenRange, instance: Option<&details::Instance>) -> Open {
    Open {
        kind: range.kind.as_str().into(),
        domain: range.domain.clone(),
        name: range.name.clone(),
        age_ns: Some(Whole(range.age)),
        split: split(instance.and_then(|instance| instance.split)),
        cause: instance.and_then(|instance| instance.cause.clone()),
        start_ns: range.start,
        fields: range.fields.iter().cloned().collect(),
        place: owner(&range.owner),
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
