//! A program recording itself, and the limits of the log.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod brief_records;
mod damaged_logs;
mod formats;
#[cfg(target_os = "linux")]
mod hostile_places;
mod limits;
mod nesting;
mod repeated_recordings;
mod ring;
mod spans;
mod stress;
mod truth;

use nvtx_record::{Error, Kind, Report};
use nvtx_tests::{Program, example, library, program};
use std::time::{Duration, Instant};

fn by_hand(program: &Program) -> Program {
    let _ = std::fs::remove_dir_all(program.path("log"));
    program
        .tool(library("nvtx_record_inject"))
        .env("NVTX_RECORD_LOG", "log")
}

fn convert(program: &Program) -> Result<Report, Error> {
    nvtx_record::convert(program.path("log"), program.path("trace"), |_, _| ())
}

fn log_file(program: &Program) -> std::path::PathBuf {
    let entries = program.path("log").read_dir().unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 1, "{files:?}");
    files[0].clone()
}

/// The count of the row with this name, or 0.
fn count(report: &Report, name: &str) -> u64 {
    report
        .rows
        .iter()
        .filter(|row| row.name == name)
        .map(|row| row.count)
        .sum()
}

/// Whether a trace has this text anywhere.
fn has_text(trace: &str, text: &str) -> bool {
    std::fs::read(trace)
        .unwrap()
        .windows(text.len())
        .any(|part| part == text.as_bytes())
}

/// A different word for each number, in which no number can be seen.
fn word(number: usize) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| char::from(digit - b'0' + b'k'))
        .collect()
}

fn marks(count: u32) {
    for _ in 0..count {
        nvtx::mark!("mark");
    }
}

#[test]
fn the_example_records_itself_unless_a_tool_is_attached() {
    let pipeline = Program::new(example("pipeline"));
    assert_eq!(
        (
            pipeline
                .raw_tool("")
                .run()
                .count(r##"RangePushEx(#"kernel""##),
            pipeline.path("pipeline.pftrace").exists()
        ),
        (48, false)
    );
    let summary = pipeline.run().stdout;
    assert!(
        summary
            .lines()
            .any(|line| line.starts_with("scope           48") && line.ends_with(" kernel")),
        "{summary}"
    );
    assert!(
        pipeline.path("pipeline.pftrace").exists()
            && pipeline
                .path(".")
                .read_dir()
                .unwrap()
                .all(|entry| entry.unwrap().path().is_file()),
        "the trace is missing, or the log is left"
    );
}

#[test]
fn the_summary_has_exact_statistics_and_self_time() {
    program(|| {
        assert!(
            matches!(nvtx_record::start("missing/trace"), Err(Error::Io { .. })),
            "a missing folder gave no I/O error"
        );
        let (recording, start) = (nvtx_record::start("trace").unwrap(), Instant::now());
        for (name, count) in [("few", 100), ("many", 10_000)] {
            for length in 1..=count {
                nvtx::deferred::range(name, start, start + Duration::from_millis(length));
            }
        }
        let before = nvtx_tool::now();
        nvtx::plain::scope("outer", || {
            (0..2).for_each(|_| {
                nvtx::plain::scope("inner", || std::thread::sleep(Duration::from_millis(20)))
            })
        });
        let elapsed = nvtx_tool::now() - before;
        let report = recording.finish().unwrap();
        nvtx::mark!("too late");
        let times = |name: &str| {
            report
                .rows
                .iter()
                .find(|row| row.name == name)
                .unwrap()
                .times
                .unwrap()
        };
        let (few, many, outer, inner) =
            (times("few"), times("many"), times("outer"), times("inner"));
        assert_eq!(
            [few.total, few.mean, few.p50, few.p99, few.max]
                .map(|nanos| (nanos + 50_000) / 100_000),
            [50_500, 505, 500, 990, 1000]
        );
        assert!(
            many.p50.abs_diff(5_000_000_000) < 50_000_000
                && many.p99.abs_diff(9_900_000_000) < 99_000_000,
            "{many:?}"
        );
        assert!(
            outer.self_time + inner.total == outer.total
                && inner.self_time == inner.total
                && (39_900_000..elapsed + 100_000).contains(&outer.total),
            "{outer:?} around {inner:?}, in {elapsed} ns"
        );
    })
    .run();
}

#[test]
fn ranges_that_cross_threads_and_names_past_the_bound_are_all_counted() {
    let program = program(|| {
        let (sender, ranges) = std::sync::mpsc::channel::<nvtx::RangeGuard>();
        // This thread's chunk comes first in the file, so its ends are read before their starts.
        nvtx::mark!("first");
        std::thread::spawn(move || {
            (0..12_000).for_each(|number| {
                sender
                    .send(nvtx::range!(
                        "a long name {} that differs in the middle",
                        word(number)
                    ))
                    .unwrap()
            })
        });
        ranges.into_iter().for_each(drop);
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert_eq!((report.rows.len(), report.open.len()), (10_002, 0));
    assert_eq!(
        report
            .rows
            .iter()
            .filter(|row| row.kind == Kind::Range)
            .map(|row| row.count)
            .sum::<u64>(),
        12_000
    );
}

#[test]
fn a_threads_whole_rust_name_is_shown_without_being_given() {
    const NAME: &str = "a worker whose name is longer than the kernel keeps";
    let program = program(|| {
        let work = || std::mem::forget(nvtx::range!("open"));
        std::thread::Builder::new()
            .name(NAME.into())
            .spawn(work)
            .unwrap()
            .join()
            .unwrap();
    });
    by_hand(&program).run();
    assert_eq!(convert(&program).unwrap().open[0].thread_name, NAME);
}

/// With a search through the domains this takes minutes. The benchmark has the figures.
#[test]
fn very_many_domains_on_one_thread_are_converted() {
    const DOMAINS: usize = 150_000;
    let program = program(|| {
        let push = |number: usize| {
            nvtx::plain::push(
                nvtx::Event::new("s").domain(nvtx::Domain::named(&number.to_string())),
            )
        };
        // They close in the order of their opening.
        drop((0..DOMAINS).map(push).collect::<Vec<_>>());
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    let total = report.rows.iter().map(|row| row.count).sum::<u64>();
    assert_eq!(
        (total, report.open.len(), report.notes),
        (DOMAINS as u64, 0, vec![])
    );
}
