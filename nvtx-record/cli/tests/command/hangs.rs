//! Ranges that are still open: their ages, the triggers that they fire, and their place in a ring.

use crate::*;
use nvtx_tests::program;
use serde_json::json;
use std::time::{Duration, Instant};
use tracing::info_span;

/// Makes events until a trigger's summary is there.
fn work_until_saved(work: impl Fn()) {
    let began = Instant::now();
    while std::fs::metadata("nvtx-trigger-1.json").is_err() && began.elapsed().as_secs() < 100 {
        for _ in 0..1000 {
            work();
        }
    }
}

#[test]
fn a_hang_is_the_slowest_of_its_row_though_the_program_is_killed() {
    let program = program(|| {
        for _ in 0..20 {
            take("request", 1);
        }
        nvtx::scope!(payload: 21, "request");
        std::thread::sleep(Duration::from_millis(700));
        std::process::abort();
    });
    let table = recorded(&program, &[]).try_run().stderr;
    let (open, slowest) = (
        &summary(&program)["open"][0],
        &row(&program, "request")["slowest"][0],
    );
    assert!(
        millis(&open["age_ns"]) >= 700.0 && open["fields"] == json!({"payload": 21}),
        "{open}"
    );
    assert!(
        slowest["duration_ns"] == open["age_ns"] && slowest["open"] == true,
        "{slowest}"
    );
    assert!(
        table.contains("and still open, from") && table.contains("payload=21"),
        "{table}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_open_range_of_a_child_that_was_killed_early_does_not_age_with_its_parent() {
    let program = program(|| {
        nvtx::scope!("cut short");
        std::process::abort();
    });
    recorded(&program.under(["sh", "-c", r#""$@"; sleep 3"#, "sh"]), &[]).run();
    let open = &summary(&program)["open"][0];
    assert!(millis(&open["age_ns"]) < 2500.0, "{open}");
}

#[test]
fn one_request_spends_one_trigger_while_it_is_open_and_its_trace_gets_a_summary() {
    let program = program(|| {
        nvtx_tracing::init();
        let request = info_span!("request", id = 7).entered();
        work_until_saved(|| std::thread::sleep(Duration::from_micros(1)));
        drop(request);
        take("after", 200);
    });
    let said = recorded(
        &program,
        &["--trigger", "request>100ms", "--trigger", "reqest>1s"],
    )
    .run()
    .stderr;
    assert_eq!(
        files(&program, ".pftrace"),
        ["nvtx-trigger-1.pftrace", "nvtx.pftrace"]
    );
    let open = &json_in(&program, "nvtx-trigger-1.json")["open"][0];
    assert!(
        millis(&open["age_ns"]) >= 100.0 && open["fields"] == json!({"id": 7}),
        "{open}"
    );
    let missing = "the trigger's range reqest never occurred; the nearest names are request";
    assert!(
        said.contains("request has been open for") && said.contains(missing),
        "{said}"
    );
    assert!(summary(&program)["notes"].to_string().contains(missing));
}

#[test]
#[cfg_attr(slowed, ignore = "takes an emulator ten minutes")]
fn a_ring_keeps_100_000_open_ranges_and_counts_those_beyond() {
    let program = program(|| {
        nvtx_tracing::init();
        let count: u32 = std::env::var("COUNT").unwrap().parse().unwrap();
        std::mem::forget(Vec::from_iter(
            (0..count).map(|id| info_span!("connection", id)),
        ));
        let _slow = info_span!("request", id = 777);
        let filler = "x".repeat(2000);
        for _ in 0..60_000 {
            tracing::info!(filler);
        }
        work_until_saved(|| tracing::info!(filler));
    });
    for count in [100_000, 150_000] {
        let _ = std::fs::remove_file(program.path("nvtx-trigger-1.json"));
        let _ = std::fs::remove_file(program.path("nvtx-trigger-1.pftrace"));
        recorded(&program, &["--trigger", "request>2s"])
            .env("COUNT", count.to_string())
            .run();
        let saved = json_in(&program, "nvtx-trigger-1.json");
        let (open, missing) = (
            saved["open"].as_array().unwrap(),
            saved["open_missing"].as_u64().unwrap(),
        );
        assert!(
            open.iter()
                .any(|open| open["name"] == "request" && open["fields"]["id"] == 777)
        );
        assert!(open.len() > 100_000, "{} of {count}", open.len());
        assert_eq!(open.len() as u64 + missing, count + 1);
    }
}

#[test]
fn a_ring_does_not_call_overwritten_children_self_time() {
    let program = program(|| {
        nvtx::scope!("parent");
        take("early child", 300);
        for _ in 0..100_000 {
            nvtx::scope!("child");
        }
    });
    let table = recorded(&program, &["--ring", "256K", "--tree"])
        .run()
        .stderr;
    assert_eq!(row(&program, "parent").get("self_ns"), Some(&Value::Null));
    let unknown = |ending| table.lines().find(|line| line.ends_with(ending)).unwrap();
    assert!(
        unknown("  parent").contains(" ? ") && unknown("(unknown)").contains("s "),
        "{table}"
    );
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(slowed, ignore = "an emulator forks slowly")]
fn a_ring_that_forks_have_gone_round_says_so() {
    let program = program(|| {
        nvtx::mark!("first");
        for _ in 0..3000 {
            nvtx_tests::in_fork(|| nvtx::mark!("child"));
        }
    });
    recorded(&program, &["--ring", "4M"]).run();
    let (kept, notes) = (
        row(&program, "child")["count"].as_u64().unwrap(),
        summary(&program)["notes"].to_string(),
    );
    assert!(
        kept < 3000 && notes.contains("has overwritten older events"),
        "{kept} {notes}"
    );
}
