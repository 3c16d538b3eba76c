//! CUDA stream ranges on the driver double, which ends a program that breaks one of CUDA's rules.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod disturbance;
mod driver_errors;
mod gpu;
mod graphs;
mod in_nsight;
mod nested;
mod spans;
mod timing;

use gpu::{Gpu, MS, flush};
use nvtx_tests::{Program, double};
use nvtx_tool::{Capture, Captured, Kind, Record};

/// A program on the double in which `test` gets a GPU and a capture of every thread.
fn on_double<F: FnOnce(Gpu, Capture)>(test: F) -> Program {
    nvtx_tests::program_of::<F>(|| test(Gpu::new(0), Capture::start_everywhere().unwrap()))
        .with_cuda_double()
}

/// The device ranges with this name.
fn timed<'a>(seen: &'a Captured, name: &str) -> Vec<&'a Record> {
    seen.all(name)
        .into_iter()
        .filter(|record| record.kind == Kind::Deferred)
        .collect()
}

/// Checks a range against when the double really ran these kernels. The clocks differ by hours, and
/// by half a millisecond more each second.
#[track_caller]
fn assert_covers(range: &Record, first: usize, last: usize) {
    let (start, end) = (double::kernel(first)[0], double::kernel(last)[1]);
    let errors = [
        range.start.abs_diff(start),
        range.end.unwrap().abs_diff(end),
    ];
    assert!(
        errors.iter().all(|&error| error < tolerance()),
        "{range:?} is {errors:?} ns from {start}..{end}"
    );
}

/// How far a time may be out: what `stats` admits to, and the gap between an event and its kernel.
fn tolerance() -> u64 {
    nvtx::cuda::stats().worst_doubt.as_nanos() as u64 + 2 * MS
}
