//! The profilers that Rust programs can link in. A case is the profiler, then the kind of range.
#![allow(dead_code)]

#[path = "../../../src/harness.rs"]
mod harness;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::local::LocalSpan;
use harness::{bare_span, repeat, span_with_fields, work};
use tracing_subscriber::{prelude::*, registry};

/// puffin and fastrace hand their ranges over in frames and traces. Each has this many.
const BATCH: u64 = 1000;

struct Discard;

impl Reporter for Discard {
    fn report(&mut self, _: Vec<SpanRecord>) {}
}

fn set_up(case: &str) {
    match case.split('-').next() {
        Some("tracy") if case.contains("span") => {
            registry().with(tracing_tracy::TracyLayer::default()).init()
        }
        Some("chrome") => {
            let (layer, guard) = tracing_chrome::ChromeLayerBuilder::new()
                .file("chrome.json")
                .include_args(true)
                .build();
            std::mem::forget(guard);
            registry().with(layer).init();
        }
        Some("tracy") => std::mem::forget(tracy_client::Client::start()),
        Some("puffin") => puffin::set_scopes_on(true),
        _ => fastrace::set_reporter(Discard, Config::default()),
    }
}

fn in_frames(count: u64, turn: impl Fn(u64) + Copy) {
    for _ in 0..count.div_ceil(BATCH) {
        {
            puffin::profile_scope!("frame");
            repeat(BATCH, turn);
        }
        puffin::GlobalProfiler::lock().new_frame();
    }
}

fn in_traces(count: u64, turn: impl Fn(u64) + Copy) {
    for _ in 0..count.div_ceil(BATCH) {
        let root = fastrace::Span::root("root", SpanContext::random());
        let _parent = root.set_local_parent();
        repeat(BATCH, turn);
    }
}

fn run(case: &str, count: u64) {
    match case {
        "tracy-scope-literal" => repeat(count, |i| {
            let _zone = tracy_client::span!("kernel");
            work(i);
        }),
        "tracy-scope-number" => repeat(count, |i| {
            let zone = tracy_client::span!("kernel");
            zone.emit_value(i);
            work(i);
        }),
        "tracy-scope-format" => repeat(count, |i| {
            let client = tracy_client::Client::running().expect("it was started");
            let _zone = client.span_alloc(Some(&format!("batch {i}")), "run", file!(), line!(), 0);
            work(i);
        }),
        "puffin-scope-literal" => in_frames(count, |i| {
            puffin::profile_scope!("kernel");
            work(i);
        }),
        "puffin-scope-format" => in_frames(count, |i| {
            puffin::profile_scope!("batch", i.to_string());
            work(i);
        }),
        "fastrace-scope-literal" => in_traces(count, |i| {
            let _span = LocalSpan::enter_with_local_parent("kernel");
            work(i);
        }),
        "fastrace-scope-format" => in_traces(count, |i| {
            let _span = LocalSpan::enter_with_local_parent(format!("batch {i}"));
            work(i);
        }),
        _ if case.ends_with("span") => repeat(count, bare_span),
        _ if case.ends_with("span-fields") => repeat(count, span_with_fields),
        _ => panic!("there is no case {case}"),
    }
}

fn main() {
    harness::main(set_up, run);
    // Tracy would wait here for a viewer to take its queue.
    std::process::exit(0);
}
