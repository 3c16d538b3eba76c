//! No span's lock can hang the program.

use nvtx_tests::program;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tracing::{Span, info_span};
use tracing_subscriber::{prelude::*, registry};

fn init() {
    if std::env::var_os("OWN_SUBSCRIBER").is_some() {
        nvtx_tracing::init();
    } else {
        registry().with(nvtx_tracing::layer()).init();
    }
}

#[test]
fn a_tool_may_use_the_span_that_is_being_entered() {
    static SPAN: OnceLock<Span> = OnceLock::new();
    static PUSHES: AtomicU32 = AtomicU32::new(0);
    struct Recording;
    impl nvtx_tool::Tool for Recording {
        fn push(&self, _: &nvtx_tool::Event<'_>) {
            let (span, count) = (SPAN.get().unwrap(), PUSHES.fetch_add(1, Relaxed));
            span.record("pushes", count);
            assert!(Span::current().id().is_none_or(|id| Some(id) == span.id()));
        }
    }
    let program = program(|| {
        nvtx_tool::install("recording", Recording).unwrap();
        init();
        let span = SPAN.get_or_init(|| info_span!("job", pushes = 0));
        span.in_scope(|| span.in_scope(|| ()));
        assert_eq!(PUSHES.load(Relaxed), 2);
    });
    program.run();
    program.env("OWN_SUBSCRIBER", "1").run();
}

#[test]
#[cfg(unix)]
fn a_forked_child_uses_a_span_that_another_thread_was_using() {
    let program = program(|| {
        init();
        let recording = nvtx_record::Options::new().ring(8 << 20).start("trace");
        let span = info_span!("job", id = 7);
        // A call site's first use takes locks of `tracing`'s own.
        span.record("id", 0).in_scope(|| ());
        let shared = span.clone();
        std::thread::spawn(move || {
            loop {
                shared.record("id", 8).in_scope(|| ());
            }
        });
        for _ in 0..20 {
            nvtx_tests::in_fork(|| span.record("id", 9).in_scope(|| ()));
        }
        std::mem::forget(recording.unwrap());
    });
    program.run();
    program.env("OWN_SUBSCRIBER", "1").run();
}
