//! What a row is.

use crate::*;
use nvtx_tests::program;
use serde_json::json;
use std::time::Duration;
use tracing::{field::Empty, info, info_span};

#[test]
fn names_with_ids_share_a_row_in_the_table_and_the_tree_unless_asked() {
    let program = program(|| {
        for id in 0..12_000 {
            nvtx::scope!("layer {}", id % 3);
            nvtx::scope!("{}, op_id = {id}", if id % 40 == 0 { "mm" } else { "add" });
            nvtx::mark!("at {:#x}", 64 * id);
        }
    });
    recorded(&program, &["--folded", "folded"]).run();
    let expected = [
        "11700 add, op_id = #@",
        "12000 at #@",
        "300 mm, op_id = #@",
        "4000 layer 0@",
        "4000 layer 1@",
        "4000 layer 2@",
    ];
    assert_eq!(rows(&program), expected);
    let folded = std::fs::read_to_string(program.path("folded")).unwrap();
    assert_eq!(
        (folded.lines().count(), folded.matches("op_id = #").count()),
        (9, 6)
    );
    let trace = std::fs::read(program.path("nvtx.pftrace")).unwrap();
    assert!(String::from_utf8_lossy(&trace).contains("add, op_id = 11999"));

    recorded(&program, &["--by", "name"]).run();
    assert_eq!(rows(&program).len(), 24_003);
}

#[test]
fn a_log_event_has_the_row_of_its_call_site_and_crowds_out_no_range() {
    let program = program(|| {
        nvtx_tracing::init();
        for id in 0..12_000 {
            info!("served {id}");
            info!("hello to {}", char::from_u32(0x4E00 + id).unwrap());
            nvtx::mark!("{}", char::from_u32(0x4E00 + id).unwrap());
        }
        info!("served 7");
        info_span!("late_stage").in_scope(|| ());
    });
    recorded(&program, &[]).run();
    let counts = ["served #", "hello to …", "served 7", "late_stage"]
        .map(|name| row(&program, name)["count"].clone());
    assert_eq!(counts, [12_000, 12_000, 1, 1]);
    let served = row(&program, "served #");
    assert!(
        served["level"] == "INFO" && served["site"].as_str().unwrap().contains("row_names.rs:"),
        "{served}"
    );
}

#[test]
fn spans_of_one_name_and_two_targets_are_two_rows() {
    let program = program(|| {
        nvtx_tracing::init();
        for _ in 0..3 {
            info_span!(target: "app::cache", "get").in_scope(|| ());
        }
        info_span!(target: "app::database", "get").in_scope(|| ());
        info_span!(target: "app::database", "put").in_scope(|| ());
    });
    recorded(&program, &[]).run();
    let counts = ["app::cache::get", "app::database::get", "put"]
        .map(|name| row(&program, name)["count"].clone());
    assert_eq!(counts, [3, 1, 1]);
}

#[test]
fn a_field_splits_rows_even_if_it_is_recorded_late() {
    let program = program(|| {
        nvtx_tracing::init();
        for uri in ["/health", "/health", "/embed"] {
            let request = info_span!("request", uri, status = Empty);
            request.in_scope(|| _ = request.record("status", 200));
        }
    });
    let table = recorded(
        &program,
        &[
            "--by",
            "field:uri",
            "--by",
            "field:status",
            "--by",
            "field:url",
        ],
    )
    .run()
    .stderr;
    let summary = summary(&program);
    let spans = summary["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["kind"] == "span");
    let mut splits: Vec<_> = spans
        .map(|row| (row["count"].as_u64(), row["fields"].clone()))
        .collect();
    splits.sort_by_key(|split| split.0);
    assert_eq!(
        splits,
        [
            (Some(1), json!({"uri": "/embed", "status": 200})),
            (Some(2), json!({"uri": "/health", "status": 200}))
        ]
    );
    assert!(
        table.contains(r#"request@tracing{status=200 uri="/embed"}"#)
            && table.contains("no event has a field called url"),
        "{table}"
    );
}

#[test]
fn time_in_a_recursion_counts_once() {
    fn walk(depth: u32) {
        let _span = info_span!("span").entered();
        nvtx::scope!("walk");
        nvtx::scope!("level {depth}");
        match depth {
            0 => std::thread::sleep(Duration::from_millis(50)),
            _ => walk(depth - 1),
        }
    }
    let program = program(|| {
        nvtx_tracing::init();
        nvtx::scope!("all");
        walk(99);
    });
    recorded(&program, &[]).run();
    let all = millis(&row(&program, "all")["total_ns"]);
    for row in summary(&program)["rows"].as_array().unwrap() {
        let times = [
            &row["total_ns"],
            &row["mean_ns"],
            row.get("busy_ns").unwrap_or(&row["max_ns"]),
        ];
        assert!(
            times
                .iter()
                .all(|time| (49.0..=all).contains(&millis(time))),
            "{row}"
        );
    }
    assert_eq!(row(&program, "level #")["count"], 100);
}

#[test]
fn a_counter_has_its_least_mean_and_greatest_value() {
    let program = program(|| {
        static QUEUE: nvtx::Counter<i64> = nvtx::Counter::new("queue");
        for depth in [4, -1, 9, 2] {
            QUEUE.sample(depth);
        }
    });
    let table = recorded(&program, &[]).run().stderr;
    let queue = row(&program, "queue");
    assert_eq!(
        ["min", "mean", "max"].map(|key| queue[key].as_f64().unwrap()),
        [-1.0, 3.5, 9.0]
    );
    assert!(table.contains("queue: min -1, mean 3.5, max 9"), "{table}");
}

#[test]
fn the_table_shows_one_slow_span_among_many_and_a_late_field() {
    let program = program(|| {
        nvtx_tracing::init();
        for id in 0..50_000 {
            let request = info_span!("request", id);
            if id == 777 {
                std::thread::sleep(Duration::from_millis(500));
            }
            request.in_scope(|| ());
        }
        let late = info_span!("late", user = Empty).entered();
        std::thread::sleep(Duration::from_millis(100));
        late.record("user", "alice");
    });
    let table = recorded(&program, &[]).run().stderr;
    assert!(
        table.contains("id=777") && table.contains(r#"user="alice""#),
        "{table}"
    );
}
