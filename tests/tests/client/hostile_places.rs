//! NVTX calls from the awkward corners of a program.

use nvtx::FutureExt;
use nvtx_tests::{Program, block_on, library, program};
use std::backtrace::Backtrace;
use std::time::Duration;
use tracing_subscriber::prelude::*;

fn annotate(place: &str) {
    static DOMAIN: nvtx::Domain = nvtx::Domain::new("corner");
    nvtx::scope!("literal");
    let _range = nvtx::range!(domain: DOMAIN, "{place}");
    nvtx::name_thread!("{place}");
}

struct OnDrop(&'static str);

impl Drop for OnDrop {
    fn drop(&mut self) {
        annotate(self.0);
    }
}

/// Runs it with no tool, the raw tool and the recorder, and checks that each place was heard from.
fn check(program: &Program, places: &[&str]) {
    program.run();
    let outcome = program.raw_tool("").run();
    program
        .tool(library("nvtx_record_inject"))
        .env("NVTX_RECORD_LOG", "log")
        .run();
    let report =
        nvtx_record::convert(program.path("log"), program.path("trace"), |_, _| ()).unwrap();
    for place in places {
        assert!(
            outcome.count(&format!(r##"DomainRangeStartEx(#"corner", "{place}")"##)) > 0,
            "{place}"
        );
        assert!(
            report.rows.iter().any(|row| row.name == *place),
            "{place}: {report}"
        );
    }
}

#[test]
fn thread_local_destructors_can_annotate() {
    let program = program(|| {
        thread_local!(static EARLY: OnDrop = const { OnDrop("registered first") });
        thread_local!(static LATE: OnDrop = const { OnDrop("registered last") });
        thread_local!(static ONLY: OnDrop = const { OnDrop("the very first call") });
        std::thread::spawn(|| ONLY.with(|_| ())).join().unwrap();
        std::thread::spawn(|| (EARLY.with(|_| ()), annotate("alive"), LATE.with(|_| ())))
            .join()
            .unwrap();
    });
    check(
        &program,
        &["registered first", "registered last", "the very first call"],
    );
}

#[test]
fn spans_in_thread_local_destructors_stay_balanced() {
    let outcome = program(|| {
        struct Traces;
        impl Drop for Traces {
            fn drop(&mut self) {
                tracing::info_span!("span", field = 1)
                    .in_scope(|| tracing::info!(field = 2, "event"));
            }
        }
        thread_local!(static EARLY: Traces = const { Traces });
        thread_local!(static LATE: Traces = const { Traces });
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        // The registry cannot make a span once its own thread-locals are gone, so those come first.
        std::thread::spawn(|| {
            (
                tracing::subscriber::with_default(tracing_subscriber::registry(), || {
                    tracing::info_span!("first").in_scope(|| ())
                }),
                EARLY.with(|_| ()),
                drop(Traces),
                LATE.with(|_| ()),
            )
        })
        .join()
        .unwrap();
    })
    .raw_tool("")
    .run();
    assert_eq!(outcome.count("DomainMarkEx"), 3);
    assert_eq!(
        outcome.count("DomainRangePushEx"),
        outcome.count("DomainRangePop")
    );
}

#[test]
#[cfg(unix)]
fn exit_handlers_can_annotate() {
    let program = program(|| {
        extern "C" fn handler() {
            annotate("at exit");
        }
        unsafe { libc::atexit(handler) };
        annotate("before");
    });
    check(&program, &["at exit"]);
}

#[test]
fn unwinding_closes_ranges_and_can_open_them() {
    let program = program(|| {
        let fail = || {
            let (_range, _during) = (nvtx::range!("failing"), OnDrop("unwinding"));
            nvtx::scope!("failing");
            std::panic::resume_unwind(Box::new(()));
        };
        assert!(
            std::panic::catch_unwind(fail).is_err(),
            "the panic was swallowed"
        );
    });
    check(&program, &["unwinding"]);
    let outcome = program.raw_tool("").run();
    assert_eq!(
        ["RangePushEx", "RangePop", "RangeEnd"].map(|call| outcome.count(call)),
        [2, 2, 1]
    );
}

#[test]
fn detached_threads_can_annotate_while_the_program_ends() {
    let program = program(|| {
        annotate("detached");
        for _ in 0..3 {
            std::thread::spawn(|| {
                loop {
                    annotate("detached");
                }
            });
        }
        std::thread::sleep(Duration::from_millis(30));
    });
    for _ in 0..3 {
        check(&program, &["detached"]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "Wine cannot read the names of frames")]
fn a_backtrace_from_inside_anything_reaches_the_threads_start() {
    static TRACES: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    fn trace() -> u8 {
        let backtrace = Backtrace::force_capture().to_string();
        TRACES.lock().unwrap().push(backtrace);
        0
    }
    struct Tracing;
    impl nvtx_tool::Tool for Tracing {
        fn push(&self, _: &nvtx_tool::Event<'_>) {
            trace();
        }
        fn end(&self, _: u64, _: &[nvtx_tool::Field]) {
            trace();
        }
    }
    impl std::fmt::Debug for Tracing {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{}", trace())
        }
    }
    #[nvtx::annotate]
    fn annotated() {
        trace();
    }
    #[nvtx::annotate]
    async fn polled() {
        trace();
    }
    #[inline(never)]
    fn outermost_frame() {
        let _range = nvtx::range!("{:?}", Tracing);
        nvtx::plain::scope("closure", trace);
        annotated();
        block_on(polled().nvtx_range("future"));
        tracing::info_span!("span", field = ?Tracing).in_scope(trace);
    }
    program(|| {
        nvtx_tool::install("backtraces", Tracing).unwrap();
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        outermost_frame();
        let (traces, whole) = (
            TRACES.lock().unwrap(),
            Backtrace::force_capture().to_string(),
        );
        assert_eq!(traces.len(), 12);
        // The last frames, which are `main` or its like, must be those of a trace from outside.
        let ending = |trace: &str| {
            trace
                .lines()
                .last()
                .unwrap()
                .trim_start_matches([' ', ':', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9'])
                .to_owned()
        };
        for trace in traces.iter() {
            assert!(
                trace.lines().count() > whole.lines().count() && ending(trace) == ending(&whole),
                "{trace}"
            );
            assert!(trace.contains("outermost_frame"), "{trace}");
        }
    })
    .args(["--test-threads=1"])
    .run();
}
