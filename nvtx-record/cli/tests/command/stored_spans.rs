//! Spans that are made once and entered on every pass, and `--filter`.

use crate::*;
use nvtx_tests::program;
use tracing::{Span, debug_span, info_span, trace_span};

/// Makes its spans as candle does: the outermost last, and one that no pass needs.
struct Model {
    layers: Vec<(Span, Span)>,
    _pooler: Span,
    whole: Span,
}

impl Model {
    fn load() -> Self {
        let _loading = info_span!("load").entered();
        Self {
            layers: (0..40)
                .map(|_| (trace_span!("linear"), trace_span!("layer")))
                .collect(),
            _pooler: trace_span!("pooler"),
            whole: trace_span!("model"),
        }
    }

    fn forward(&self) {
        let _whole = self.whole.enter();
        for (linear, layer) in &self.layers {
            layer.in_scope(|| linear.in_scope(|| ()));
        }
    }
}

fn names_of(rows: &Value, kind: &str) -> Vec<String> {
    let rows = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["kind"] == kind);
    let mut names: Vec<_> = rows
        .map(|row| row["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

fn has_lane(program: &Program, title: &str) -> bool {
    let trace = std::fs::read(program.path("nvtx.pftrace")).unwrap();
    String::from_utf8_lossy(&trace).contains(&format!("{title} #01"))
}

#[test]
fn a_stored_span_is_shown_by_its_entries_and_a_hung_request_stays_open() {
    let program = program(|| {
        nvtx_tracing::init();
        let model = Model::load();
        for pass in 0..4 {
            let request = info_span!("request");
            request.in_scope(|| ());
            let batch = if std::env::var_os("BARE").is_some() {
                Span::none()
            } else {
                debug_span!("batch")
            };
            batch.in_scope(|| request.in_scope(|| model.forward()));
            if pass == 3 {
                std::mem::forget(request);
            }
        }
        if std::env::var_os("LEAK").is_some() {
            std::mem::forget(model);
        }
    });
    for variable in ["DROP", "LEAK", "BARE"] {
        recorded(&program.env(variable, "1"), &[]).run();
        let summary = summary(&program);
        let mut spans = names_of(&summary["rows"], "span");
        spans.retain(|name| name != "batch");
        assert_eq!(spans, ["request"], "{variable}");
        assert_eq!(
            names_of(&summary["open"], "span"),
            ["request"],
            "{variable}"
        );
        assert_eq!(row(&program, "layer")["count"], 160);
        let lanes = ["request", "layer", "model", "load"].map(|title| has_lane(&program, title));
        assert_eq!(lanes, [true, false, false, false], "{variable}");
    }
}

#[test]
fn requests_that_are_all_waiting_are_not_taken_for_stored_spans() {
    let program = program(|| {
        nvtx_tracing::init();
        let requests: Vec<_> = (0..3).map(|_| info_span!("request")).collect();
        for request in requests.iter().chain(&requests) {
            request.in_scope(|| ());
        }
        std::process::abort();
    });
    recorded(&program, &[]).try_run();
    assert_eq!(names_of(&summary(&program)["open"], "span"), ["request"; 3]);
}

#[test]
fn a_bad_filter_is_refused_before_the_program_starts() {
    let program = program(|| std::fs::write("started", "").unwrap());
    for refused in [
        recorded(&program, &["--filter", "info,model=loud"]),
        recorded(&program.env("NVTX_FILTER", "model[span]"), &[]),
    ] {
        let outcome = refused.try_run();
        assert_eq!(outcome.status.code(), Some(2));
        assert!(outcome.stderr.contains("such as 'info,"), "{outcome:?}");
        assert!(!program.path("started").exists());
    }
}

#[cfg(target_os = "linux")]
mod attach {
    use super::*;
    use crate::running::{Running, repeat};

    fn serve() {
        let when = std::env::var("ALLOW").unwrap();
        nvtx_tracing::init();
        if when == "early" {
            nvtx_tracing::allow_attach();
        }
        let model = Model::load();
        if when == "late" {
            std::thread::sleep(std::time::Duration::from_millis(200));
            nvtx_tracing::allow_attach();
        }
        if when == "soon" {
            let cpu_time = || nvtx_support::os::thread_cpu_time().unwrap();
            let began = cpu_time();
            while (cpu_time() - began).as_millis() < 3 {}
            nvtx_tracing::allow_attach();
        }
        repeat(|| {
            nvtx::scope!("turn");
            info_span!("batch").in_scope(|| model.forward());
        });
    }

    #[test]
    fn sees_them_after_allow_attach_and_takes_a_filter() {
        let program = program(|| serve()).env("ALLOW", "early");
        let running = Running::start(&program);
        running
            .command("attach", &["--duration", "300ms", "--filter", "info"])
            .run();
        assert_eq!(
            names_of(&summary(&program)["rows"], "scope"),
            ["batch", "turn"]
        );
        running.assert_records("layer");
        assert_eq!(summary(&program)["notes"], serde_json::json!([]));
    }

    #[test]
    fn a_filter_holds_from_the_first_moment_of_each_recording() {
        let program = program(|| {
            nvtx_tracing::init();
            nvtx_tracing::allow_attach();
            let layer = trace_span!("layer");
            repeat(|| {
                nvtx::scope!("turn");
                // It is busy most of the time, so that it meets the beginning of a recording.
                let began = std::time::Instant::now();
                while began.elapsed().as_millis() < 10 {
                    layer.in_scope(|| ());
                }
            });
        });
        let running = Running::start(&program);
        for _ in 0..3 {
            let filtered = ["--duration", "300ms", "--filter", "info"];
            running.command("attach", &filtered).run();
            assert_eq!(names_of(&summary(&program)["rows"], "scope"), ["turn"]);
            running.assert_records("layer");
        }
    }

    #[test]
    fn says_when_they_may_be_missing() {
        let program = program(|| serve());
        for when in ["soon", "late", "never"] {
            let outcome = Running::start(&program.env("ALLOW", when)).assert_records("batch");
            let notes = summary(&program)["notes"].to_string();
            assert!(
                notes.contains("allow_attach() before"),
                "{when}: {outcome:?}"
            );
        }
    }
}
