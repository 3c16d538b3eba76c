//! Device ranges against the double's own record of when its GPU stamped each event.
//!
//! These bounds hold however the threads are scheduled. How close the times come is tested on a
//! simulated clock, in `nvtx/src/cuda/collector/accuracy.rs`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "stream/gpu.rs"]
mod gpu;

use gpu::{Gpu, MS, flush};
use nvtx::cuda;
use nvtx_support::hash_of;
use nvtx_tests::{Program, double, program};
use nvtx_tool::{Capture, Kind, now};
use std::time::Duration;

/// The steps of the double's timer, and the rounding on the way to the tool.
const RESOLUTION: u64 = if cfg!(windows) { 1000 } else { 700 };

fn setting(name: &str) -> i64 {
    let settings = std::env::var("CUDA_DOUBLE").unwrap();
    let value = settings
        .split(' ')
        .find_map(|setting| setting.strip_prefix(name)?.strip_prefix('='));
    value.map_or(0, |value| value.parse().unwrap())
}

/// Runs steps of kernels, each in a range, and checks all that must always hold.
fn run_steps(steps: u64, kernels: u64, length_of: impl Fn(u64) -> u64, flush_each: bool) {
    let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
    let (stream, mut launches, mut flushed) = (gpu.stream(), Vec::new(), Vec::new());
    for step in 0..steps {
        for kernel in 0..kernels {
            launches.push(now());
            cuda::device_scope(&stream, "kernel", || {
                gpu.spin(&stream, length_of(step * kernels + kernel))
            });
        }
        stream.synchronize().unwrap();
        if flush_each || step == steps - 1 {
            flush();
            flushed.resize(launches.len(), now());
        }
    }
    let (seen, stats) = (capture.finish(), cuda::stats());
    let ranges: Vec<_> = seen
        .records
        .iter()
        .filter(|record| record.kind == Kind::Deferred)
        .collect();
    assert_eq!(
        (ranges.len(), stats.completed),
        (launches.len(), launches.len() as u64)
    );
    let mut errors = Vec::new();
    for (index, range) in ranges.iter().enumerate() {
        let (start, end) = (range.start, range.end.unwrap());
        assert!(
            launches[index] <= start && end <= flushed[index],
            "{range:?} was launched at {}",
            launches[index]
        );
        // A length is the GPU timer's, less as much of that timer's drift as could be proved.
        let true_length = double::stamp(2 * index + 1) - double::stamp(2 * index);
        let timer_length =
            true_length.saturating_add_signed(true_length as i64 * setting("drift") / 1_000_000);
        let lengths =
            true_length.min(timer_length) - RESOLUTION..=true_length.max(timer_length) + RESOLUTION;
        assert!(
            lengths.contains(&(end - start)),
            "range {index} took {}, not {lengths:?}",
            end - start
        );
        errors.push(start.abs_diff(double::stamp(2 * index)));
    }
    let (worst, far_out) = (
        *errors.iter().max().unwrap(),
        errors.iter().filter(|&&error| error > MS).count(),
    );
    assert!(
        worst <= stats.worst_doubt.as_nanos() as u64 + 5000,
        "{worst} ns out, with {stats:?}"
    );
    assert!(
        far_out as u64 <= stats.doubtful,
        "{far_out} are over 1 ms out, with {stats:?}"
    );
    println!("first {} ns, worst {worst} ns, {stats:?}", errors[0]);
}

/// Runs the program once with each of the settings, side by side, since it mostly sleeps.
fn under_each(settings: &[&str], program: impl Fn() -> Program) {
    let run = |settings: &str, program: Program| {
        let outcome = program.env("CUDA_DOUBLE", settings).try_run();
        println!(
            "{settings}: {}",
            outcome.stdout.trim().lines().last().unwrap_or("")
        );
        assert!(
            outcome.status.success(),
            "with {settings}: {}",
            outcome.stderr
        );
    };
    let programs: Vec<_> = settings
        .iter()
        .map(|_| program().with_cuda_double())
        .collect();
    std::thread::scope(|scope| {
        for (settings, program) in settings.iter().zip(programs) {
            scope.spawn(move || run(settings, program));
            std::thread::sleep(Duration::from_millis(150));
        }
    });
}

#[test]
fn stream_ranges_keep_their_bounds_on_shared_queues_with_latency_and_drift() {
    let settings = [
        "queues=1 drift=0",
        "queues=1 drift=500",
        "queues=1 drift=-500 latency=400 jitter=200 seed=2",
        "queues=8 drift=200 latency=400 jitter=50 seed=3",
        "queues=1 drift=-300 backlog=30000 seed=4",
        "queues=1 drift=500 backlog=5000 latency=400 jitter=400 seed=5",
    ];
    under_each(&settings, || {
        program(|| run_steps(3, 20, |_| 20 * MS, false))
    });
}

#[test]
fn stream_ranges_of_uneven_length_keep_their_bounds() {
    let settings = [
        "queues=1 drift=0 latency=400 jitter=100",
        "queues=1 drift=-500 backlog=10000 seed=6",
    ];
    under_each(&settings, || {
        let uneven = |kernel| MS / 10 + hash_of(kernel) % (8 * MS);
        program(|| run_steps(3, 100, uneven, false))
    });
}

#[test]
fn a_flush_after_each_step_keeps_every_bound_of_a_stream_range() {
    let settings = [
        "queues=1 drift=0 latency=400",
        "queues=1 drift=500 backlog=20000 seed=7",
    ];
    under_each(&settings, || {
        program(|| run_steps(3, 20, |_| 20 * MS, true))
    });
}

#[test]
#[cfg(unix)]
#[cfg_attr(
    slowed,
    ignore = "an emulator launches too slowly to keep the stream busy"
)]
fn a_stream_range_that_cannot_be_placed_is_delivered_and_counted() {
    let program = program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let stream = gpu.stream();
        gpu.spin(&stream, 300 * MS);
        cuda::device_scope(&stream, "unwatched", || gpu.spin(&stream, 20 * MS));
        // No probe gets past this, and the whole process is stopped while the range runs.
        gpu.spin(&stream, 3_600_000 * MS);
        let pause = format!(
            "kill -STOP {0}; sleep 1; kill -CONT {0}",
            std::process::id()
        );
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &pause])
                .status()
                .unwrap()
                .success(),
            "this failed: {pause}"
        );
        flush();
        let (seen, stats) = (capture.finish(), cuda::stats());
        let range = seen
            .records
            .iter()
            .find(|record| record.kind == Kind::Deferred)
            .unwrap();
        let error = Duration::from_nanos(range.start.abs_diff(double::stamp(0)));
        assert!(
            (stats.completed, stats.doubtful) == (1, 1) && stats.worst_doubt >= error,
            "{error:?} {stats:?}"
        );
        assert!(
            (range.end.unwrap() - range.start).abs_diff(20 * MS) <= RESOLUTION,
            "{range:?}"
        );
    });
    program
        .with_cuda_double()
        .env("CUDA_DOUBLE", "queues=1 drift=0")
        .run();
}
