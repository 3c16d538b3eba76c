//! Graph capture and replay.

use crate::*;
use cudarc::driver::sys::{
    self, CUgraphInstantiate_flags, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL as GLOBAL,
};
use cudarc::driver::{CudaGraph, CudaStream};
use nvtx::cuda::{self, SetName};
use std::sync::Arc;

fn end_capture(stream: &Arc<CudaStream>) -> CudaGraph {
    stream
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap()
}

#[test]
fn a_stream_in_capture_gets_launch_ranges_and_each_replay_is_timed() {
    on_double(|gpu, capture| {
        let stream = gpu.stream();
        let begun_before = cuda::device_range(&stream, "begun before");
        stream.begin_capture(GLOBAL).unwrap();
        drop(begun_before);
        stream.set_nvtx_name("named in capture");
        cuda::device_scope(&stream, "inside", || gpu.spin(&stream, 10 * MS));
        let ended_after = cuda::device_range(&stream, "ended after");
        let graph = end_capture(&stream);
        drop(ended_after);

        gpu.spin(&stream, 300 * MS);
        for _ in 0..2 {
            cuda::device_scope(&stream, "replay", || graph.launch().unwrap());
        }
        flush();
        let (stats, seen) = (cuda::stats(), capture.finish());
        assert_eq!(
            (
                stats.captured,
                stats.completed,
                stats.pending,
                nvtx::status().cuda_error
            ),
            (3, 2, 0, None)
        );
        assert_eq!(
            ["begun before", "inside", "ended after"].map(|name| seen.one(name).kind),
            [Kind::Scope; 3]
        );
        for (replay, kernel) in timed(&seen, "replay").into_iter().zip(1..) {
            assert_covers(replay, kernel, kernel);
        }
    })
    .run();
}

#[test]
fn collecting_from_one_stream_does_not_break_the_capture_of_another() {
    on_double(|gpu, _| {
        let (busy, capturing) = (gpu.stream(), gpu.stream());
        capturing.begin_capture(GLOBAL).unwrap();
        cuda::device_scope(&busy, "busy", || gpu.spin(&busy, 20 * MS));
        flush();
        end_capture(&capturing);
        assert_eq!(cuda::stats().completed, 1);
    })
    .run();
}

#[test]
fn the_legacy_stream_is_left_alone_while_a_blocking_stream_is_captured() {
    on_double(|gpu, _| {
        gpu.context
            .per_thread_stream()
            .begin_capture(GLOBAL)
            .unwrap();
        drop(cuda::device_range(&gpu.context.default_stream(), "legacy"));
        assert_eq!(
            (cuda::stats().captured, nvtx::status().cuda_error),
            (1, None)
        );
    })
    .run();
}

#[test]
fn the_stream_double_does_notice_a_broken_rule() {
    let outcome = on_double(|gpu, _| {
        let stream = gpu.stream();
        stream
            .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)
            .unwrap();
        unsafe { sys::cuEventQuery(stream.record_event(None).unwrap().cu_event()) };
    })
    .try_run();
    assert_eq!(outcome.status.code(), Some(99));
    assert!(
        outcome
            .stderr
            .contains("recorded during capture was queried"),
        "{outcome:?}"
    );
}
