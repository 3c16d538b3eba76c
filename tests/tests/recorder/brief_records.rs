//! The log says little of what repeats, and all of it reads back.

use crate::*;
use serde_json::{Value, json};

#[derive(nvtx::Payload)]
struct Flat<'a> {
    large: u64,
    loss: f32,
    small: i16,
    byte: u8,
    flag: bool,
    shard: &'a str,
}

fn slowest_fields(report: &Report, kind: &str, name: &str) -> Value {
    let summary: Value = serde_json::from_str(&report.to_json()).unwrap();
    let mut rows = summary["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["kind"] == kind && row["name"] == name);
    row.unwrap_or_else(|| panic!("no {kind} {name}: {report}"))["slowest"][0]["fields"].clone()
}

#[test]
fn fields_keep_their_names_and_values_through_many_chunks_and_round_a_ring() {
    program(|| {
        nvtx_tracing::init();
        let options = nvtx_record::Options::new;
        for options in [options(), options().ring(1 << 20)] {
            let recording = options.start("trace").unwrap();
            {
                let flat = Flat { large: u64::MAX, loss: 0.5, small: -3, byte: 200, flag: true, shard: "é" };
                nvtx::scope!(payload: &flat, "struct");
                let _range = nvtx::range!(payload: &flat, "started");
                let _span = tracing::info_span!("outer", count = -1, on = false, text = "abcde").entered();
                nvtx::scope!(payload: (1 << 24) - 1, "small");
                nvtx::scope!(payload: 1 << 24, "large");
                nvtx::scope!(payload: -1, "negative");
                // One site, whose field has another type each time.
                for turn in 0..60_000_u64 {
                    let value: &dyn tracing::Value = if turn % 2 == 0 { &turn } else { &"text" };
                    tracing::info_span!("inner", value).in_scope(|| ());
                }
            }
            let report = recording.finish().unwrap();
            let flat = json!({"large": u64::MAX, "loss": 0.5, "small": -3, "byte": 200, "flag": true, "shard": "é"});
            let outer = json!({"count": -1, "on": false, "text": "abcde"});
            for (kind, name, fields) in [
                ("scope", "struct", &flat),
                ("range", "started", &flat),
                ("span", "outer", &outer),
                ("scope", "outer", &outer),
                ("scope", "small", &json!({"payload": (1 << 24) - 1})),
                ("scope", "large", &json!({"payload": 1 << 24})),
                ("scope", "negative", &json!({"payload": -1})),
            ] {
                assert_eq!(slowest_fields(&report, kind, name), *fields, "{kind} {name}");
            }
            let value = &slowest_fields(&report, "scope", "inner")["value"];
            assert!(value == "text" || value.as_u64().unwrap().is_multiple_of(2), "{value}");
            assert!(report.open.is_empty() && report.dropped == 0, "{report}");
        }
    })
    .run();
}

#[test]
fn a_span_that_waits_or_changes_before_its_entry_keeps_its_times_and_fields() {
    program(|| {
        nvtx_tracing::init();
        let recording = nvtx_record::start("trace").unwrap();
        let waiting = tracing::info_span!("waiting");
        std::thread::sleep(Duration::from_millis(40));
        waiting.in_scope(|| ());
        drop(waiting);
        let changed = tracing::info_span!("changed", state = "old");
        changed.record("state", "new").in_scope(|| ());
        drop(changed);
        let report = recording.finish().unwrap();
        let time = |kind| {
            let row = report
                .rows
                .iter()
                .find(|row| row.kind == kind && row.name == "waiting");
            row.unwrap().times.unwrap().total
        };
        assert!(
            time(Kind::Span) >= time(Kind::Scope) + 39_000_000,
            "{report}"
        );
        assert_eq!(
            slowest_fields(&report, "scope", "changed"),
            json!({"state": "new"})
        );
    })
    .run();
}

#[test]
fn a_sites_field_names_stand_once_a_chunk() {
    let program = program(|| {
        nvtx_tracing::init();
        for turn in 0..10_000 {
            tracing::info_span!("kernel", a_long_field_name = turn).in_scope(|| ());
        }
    });
    by_hand(&program).run();
    let (log, name) = (
        std::fs::read(log_file(&program)).unwrap(),
        b"a_long_field_name",
    );
    let names = log.windows(name.len()).filter(|part| part == name).count();
    assert!((1..50).contains(&names), "the name stands {names} times");
    assert_eq!(count(&convert(&program).unwrap(), "kernel"), 20_000);
}

#[test]
fn many_registered_names_in_turn_keep_their_own_rows() {
    program(|| {
        static OTHER: nvtx::Domain = nvtx::Domain::new("other");
        let recording = nvtx_record::start("trace").unwrap();
        // Letters, since names that differ only in their numbers share a row.
        let letters = || 'a'..='p';
        let names = letters().flat_map(|first| letters().map(move |last| format!("{first}{last}")));
        let names = Vec::from_iter(names.map(|name| nvtx::RegisteredString::named(&name)));
        for _ in 0..200 {
            for (number, &name) in names.iter().enumerate() {
                for _ in 0..=number % 3 {
                    nvtx::plain::mark(name);
                }
                nvtx::plain::mark(nvtx::Event::new(name).domain(&OTHER));
            }
        }
        let report = recording.finish().unwrap();
        assert_eq!(report.rows.len(), 2 * names.len());
        for row in &report.rows {
            let number = row
                .name
                .bytes()
                .fold(0, |all, letter| 16 * all + u64::from(letter - b'a'));
            let each_turn = if row.domain == "other" {
                1
            } else {
                1 + number % 3
            };
            assert_eq!(row.count, 200 * each_turn, "{}@{}", row.name, row.domain);
        }
    })
    .run();
}
