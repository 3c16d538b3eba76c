//! The slowest instances, streams, the call tree, windows and `diff`.

use crate::gpu::MS;
use crate::*;
use nvtx::Domain;
use nvtx_tests::program;
use serde_json::json;
use std::thread::sleep;
use std::time::{Duration, Instant};

fn report(program: &Program, options: &[&str]) -> nvtx_tests::Outcome {
    command(program, &["report", "--json", "summary.json"])
        .args(files(program, ".nvtxlog"))
        .args(options)
        .run()
}

/// Deferred ranges have exact times: here in milliseconds from the first call.
fn at(milliseconds: u64) -> Instant {
    static ZERO: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    *ZERO + Duration::from_millis(milliseconds)
}

#[test]
fn the_slowest_request_is_named_with_its_thread_and_fields() {
    let program = program(|| {
        use tracing_subscriber::prelude::*;
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        nvtx::name_thread!("server");
        for id in 0..20 {
            let span = tracing::info_span!(
                "request",
                id,
                path = "/a\x1b[2J",
                status = tracing::field::Empty
            );
            span.in_scope(|| sleep(Duration::from_millis(if id == 7 { 400 } else { 1 })));
            span.record("status", 503);
        }
    });
    let table = recorded(&program, &[]).run().stderr;
    let summary = summary(&program);
    let span = summary["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["kind"] == "span")
        .unwrap();
    let slowest = span["slowest"].as_array().unwrap();
    assert_eq!(
        slowest[0]["fields"],
        json!({ "id": 7, "path": "/a\x1b[2J", "status": 503 })
    );
    assert_eq!(
        (
            slowest.len(),
            &slowest[0]["duration_ns"],
            &slowest[0]["thread_name"]
        ),
        (5, &span["max_ns"], &json!("server"))
    );
    assert!(
        slowest.is_sorted_by_key(|instance| std::cmp::Reverse(instance["duration_ns"].as_u64())),
        "{span}"
    );
    assert!(
        table.contains(r#""server": id=7 path="/a\u{1b}[2J""#),
        "{table}"
    );
}

#[test]
fn a_window_cuts_ranges_at_its_edges_and_counts_from_the_first_event() {
    let program = program(|| {
        let (track, io) = (
            nvtx::deferred::Track::named("stream 7"),
            Domain::named("io"),
        );
        for (name, start, end) in [
            ("before", 0, 1000),
            ("across", 1000, 9000),
            ("inside", 3000, 4000),
            ("after", 8000, 10_000),
        ] {
            track.range(name, at(start), at(end));
        }
        nvtx::deferred::Track::named("disk").range(
            nvtx::Event::new("read").domain(io),
            at(6000),
            at(7500),
        );
    });
    recorded(&program, &["--keep-log"]).run();
    let is_near =
        |nanos: &Value, milliseconds: u64| nanos.as_u64().unwrap().abs_diff(milliseconds * MS) < MS;
    report(&program, &["--from", "2s", "--to", "7s"]);
    assert_eq!(rows(&program), ["1 across@", "1 inside@", "1 read@io"]);
    let totals = [("across", 5000), ("inside", 1000), ("read", 1000)];
    assert!(
        totals
            .iter()
            .all(|&(name, total)| is_near(&row(&program, name)["total_ns"], total)),
        "{}",
        summary(&program)
    );
    assert!(
        is_near(&row(&program, "inside")["slowest"][0]["start_ns"], 3000),
        "{}",
        summary(&program)
    );
    let streams = &summary(&program)["streams"];
    assert!(
        streams[0]["busy_share"] == 1.0 && streams[1].is_null(),
        "{streams}"
    );

    report(&program, &["--domain", "io"]);
    assert_eq!(rows(&program), ["1 read@io"]);
    report(&program, &["--exclude-domain", "io", "--from", "9.5s"]);
    assert_eq!(rows(&program), ["1 after@"]);
    let trace =
        String::from_utf8_lossy(&std::fs::read(program.path("nvtx.pftrace")).unwrap()).into_owned();
    assert_eq!(
        ["after", "across", "disk"].map(|name| trace.contains(name)),
        [true, false, false]
    );
    let late = report(&program, &["--from", "1h"]).stderr;
    assert!(
        late.contains("All the events take 10.0 s") && !late.contains("Check that"),
        "{late}"
    );
    assert_eq!(
        command(&program, &["report", "log", "--from", "2s", "--to", "1s"])
            .try_run()
            .status
            .code(),
        Some(2)
    );
}

/// Something of each kind before, across and after the time between two marks.
fn all_kinds_around_a_window() {
    use tracing_subscriber::prelude::*;
    tracing_subscriber::registry()
        .with(nvtx_tracing::layer())
        .init();
    let pause = || sleep(Duration::from_millis(30));
    let outside = || {
        nvtx::scope!("outside");
        nvtx::mark!("outside");
        drop(nvtx::range!("outside"));
        tracing::info_span!("outside").in_scope(pause);
    };
    nvtx::scope!("outer");
    let (_range, life) = (nvtx::range!("long"), tracing::info_span!("life"));
    life.in_scope(outside);
    nvtx::plain::scope("edge", pause);
    tracing::info_span!(parent: &life, "child").in_scope(pause);
    nvtx::plain::scope("edge", pause);
    life.in_scope(outside);
    nvtx::scope!("outside");
    std::process::exit(0);
}

/// Cuts the log from the middle of one `edge` to that of the other, and gives that length.
fn cut_between_edges(program: &Program) -> u64 {
    recorded(program, &["--keep-log"]).run();
    let edges = row(program, "edge")["slowest"].clone();
    let mut middles = [0, 1].map(|edge| edges[edge]["start_ns"].as_u64().unwrap() + 15 * MS);
    middles.sort_unstable();
    report(
        program,
        &[
            "--from",
            &format!("{}ns", middles[0]),
            "--to",
            &format!("{}ns", middles[1]),
            "--folded",
            "folded",
        ],
    );
    middles[1] - middles[0]
}

#[test]
fn a_window_applies_to_every_kind() {
    let program = program(|| all_kinds_around_a_window());
    let length = cut_between_edges(&program);
    assert_eq!(
        rows(&program),
        ["1 child@tracing", "1 child@tracing", "2 edge@"]
    );
    let summary = summary(&program);
    let open: Vec<_> = summary["open"]
        .as_array()
        .unwrap()
        .iter()
        .map(|open| &open["name"])
        .collect();
    assert_eq!(
        (open, &summary["duration_ns"]),
        (
            vec![&json!("outer"), &json!("life"), &json!("long")],
            &json!(length)
        )
    );
    let folded = std::fs::read_to_string(program.path("folded")).unwrap();
    let mut stacks: Vec<_> = folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    stacks.sort_unstable();
    assert_eq!(stacks, ["outer;child@tracing", "outer;edge"]);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs Perfetto's trace processor"]
fn a_windows_trace_has_just_what_its_summary_has() {
    let program = program(|| all_kinds_around_a_window());
    let length = cut_between_edges(&program);
    let slices = other_tools::query(
        &program,
        "SELECT s.name, depth FROM slice s JOIN track t ON t.id = track_id
         WHERE ifnull(t.name, '') NOT GLOB '*: state' ORDER BY s.name, depth",
    );
    assert_eq!(
        slices,
        json!([
            ["child", 0],
            ["child", 1],
            ["edge", 1],
            ["edge", 1],
            ["life", 0],
            ["long", 0],
            ["outer", 0]
        ])
    );
    assert_eq!(
        other_tools::query(&program, "SELECT end_ts - start_ts FROM trace_bounds"),
        json!([[length]])
    );
}

#[test]
fn the_tree_and_the_folded_stacks_count_each_moment_once() {
    let program = program(|| {
        for _ in 0..3 {
            nvtx::scope!("step");
            nvtx::plain::scope("load;\nbatch 2", || sleep(Duration::from_millis(2)));
            nvtx::scope!(domain: Domain::named("net"), "reduce");
            nvtx::plain::scope("wait", || sleep(Duration::from_millis(50)));
        }
    });
    let said = recorded(&program, &["--tree", "--folded", "folded"])
        .run()
        .stderr;
    let tree: Vec<_> = said
        .split("call tree\n")
        .nth(1)
        .expect(&said)
        .lines()
        .take(4)
        .map(|line| &line[32..])
        .collect();
    assert_eq!(
        tree,
        ["step", "  reduce@net", "    wait", r"  load;\nbatch 2"],
        "{said}"
    );
    let folded = std::fs::read_to_string(program.path("folded")).unwrap();
    let (stacks, weights): (Vec<_>, Vec<_>) = folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .unzip();
    assert_eq!(
        stacks,
        [
            "step",
            "step;reduce@net",
            "step;reduce@net;wait",
            r"step;load；\nbatch_2"
        ]
    );
    let sum: u64 = weights
        .iter()
        .map(|weight| weight.parse::<u64>().unwrap())
        .sum();
    assert_eq!(row(&program, "step")["total_ns"], sum);
}

#[test]
fn a_stream_has_its_busy_share_and_its_waits() {
    let program = program(|| {
        let gpu = gpu::Gpu::new(0);
        let stream = gpu.stream();
        for _ in 0..4 {
            let _range = nvtx::device_range!(&stream, "kernel");
            gpu.spin(&stream, 100 * MS);
        }
        gpu::flush();
        sleep(Duration::from_millis(400));
        nvtx::mark!("end");
    });
    let table = recorded(&program.with_cuda_double(), &[]).run().stderr;
    let summary = summary(&program);
    let number = |key: &str| summary["streams"][0][key].as_f64().expect(key);
    // The first range also holds the time that its kernel's launch took, since the stream was idle.
    assert!(
        number("count") == 4.0 && (395e6..480e6).contains(&number("busy_ns")),
        "{summary}"
    );
    let rows = summary["rows"].as_array().unwrap();
    let on_device = rows.iter().find(|row| row["kind"] == "deferred").unwrap();
    let total = on_device["total_ns"].as_f64().unwrap();
    assert!((number("busy_ns") - total).abs() < 5e6, "{summary}");
    let share = number("busy_ns") / summary["duration_ns"].as_f64().unwrap();
    assert!((number("busy_share") - share).abs() < 1e-9, "{summary}");
    // The last one waits for the three before it.
    assert!(
        number("busy_share") < 0.6 && (150e6..310e6).contains(&number("wait_max_ns")),
        "{summary}"
    );
    assert!(
        table.contains(": busy ") && table.contains("wait from launch to start: p50 "),
        "{table}"
    );
}

#[test]
fn diff_lists_the_largest_effect_first_and_fails_only_above_the_limit() {
    let program = program(|| {
        let track = nvtx::deferred::Track::named("track");
        for range in std::env::var("RANGES").unwrap().split(' ') {
            let (name, length) = range.split_once('=').unwrap();
            for _ in 0..50 {
                track.range(name, at(0), at(length.parse().unwrap()));
            }
        }
    });
    for (file, ranges) in [
        ("old", "same=9 slow=10 fast=50 gone=2"),
        ("new", "same=9 slow=13 fast=30 added=4"),
    ] {
        recorded(&program, &[]).env("RANGES", ranges).run();
        std::fs::rename(program.path("summary.json"), program.path(file)).unwrap();
    }
    let diff = |options: &[&str]| command(&program, &["diff"]).args(options).try_run();
    let table = diff(&["old", "new"]).stdout;
    let ends = |line: &str| {
        format!(
            "{} {}",
            line.split(' ').next().unwrap(),
            line.rsplit(' ').next().unwrap()
        )
    };
    assert_eq!(
        table.lines().skip(1).take(4).map(ends).collect::<Vec<_>>(),
        ["faster fast", "appeared added", "slower slow", "went gone"]
    );
    let status = |options| diff(options).status.code().unwrap();
    let cases: [&[&str]; 5] = [
        &["old", "new"],
        &["old", "new", "--fail-above", "20%"],
        &["old", "new", "--fail-above", "35%"],
        &["new", "new", "--fail-above", "0%"],
        &["old", "nvtx.pftrace", "--fail-above", "20%"],
    ];
    assert_eq!(cases.map(status), [0, 1, 0, 0, 125]);
}

#[test]
fn each_command_has_an_example_in_its_help() {
    let beside = Program::host("none");
    for name in ["run", "attach", "snapshot", "report", "diff", "library"] {
        let help = command(&beside, &[name, "--help"]).run().stdout;
        assert!(
            help.split("Example: ")
                .nth(1)
                .is_some_and(|example| example.contains(name)),
            "{help}"
        );
    }
}

#[test]
fn a_range_that_outlives_the_one_around_it_adds_no_more_time_to_that() {
    static OTHER: nvtx::Domain = nvtx::Domain::new("other");
    let program = program(|| {
        let pause = || std::thread::sleep(std::time::Duration::from_millis(5));
        let outer = nvtx::plain::push("outer");
        nvtx::scope!(domain: OTHER, "inner");
        pause();
        drop(outer);
        pause();
    });
    recorded(&program, &["--folded", "stacks"]).run();
    let stacks = std::fs::read_to_string(program.path("stacks")).unwrap();
    let time_of = |wanted: &str| {
        let lines = stacks.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = lines.filter(|(stack, _)| stack.contains(wanted));
        matching
            .map(|(_, nanos)| nanos.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    for name in ["outer", "inner"] {
        assert_eq!(row(&program, name)["total_ns"], time_of(name), "{stacks}");
    }
}
