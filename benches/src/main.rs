//! Our side of the benchmarks. `benches/run` drives it.
#![allow(unsafe_code)]

mod collector;
mod harness;
mod workload;

use cudarc::driver::{CudaContext, CudaStream};
use harness::{bare_span, much_work, repeat, span_with_fields, work};
use nvtx::{Color, Counter, Domain, FutureExt, RegisteredString};
use nvtx_support::hash_of;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tracing_subscriber::{filter::LevelFilter, prelude::*, registry};

static IO: Domain = Domain::new("io");
static DEPTH: Counter<i64> = Counter::new("depth");
static LOCK: nvtx::sync::SyncObject = nvtx::sync::SyncObject::new("lock");
static STREAM: OnceLock<Arc<CudaStream>> = OnceLock::new();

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

    #[unsafe(no_mangle)]
    #[inline(never)]
    pub fn site_keys(i: u64) -> u64 {
        let _range = nvtx::range!(domain: super::IO, color: nvtx::Color::TEAL, payload: i, "read");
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

fn set_up(case: &str) {
    match case.rsplit_once("span") {
        Some(("empty-layer-", _)) => registry().with(EmptyLayer).init(),
        Some(("filtered-", _)) => registry()
            .with(nvtx_tracing::builder().filter(LevelFilter::INFO).build())
            .init(),
        Some(("own-", _)) => nvtx_tracing::init(),
        Some(("disabled-", _)) => registry().with(LevelFilter::WARN).init(),
        Some(_) => registry().with(nvtx_tracing::layer()).init(),
        None if case == "device" || case.starts_with("collector") => drop(
            STREAM.set(
                CudaContext::new(0)
                    .and_then(|context| context.new_stream())
                    .expect("a driver"),
            ),
        ),
        None => {}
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
    let now = Instant::now();
    match case {
        "empty" => repeat(count, work),
        "empty-long" => repeat(count, much_work),
        "empty-poll" => poll(count, endless()),
        "range-literal" => around!(count, |i| nvtx::range!("kernel")),
        // Where the guard outlives its function, the optimiser cannot know whether it opened.
        "range-tested" => around!(count, |i| std::hint::black_box(nvtx::range!("kernel"))),
        "empty-tested" => around!(count, |i| std::hint::black_box((0_usize, 0_u64))),
        "range-format" => around!(count, |i| nvtx::range!("batch {i}")),
        "range-keys" => around!(
            count,
            |i| nvtx::range!(domain: IO, color: Color::TEAL, payload: i, "read")
        ),
        "range-fields" => {
            around!(count, |i| nvtx::range!(
                payload: &Four { batch: i, rows: 512, layer: 3, loss: 0.5 }, "batch"
            ))
        }
        "range-long" => repeat(count, |i| {
            let _range = nvtx::range!("kernel");
            much_work(i);
        }),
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
        "spread" => repeat(count, |i| {
            let length = Duration::from_nanos((hash_of(i) % 1000 + 1) << (i / 4000 % 31));
            nvtx::deferred::range(
                format_args!("name {}", i % 4000),
                now + Duration::from_secs(2000 * i),
                now + Duration::from_secs(2000 * i) + length,
            );
        }),
        "scope-registered-names" => {
            let name = |number| RegisteredString::named(&format!("layer {number} forward"));
            let names: [_; 1000] = std::array::from_fn(name);
            around!(count, |i| nvtx::plain::push(names[i as usize % 1000]));
        }
        "slowest" => print_slowest(count, Duration::ZERO),
        "slowest-paced" => print_slowest(count, Duration::from_micros(2)),
        "function" => around!(count, |i| nvtx::plain::range("kernel")),
        "unguarded" => repeat(count, |i| {
            _ = (nvtx::range_push!("kernel"), work(i), nvtx::range_pop!())
        }),
        "annotate" => repeat(count, annotated),
        "poll" => poll(count, endless().nvtx_polls("task")),
        "counter" => around!(count, |i| DEPTH.sample(i as i64)),
        "deferred" => around!(count, |i| nvtx::deferred::range("kernel", now, now)),
        "lock" => around!(count, |i| LOCK.acquire_start().success()),
        "device" => {
            let stream = STREAM.get().expect("set up");
            around!(count, |i| nvtx::device_range!(stream, "kernel"));
        }
        "domains" => repeat(count, |i| {
            nvtx::scope!(domain: Domain::named(&i.to_string()), "kernel");
        }),
        "collector" | "collector-uneven" if count > 100 => {
            collector::print_share(STREAM.get().expect("set up"), case, count)
        }
        "collector" | "collector-uneven" => {}
        "plain-workload" => workload::count_words::<false>(count),
        "workload" => workload::count_words::<true>(count),
        "sites" => {
            _ = std::hint::black_box([
                sites::site_empty,
                sites::site_literal,
                sites::site_format,
                sites::site_keys,
            ])
        }
        _ if case.ends_with("span-inside") => {
            tracing::info_span!("outer").in_scope(|| repeat(count, bare_span))
        }
        _ if case.ends_with("span") => repeat(count, bare_span),
        _ if case.ends_with("span-fields") => repeat(count, span_with_fields),
        _ => panic!("there is no case {case}"),
    }
    // Each warm-up leaves the pool full and nothing pending.
    if STREAM.get().is_some() && count <= 100 {
        nvtx::cuda::flush(Duration::from_secs(5)).expect("the driver works");
    }
}

fn main() {
    harness::main(set_up, run);
}
