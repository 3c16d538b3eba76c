//! Stream ranges on whichever driver the machine has. `scripts/gpu-bundle` packs this for a real
//! GPU.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "stream/driver_rules.rs"]
mod driver_rules;
#[path = "stream/gpu.rs"]
mod gpu;

#[path = "../../examples/cuda_stream/model.rs"]
mod model;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use gpu::{Gpu, MS, flush};
use nvtx::cuda::device_scope;
use nvtx_tests::{Program, program};
use nvtx_tool::{Capture, Captured, Kind, now};
use nvtx_tracing::StreamSpan;

/// Runs a program with the driver's usual queues and with a single one, and shows what it printed.
fn on_both_kinds_of_queue(program: Program) {
    for connections in ["8", "1"] {
        let outcome = program
            .env("CUDA_DEVICE_MAX_CONNECTIONS", connections)
            .run();
        let figures = outcome
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("figure: "));
        for figure in figures {
            println!("with {connections} queues, {figure}");
        }
    }
}

/// Each device range's name, start and length in milliseconds.
fn timed(seen: &Captured) -> Vec<(&str, f64, f64)> {
    let ranges = seen
        .records
        .iter()
        .filter(|record| record.kind == Kind::Deferred);
    let mut ranges: Vec<_> = ranges
        .map(|range| {
            (
                &*range.name,
                range.start as f64 / 1e6,
                (range.end.unwrap() - range.start) as f64 / 1e6,
            )
        })
        .collect();
    ranges.sort_by(|a, b| a.partial_cmp(b).unwrap());
    ranges
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_stream_ranges_match_kernels_of_known_length() {
    on_both_kinds_of_queue(program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        for stream in [
            gpu.stream(),
            gpu.context.default_stream(),
            gpu.context.per_thread_stream(),
        ] {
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
        let windows: Vec<_> = seen
            .records
            .iter()
            .filter_map(|mark| mark.name.split_once(' '))
            .collect();
        assert_eq!(
            (timed(&seen).len(), windows.len(), nvtx::status().cuda_error),
            (3, 3, None)
        );
        for ((_, start, length), (earliest, latest)) in timed(&seen).into_iter().zip(windows) {
            assert!(
                (length - 50.0).abs() < 2.0
                    && start + 2.0 > earliest.parse().unwrap()
                    && start + length - 2.0 < latest.parse().unwrap(),
                "{length} ms from {start}, for {earliest}..{latest}"
            );
        }
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_a_stream_capture_stays_valid_and_a_dropped_stream_is_still_timed() {
    on_both_kinds_of_queue(program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let (stream, other) = (gpu.stream(), gpu.stream());
        gpu.spin(&other, 200 * MS);
        device_scope(&other, "beside", || gpu.spin(&other, 30 * MS));
        drop(other);
        stream
            .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            .unwrap();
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
        let [("beside", _, beside), ("replay", _, replay)] = timed(&seen)[..] else {
            panic!("{:?}", timed(&seen))
        };
        assert!(
            (beside - 30.0).abs() < 2.0 && (replay - 20.0).abs() < 2.0,
            "{beside} ms and {replay} ms"
        );
    }));
}

/// The value that this share of the sorted values does not exceed, in microseconds.
fn percentile(nanos: &mut [u64], percent: usize) -> f64 {
    nanos.sort_unstable();
    nanos[(nanos.len() * percent).div_ceil(100) - 1] as f64 / 1e3
}

/// The truth comes from events of the test's own, just inside each range, which this thread watches
/// without a pause. A start's error is how far it lies outside what that watch allows.
#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_stream_ranges_on_a_busy_queue_are_close_to_the_truth() {
    on_both_kinds_of_queue(program(|| {
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let (stream, mut truths, mut costs) = (gpu.stream(), Vec::new(), Vec::new());
        gpu.spin(&stream, MS);
        stream.synchronize().unwrap();
        for _step in 0..10 {
            gpu.spin(&stream, 20 * MS);
            let launch = |_| {
                let (before, range, opened) =
                    (now(), nvtx::device_range!(&stream, "kernel"), now());
                let start = driver_rules::record(&stream);
                gpu.spin(&stream, 10 * MS);
                let (end, closing) = (driver_rules::record(&stream), now());
                drop(range);
                costs.push(opened - before + now() - closing);
                (before, start, end)
            };
            for (launched, start, end) in (0..20).map(launch).collect::<Vec<_>>() {
                let (started, _) = (
                    driver_rules::watch(&start, launched),
                    driver_rules::watch(&end, launched),
                );
                truths.push((
                    launched,
                    started,
                    (f64::from(start.elapsed_ms(&end).unwrap()) * 1e6) as u64,
                ));
            }
        }
        flush();
        let seen = capture.finish();
        let ranges = seen
            .records
            .iter()
            .filter(|record| record.kind == Kind::Deferred);
        let (mut starts, mut lengths) = (Vec::new(), Vec::new());
        for (range, (launched, [earliest, latest], length)) in ranges.zip(truths) {
            assert!(
                range.start >= launched,
                "{range:?} was launched at {launched}"
            );
            starts.push(range.start.abs_diff(range.start.clamp(earliest, latest)));
            lengths.push((range.end.unwrap() - range.start).abs_diff(length));
        }
        for (what, nanos) in [
            ("error in start", &mut starts),
            ("error in length", &mut lengths),
            ("cost", &mut costs),
        ] {
            let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(nanos, percent));
            println!("figure: {what}: median {median:.1} us, p99 {p99:.1} us, worst {worst:.1} us");
        }
        let stats = nvtx::cuda::stats();
        println!("figure: {stats:?}");
        assert_eq!((starts.len(), stats.doubtful), (200, 0));
        assert!(
            percentile(&mut starts, 99) < 100.0,
            "errors in start: {starts:?}"
        );
    }));
}

