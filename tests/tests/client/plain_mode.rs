//! `NVTX_PLAIN=1`, under a tool that fills every slot.

use nvtx::{Domain, FutureExt};
use nvtx_tests::{block_on, program};
use tracing_subscriber::prelude::*;

static IO: Domain = Domain::new("io");

#[nvtx::annotate("annotated")]
fn annotated() {}

#[test]
fn every_front_end_uses_only_the_plain_functions() {
    let outcome = program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        for turn in 0..2 {
            nvtx::scope!("literal");
            drop(nvtx::range!(domain: IO, color: 1, payload: 2, "turn {turn}"));
            nvtx::mark!(domain: IO, "mark");
            _ = (nvtx::range_push!("old"), nvtx::range_pop!());
            annotated();
            block_on(async {}.nvtx_polls(nvtx::Event::new("poll").domain(&IO)));
            tracing::info_span!("span").in_scope(|| ());
            nvtx::deferred::mark("deferred", std::time::Instant::now());
        }
    })
    .raw_tool("answer=5")
    .env("NVTX_PLAIN", "1")
    .run();
    let is_event =
        |call: &&str| call.contains("Range") || call.contains("Mark") || call.contains("Submit");
    let calls: Vec<_> = outcome.calls().into_iter().filter(is_event).collect();
    let pair = |name| format!(r#"RangePushA("{name}") RangePop()"#);
    let (old, annotated, poll, span) = (pair("old"), pair("annotated"), pair("poll"), pair("span"));
    let expected = [0, 1].map(|turn| {
        let first = format!(
            r#"RangePushA("literal") RangeStartA("turn {turn}") RangeEnd(0x5) MarkA("mark")"#
        );
        format!(r#"{first} {old} {annotated} {poll} {span} MarkA("deferred") RangePop()"#)
    });
    assert_eq!(calls.join(" "), expected.join(" "));
}

#[test]
fn a_raw_call_still_reaches_the_function_that_it_names() {
    let outcome = program(|| unsafe {
        nvtx::sys::nvtxRangePushEx(std::ptr::null());
        nvtx::sys::nvtxEventSubmit(std::ptr::null_mut(), std::ptr::null(), 0);
    })
    .raw_tool("addresses")
    .env("NVTX_PLAIN", "1")
    .run();
    assert_eq!(
        (outcome.count("RangePushEx("), outcome.count("EventSubmit(")),
        (1, 1),
        "{:?}",
        outcome.log
    );
}
