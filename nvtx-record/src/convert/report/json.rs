//! The report as JSON. Keys may be added, but those of version 1 keep their meaning.

use super::text::{acts_on_terminals, escape};
use super::{Instance, OpenRange, Owner, Process, Ranks, Report, Row, Stream};
use serde_json::{Map, Value, json};

impl Report {
    /// The report as JSON. Later releases may add keys.
    pub fn to_json(&self) -> String {
        let report = json!({
            "version": 1,
            "rows": Value::from_iter(self.rows.iter().map(row)),
            "open": Value::from_iter(self.open.iter().map(open)),
            "dropped": self.dropped,
            "notes": self.notes,
            "duration_ns": self.length,
            "processes": Value::from_iter(self.processes.iter().map(process)),
            "streams": Value::from_iter(self.streams.iter().map(stream)),
        });
        // JSON itself escapes only the first 32 controls.
        let unicode_escape =
            |c| (c > ' ' && acts_on_terminals(c)).then(|| format!("\\u{:04x}", c as u32));
        escape(&format!("{report:#}\n"), unicode_escape)
    }
}

fn row(row: &Row) -> Value {
    let mut json = json!({
        "kind": row.kind.as_str(),
        "domain": row.domain,
        "name": row.name,
        "count": row.count,
    });
    let times = row.times.iter().flat_map(|times| times.columns());
    for (key, nanos) in times.chain(row.busy.map(|busy| ("busy", busy))) {
        json[format!("{key}_ns")] = nanos.into();
    }
    if row.times.is_some() {
        json["slowest"] = row.slowest.iter().map(instance).collect();
    }
    if let Some(Ranks {
        count,
        slowest,
        host,
        total,
        median,
    }) = &row.ranks
    {
        json["ranks"] = json!({
            "count": count,
            "slowest_rank": slowest,
            "slowest_host": host,
            "slowest_total_ns": total,
            "median_total_ns": median,
        });
    }
    if let Some(owner) = &row.owner {
        add_owner(&mut json, owner);
    }
    json
}

fn instance(instance: &Instance) -> Value {
    let fields: Map<_, _> = instance.fields.iter().cloned().collect();
    let mut json =
        json!({ "duration_ns": instance.duration, "start_ns": instance.start, "fields": fields });
    add_owner(&mut json, &instance.owner);
    json
}

fn open(range: &OpenRange) -> Value {
    let mut json = json!({
        "process": range.process,
        "thread": range.thread,
        "thread_name": range.thread_name,
        "kind": range.kind.as_str(),
        "domain": range.domain,
        "name": range.name,
    });
    add_place(&mut json, &range.host, range.rank);
    json
}

fn process(process: &Process) -> Value {
    let mut json = json!({
        "process": process.id,
        "name": process.name,
        "parent": process.parent,
        "command": process.command,
    });
    add_place(&mut json, &process.host, process.rank);
    json
}

fn stream(stream: &Stream) -> Value {
    let mut json = json!({
        "name": stream.name,
        "count": stream.ranges,
        "busy_ns": stream.busy,
        "busy_share": stream.share,
    });
    if let Some(waits) = &stream.waits {
        for (key, nanos) in [
            ("mean", waits.mean),
            ("p50", waits.p50),
            ("p99", waits.p99),
            ("max", waits.max),
        ] {
            json[format!("wait_{key}_ns")] = nanos.into();
        }
    }
    add_owner(&mut json, &stream.owner);
    json
}

fn add_owner(json: &mut Value, owner: &Owner) {
    json["process"] = owner.process.into();
    add_place(json, &owner.host, owner.rank);
    if let Some(thread) = &owner.thread {
        json["thread"] = thread.id.into();
        json["thread_name"] = thread.name.clone().into();
    }
}

/// What is not known is left out.
fn add_place(json: &mut Value, host: &str, rank: Option<u32>) {
    if !host.is_empty() {
        json["host"] = host.into();
    }
    if let Some(rank) = rank {
        json["rank"] = rank.into();
    }
}
