//! Stream ranges on whichever driver the machine has. `scripts/gpu-bundle` packs this for a real GPU.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "stream/gpu.rs"]
mod gpu;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use gpu::{Gpu, MS, flush};
use nvtx::cuda::device_scope;
use nvtx_tests::program;
use nvtx_tool::{Capture, Captured, Kind};

/// Each device range's name, start and length in milliseconds.
fn timed(seen: &Captured) -> Vec<(&str, f64, f64)> {
    let ranges = seen.records.iter().filter(|record| record.kind == Kind::Deferred);
    let mut ranges: Vec<_> = ranges
        .map(|range| (&*range.name, range.start as f64 / 1e6, (range.end.unwrap() - range.start) as f64 / 1e6))
        .collect();
    ranges.sort_by(|a, b| a.partial_cmp(b).unwrap());
    ranges
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_stream_ranges_match_kernels_of_known_length() {
    program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        for stream in [gpu.stream(), gpu.context.default_stream(), gpu.context.per_thread_stream()] {
            gpu.spin(&stream, MS);
            stream.synchronize().unwrap();
            let before = nvtx_tool::now() as f64 / 1e6;
            gpu.spin(&stream, 200 * MS);
            device_scope(&stream, "kernel", || gpu.spin(&stream, 50 * MS));
            stream.synchronize().unwrap();
            nvtx::mark!("{} {}", before + 200.0, nvtx_tool::now() as f64 / 1e6);
        }
        flush();
        let seen = capture.finish();
        let windows: Vec<_> = seen.records.iter().filter_map(|mark| mark.name.split_once(' ')).collect();
        assert_eq!((timed(&seen).len(), windows.len(), nvtx::status().cuda_error), (3, 3, None));
        for ((_, start, length), (earliest, latest)) in timed(&seen).into_iter().zip(windows) {
            assert!(
                (length - 50.0).abs() < 2.0
                    && start + 2.0 > earliest.parse().unwrap()
                    && start + length - 2.0 < latest.parse().unwrap()
            );
        }
    })
    .run();
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_a_stream_capture_stays_valid_and_a_dropped_stream_is_still_timed() {
    program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let (stream, other) = (gpu.stream(), gpu.stream());
        gpu.spin(&other, 200 * MS);
        device_scope(&other, "beside", || gpu.spin(&other, 30 * MS));
        drop(other);
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        device_scope(&stream, "captured", || gpu.spin(&stream, 20 * MS));
        flush();
        let graph = stream
            .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
            .unwrap()
            .unwrap();
        gpu.spin(&stream, 200 * MS);
        device_scope(&stream, "replay", || graph.launch().unwrap());
        flush();
        let seen = capture.finish();
        let [("beside", _, beside), ("replay", _, replay)] = timed(&seen)[..] else { panic!("{:?}", timed(&seen)) };
        assert!((beside - 30.0).abs() < 2.0 && (replay - 20.0).abs() < 2.0);
    })
    .run();
}
