//! What the summary says of `tracing` spans.

use crate::*;
use nvtx_record::Row;
use std::thread::sleep;
use tracing::info_span;
use tracing_subscriber::prelude::*;

const MS: u64 = 1_000_000;

fn row<'a>(report: &'a Report, kind: Kind, name: &str) -> &'a Row {
    report
        .rows
        .iter()
        .find(|row| row.kind == kind && row.name == name)
        .unwrap_or_else(|| panic!("{report}"))
}

fn recorded(subscriber: impl tracing::Subscriber + Send + Sync, work: impl FnOnce()) -> Report {
    let recording = nvtx_record::start("trace").unwrap();
    tracing::subscriber::with_default(subscriber, work);
    recording.finish().unwrap()
}

/// Is entered for 20 ms on each of two threads, and waits for 30 ms.
fn request() {
    let (span, dispatch) = (
        info_span!("request", id = 1),
        tracing::dispatcher::get_default(Clone::clone),
    );
    let poll = || span.in_scope(|| span.in_scope(|| sleep(Duration::from_millis(20))));
    poll();
    sleep(Duration::from_millis(30));
    std::thread::scope(|scope| {
        _ = scope.spawn(|| tracing::dispatcher::with_default(&dispatch, poll))
    });
    info_span!("plain").in_scope(|| sleep(Duration::from_millis(100)));
}

#[test]
#[cfg_attr(
    slowed,
    ignore = "an emulator is so slow that a span outlasts its only poll"
)]
fn a_span_is_counted_once_with_its_life_and_its_busy_time() {
    program(|| {
        let layer = |spans| {
            tracing_subscriber::registry().with(nvtx_tracing::builder().spans(spans).build())
        };
        let reports = [
            recorded(layer(nvtx_tracing::Spans::Entries), request),
            recorded(layer(nvtx_tracing::Spans::Both), request),
            recorded(layer(nvtx_tracing::Spans::Lifetime), request),
            recorded(nvtx_tracing::builder().subscriber(), request),
        ];
        for report in &reports {
            let span = row(report, Kind::Span, "request");
            let (life, busy) = (span.times.unwrap().total, span.busy.unwrap());
            assert!(
                span.count == 1 && busy >= 39 * MS && life >= busy + 129 * MS,
                "{report}"
            );
            assert!(
                report.to_json().contains(&format!("\"busy_ns\": {busy}"))
                    && report.notes.is_empty(),
                "{}",
                report.to_json()
            );
        }
        assert_eq!(row(&reports[0], Kind::Scope, "request").count, 4);
        assert_eq!(
            row(&reports[1], Kind::Range, "request").times,
            row(&reports[1], Kind::Span, "request").times
        );
        let table = reports[0].to_string();
        let lines_with = |text| table.matches(text).count();
        assert_eq!(lines_with("request@tracing (polls)"), 1, "{table}");
        assert_eq!(lines_with("plain@"), 1, "{table}");
    })
    .run();
}

#[test]
#[cfg_attr(slowed, ignore = "on an emulator a span is older than its poll")]
fn spans_and_ranges_that_are_still_open_do_not_look_nested() {
    program(|| {
        let report = recorded(nvtx_tracing::builder().subscriber(), || {
            std::mem::forget((nvtx::range!("a"), nvtx::range!("b"), info_span!("waiting")));
            std::mem::forget((info_span!("outer").entered(), nvtx::plain::push("inner")));
        });
        assert!(
            report
                .to_string()
                .ends_with(": outer@tracing > inner; also a, b, waiting@tracing"),
            "{report}"
        );
    })
    .run();
}

#[test]
fn more_spans_than_the_layer_has_places_for_are_all_counted() {
    program(|| {
        let report = recorded(
            tracing_subscriber::registry().with(nvtx_tracing::layer()),
            || {
                let spans: Vec<_> = (0..20_000)
                    .map(|number| info_span!("open", number))
                    .collect();
                for span in &spans {
                    span.in_scope(|| ());
                }
            },
        );
        assert_eq!(
            (row(&report, Kind::Span, "open").count, report.open.len()),
            (20_000, 0)
        );
    })
    .run();
}

#[test]
#[cfg(target_os = "linux")]
fn spans_that_have_closed_leave_memory_flat_in_the_converter() {
    program(|| {
        let peak_after = |count| {
            let report = recorded(nvtx_tracing::builder().subscriber(), || {
                let _root = info_span!("root").entered();
                for _ in 0..count {
                    info_span!("child").in_scope(|| ());
                }
            });
            assert_eq!(row(&report, Kind::Span, "child").count, count);
            nvtx_tests::peak_memory()
        };
        let few = peak_after(30_000);
        let many = peak_after(300_000);
        assert!(many < few + 8000, "the peak rose from {few} to {many}");
    })
    .run();
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(slowed, ignore = "an emulator or a sanitizer takes memory of its own")]
fn half_a_million_open_ranges_take_the_converter_under_200_megabytes() {
    let program = program(|| {
        let recording = nvtx_record::start("trace").unwrap();
        for _ in 0..500_000 {
            match &*std::env::var("KIND").unwrap() {
                "push" => std::mem::forget(nvtx::plain::push("leaked")),
                _ => std::mem::forget(nvtx::range!("leaked")),
            }
        }
        let report = recording.finish().unwrap();
        report.write_json(std::io::sink()).unwrap();
        assert!(report.to_string().contains("leaked") && report.open.len() == 500_000);
        assert!(
            nvtx_tests::peak_memory() < 195_000,
            "{} KB",
            nvtx_tests::peak_memory()
        );
    });
    for kind in ["push", "start"] {
        program.env("KIND", kind).run();
    }
}
