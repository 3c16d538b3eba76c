//! Our side of the benchmarks. `benches/run` drives it.
#![allow(unsafe_code)]

mod collector;
mod harness;

use harness::{WARM_UP, bare_span, repeat, span_with_fields, work};
use nvtx::{Counter, FutureExt};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tracing_subscriber::{prelude::*, registry};

static DEPTH: Counter<i64> = Counter::new("depth");

#[derive(nvtx::Payload)]
struct Four {
    batch: u64,
    rows: u32,
    layer: u32,
    loss: f64,
}

struct EmptyLayer;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for EmptyLayer {}

#[nvtx::annotate]
#[inline(always)]
fn annotated(turn: u64) {
    work(turn);
}

/// Polls one future `count` times.
#[inline(never)]
fn poll<F: Future>(count: u64, future: F) {
    let (mut future, mut context) = (std::pin::pin!(future), Context::from_waker(Waker::noop()));
    (0..count).for_each(|_| drop(std::hint::black_box(future.as_mut()).poll(&mut context)));
}

fn endless() -> impl Future<Output = ()> {
    std::future::poll_fn(|_| (work(0), Poll::Pending).1)
}

/// One call site each, for the sizes in the symbol table.
mod sites {
    use super::work;

    #[unsafe(no_mangle)]
    #[inline(never)]
    pub fn site_empty(i: u64) -> u64 {
        work(i);
        i
    }

    #[unsafe(no_mangle)]
    #[inline(never)]
    pub fn site_literal(i: u64) -> u64 {
        let _range = nvtx::range!("kernel");
        work(i);
        i
    }

    #[unsafe(no_mangle)]
    #[inline(never)]
    pub fn site_format(i: u64) -> u64 {
        let _range = nvtx::range!("batch {i}");
        work(i);
        i
    }
}

/// Times each push and each pop, and prints the slowest and the hundredth slowest in microseconds.
/// After each it spins for `pace`.
fn print_slowest(events: u64, pace: Duration) {
    let mut slow = Vec::with_capacity(1 << 20);
    let mut before = Instant::now();
    let mut lap = || {
        let now = Instant::now();
        slow.extend(
            Some(now - std::mem::replace(&mut before, now)).filter(|took| took.as_nanos() > 1000),
        );
        while before - now < pace {
            before = Instant::now();
        }
    };
    for _ in 0..events / 2 {
        {
            nvtx::scope!("kernel");
            lap();
        }
        lap();
    }
    slow.sort_unstable_by(|a, b| b.cmp(a));
    let micros = |rank: usize| slow.get(rank).map_or(0, Duration::as_micros);
    println!("slowest of {events}: {} {}", micros(0), micros(99));
}

/// Starts threads that wake a thousand times a second in all, and says when they run.
fn start_sleepers(threads: u64) {
    for _ in 0..threads {
        let thread = std::thread::Builder::new().stack_size(128 << 10);
        let sleep = move || loop {
            nvtx::scope!("sleep");
            std::thread::sleep(Duration::from_millis(threads));
        };
        thread.spawn(sleep).expect("a thread");
    }
    println!("ready");
}

fn set_up(case: &str) {
    match case.rsplit_once("span") {
        Some(("empty-layer-", _)) => registry().with(EmptyLayer).init(),
        Some(("own-", _)) => nvtx_tracing::init(),
        Some(_) => registry().with(nvtx_tracing::layer()).init(),
        None => {}
    }
    if let Some(threads) = case.strip_prefix("sleepers-") {
        start_sleepers(threads.parse().expect("a number"));
        loop {
            work(0);
        }
    }
    match std::env::var("CASES_STATE").as_deref() {
        Ok("off") => nvtx::set_enabled(false),
        Ok("recorded") => {
            let recording = nvtx_record::start("trace").expect("no other tool");
            run(case, 100);
            recording.finish().expect("a trace");
        }
        _ => {}
    }
}

macro_rules! around {
    ($count:expr, |$i:ident| $guard:expr) => {
        repeat($count, |$i| {
            let _guard = $guard;
            work($i);
        })
    };
}

fn run(case: &str, count: u64) {
    match case {
        "empty" => repeat(count, work),
        "empty-poll" => poll(count, endless()),
        "range-literal" => around!(count, |i| nvtx::range!("kernel")),
        "range-format" => around!(count, |i| nvtx::range!("batch {i}")),
        "range-fields" => {
            around!(count, |i| nvtx::range!(
                payload: &Four { batch: i, rows: 512, layer: 3, loss: 0.5 }, "batch"
            ))
        }
        "scope-literal" => repeat(count, |i| {
            nvtx::scope!("kernel");
            work(i);
        }),
        "scope-format" => repeat(count, |i| {
            nvtx::scope!("batch {i}");
            work(i);
        }),
        "scope-number" => repeat(count, |i| {
            nvtx::scope!(payload: i, "kernel");
            work(i);
        }),
        "scope-text-names" => {
            let names: [_; 1000] = std::array::from_fn(|number| format!("layer {number} forward"));
            around!(count, |i| nvtx::plain::push(&names[i as usize % 1000]));
        }
        "slowest" => print_slowest(count, Duration::ZERO),
        "slowest-paced" => print_slowest(count, Duration::from_micros(2)),
        "unguarded" => repeat(count, |i| {
            _ = (nvtx::range_push!("kernel"), work(i), nvtx::range_pop!())
        }),
        "annotate" => repeat(count, annotated),
        "poll" => poll(count, endless().nvtx_polls("task")),
        "counter" => around!(count, |i| DEPTH.sample(i as i64)),
        "collector" | "collector-nested" if count <= WARM_UP => {}
        "collector" => collector::print_share(count, collector::launch_kernels),
        "collector-nested" => collector::print_share(count, collector::enter_nested_spans),
        "sites" => {
            _ = std::hint::black_box([sites::site_empty, sites::site_literal, sites::site_format])
        }
        _ if case.ends_with("span") => repeat(count, bare_span),
        _ if case.ends_with("span-fields") => repeat(count, span_with_fields),
        _ => panic!("there is no case {case}"),
    }
}

fn main() {
    harness::main(set_up, run);
}