/// The milliseconds from the first of these launches until the streams have done them all.
fn time_on(streams: &[&cudarc::driver::CudaStream], launch: impl Fn()) -> f64 {
    let start = now();
    launch();
    for stream in streams {
        stream.synchronize().unwrap();
    }
    (now() - start) as f64 / 1e6
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_two_streams_overlap_with_and_without_our_ranges() {
    on_both_kinds_of_queue(program(|| {
        let (gpu, _capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let (left, right) = (gpu.stream(), gpu.stream());
        let [_warm, plain, timed] = [true, false, true].map(|has_ranges| {
            time_on(&[&left, &right], || {
                for stream in [&left, &right].repeat(10) {
                    let _range = has_ranges.then(|| nvtx::device_range!(stream, "kernel"));
                    gpu.spin(stream, 20 * MS);
                }
            })
        });
        flush();
        println!("figure: two streams of 200 ms take {plain:.0} ms, and {timed:.0} ms with ranges");
        assert_eq!(nvtx::cuda::stats().completed, 40);
        if std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").unwrap() != "1" {
            assert!(
                timed < plain + 100.0,
                "streams with queues of their own must still overlap"
            );
        }
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_short_kernels_are_slowed_by_their_ranges_and_none_is_lost() {
    const KERNELS: u64 = 5000;
    on_both_kinds_of_queue(program(|| {
        let (gpu, _capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let stream = gpu.stream();
        let [_warm, plain, timed] = [true, false, true].map(|has_ranges| {
            let millis = time_on(&[&stream], || {
                for _ in 0..KERNELS {
                    let _range = has_ranges.then(|| nvtx::device_range!(&stream, "kernel"));
                    gpu.spin(&stream, 5000);
                }
            });
            1e3 * millis / KERNELS as f64
        });
        flush();
        println!("figure: a kernel of 5 us takes {plain:.1} us, and {timed:.1} us with a range");
        let stats = nvtx::cuda::stats();
        assert_eq!((stats.completed, stats.backwards), (2 * KERNELS, 0));
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_the_examples_model_has_the_gpu_time_of_each_layer() {
    on_both_kinds_of_queue(program(|| {
        nvtx_tracing::init();
        let (gpu, capture) = (Gpu::new(0), Capture::start_everywhere().unwrap());
        let (stream, spin) = (gpu.stream(), gpu.spin.clone());
        let model = model::Model::load(&model::Device {
            stream: stream.clone(),
            spin,
        });
        gpu.spin(&stream, 500 * MS);
        let forward = tracing::info_span!("forward").on_stream_nested(&stream);
        forward.in_scope(|| model.forward()).unwrap();
        flush();
        let seen = capture.finish();
        let mut ranges = timed(&seen);
        ranges.sort_by_key(|range| range.0);
        let names: Vec<_> = ranges.iter().map(|range| range.0).collect();
        let truths = [
            &[("attention", 2.0); 4][..],
            &[("embeddings", 1.0), ("forward", 33.0)],
            &[("layer", 8.0); 4],
            &[("mlp", 6.0); 4],
            &[("model", 33.0)],
        ]
        .concat();
        assert!(truths.iter().map(|truth| &truth.0).eq(&names), "{names:?}");
        for ((name, _, length), (_, truth)) in ranges.into_iter().zip(truths) {
            assert!(
                (length - truth).abs() < 0.2 + truth / 20.0,
                "{name} took {length} ms"
            );
        }
    }));
}
