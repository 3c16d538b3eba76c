//! Runs a program under the real Nsight Systems and reads its SQLite export.

use crate::{Outcome, Program, outside_tool};
use serde_json::{Map, Value};

/// A finished profile.
pub struct Profile {
    program: Program,
    /// What the program and Nsight printed.
    pub outcome: Outcome,
    /// Its marks and ranges, by start time.
    pub events: Vec<Event>,
}

/// A mark or range in the export.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Event {
    /// `mark`, `scope` or `range`.
    pub kind: String,
    pub name: String,
    /// Empty for the global domain.
    pub domain: String,
    pub start: i64,
    pub end: i64,
    /// Holds the process's id too.
    pub thread: i64,
    pub thread_name: String,
    pub category_name: String,
    pub color: Option<u32>,
    pub registered: bool,
    pub payload: Value,
    /// The fields of all its structured payloads.
    pub fields: Map<String, Value>,
}

const EVENTS: &str = "
    SELECT CASE e.eventType WHEN 34 THEN 'mark' WHEN 59 THEN 'scope' ELSE 'range' END AS kind,
        coalesce(e.text, s.value) AS name, e.textId IS NOT NULL AS registered,
        e.start, e.end, e.globalTid AS thread, e.color, e.jsonText AS fields,
        coalesce(e.uint64Value, e.int64Value, e.doubleValue,
            e.uint32Value, e.int32Value, e.floatValue) AS payload,
        (SELECT text FROM NVTX_EVENTS WHERE eventType = 75 AND domainId = e.domainId
            AND globalTid >> 24 = e.globalTid >> 24) AS domain,
        (SELECT text FROM NVTX_EVENTS WHERE eventType = 39 AND globalTid = e.globalTid
            ORDER BY start DESC) AS thread_name,
        (SELECT text FROM NVTX_EVENTS WHERE eventType = 33 AND domainId = e.domainId
            AND category = e.category) AS category_name
    FROM NVTX_EVENTS e LEFT JOIN StringIds s ON s.id = e.textId
    WHERE e.eventType IN (34, 59, 60) ORDER BY e.start";

/// Profiles the program with these further options of `nsys profile`.
#[track_caller]
pub fn profile(program: &Program, options: &[&str]) -> Profile {
    let nsys = outside_tool("NSYS");
    let usual = [
        &nsys,
        "profile",
        "-t",
        "nvtx",
        "-s",
        "none",
        "--cpuctxsw=none",
        "-f",
        "true",
        "-o",
        "run",
    ];
    let outcome = program.under([&usual, options].concat()).run();
    program
        .beside([
            &nsys,
            "export",
            "-t",
            "sqlite",
            "--include-json",
            "true",
            "-f",
            "true",
            "-o",
            "run.sqlite",
            "run.nsys-rep",
        ])
        .run();
    let mut profile = Profile {
        program: program.clone(),
        outcome,
        events: Vec::new(),
    };
    profile.events = profile.query(EVENTS).iter().map(Event::from_row).collect();
    profile
}

impl Event {
    fn from_row(row: &Value) -> Self {
        let text = |column: &str| row[column].as_str().unwrap_or_default().to_owned();
        let payloads = match row["fields"]
            .as_str()
            .map(|json| serde_json::from_str(json).unwrap_or_else(|_| panic!("not JSON: {json}")))
        {
            Some(Value::Array(payloads)) => payloads,
            one => one.into_iter().collect(),
        };
        let start = row["start"].as_i64().unwrap();
        Self {
            kind: text("kind"),
            name: text("name"),
            domain: text("domain"),
            start,
            end: row["end"].as_i64().unwrap_or(start),
            thread: row["thread"].as_i64().unwrap(),
            thread_name: text("thread_name"),
            category_name: text("category_name"),
            color: row["color"].as_u64().map(|color| color as u32),
            registered: row["registered"] == 1,
            payload: row["payload"].clone(),
            fields: payloads
                .iter()
                .flat_map(|payload| payload.as_object().unwrap().clone())
                .collect(),
        }
    }

    /// Whether the other happened during this one, on the same thread.
    pub fn contains(&self, other: &Self) -> bool {
        self.thread == other.thread && self.start <= other.start && other.end <= self.end
    }
}

impl Profile {
    /// The rows of a query, each an object.
    pub fn query(&self, sql: &str) -> Vec<Value> {
        let rows = self
            .program
            .beside(["sqlite3", "-json", "run.sqlite", sql])
            .run()
            .stdout;
        if rows.is_empty() {
            Vec::new()
        } else {
            serde_json::from_str(&rows).unwrap()
        }
    }

    /// The events of this kind and name, of which there must be some.
    #[track_caller]
    pub fn all(&self, kind: &str, name: &str) -> Vec<&Event> {
        let events: Vec<_> = self
            .events
            .iter()
            .filter(|event| event.kind == kind && event.name == name)
            .collect();
        assert!(
            !events.is_empty(),
            "no {kind} called {name} in {:#?}",
            self.events
        );
        events
    }

    /// The warnings and errors that Nsight had about NVTX.
    pub fn complaints(&self) -> Vec<Value> {
        self.query(
            "SELECT text FROM DIAGNOSTIC_EVENT WHERE severity IN (2, 3) AND text LIKE '%NVTX%'",
        )
    }
}
