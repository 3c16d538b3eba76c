//! Stream ranges never harm the application.

use crate::*;
use cudarc::driver::{DriverError, result, sys};
use nvtx::cuda::{self, FlushError, SetName, Stream};
use nvtx_tests::program;
use std::time::Duration;

#[test]
fn with_no_tool_a_stream_range_makes_no_call_and_no_thread() {
    program(|| {
        let stream = Gpu::new(0).stream();
        let threads = || {
            std::fs::read_dir("/proc/self/task")
                .map(Iterator::count)
                .ok()
                .filter(|_| cfg!(target_os = "linux"))
        };
        let before = (double::take_calls(), threads()).1;
        stream.set_nvtx_name("name");
        drop((
            nvtx::device_range!(&stream, "a"),
            nvtx::launch_range!(&stream, "b"),
        ));
        flush();
        assert_eq!(
            (double::take_calls().len(), threads(), cuda::stats()),
            (0, before, cuda::Stats::default())
        );
    })
    .with_cuda_double()
    .run();
}

#[test]
fn a_stream_range_costs_two_records_and_few_other_calls_and_reuses_its_events() {
    on_double(|gpu, _| {
        let check = |stream: &cudarc::driver::CudaStream, expected: &str| {
            double::take_calls();
            drop(nvtx::device_range!(stream, "range"));
            assert_eq!(double::take_calls().join(" ").replace("cu", ""), expected);
        };
        // An open range keeps the context's pool of events through the flushes.
        let (stream, other) = (gpu.stream(), gpu.stream());
        let _open = nvtx::device_range!(&other, "open");
        gpu.spin(&stream, 50 * MS);
        for _ in 0..2 {
            drop(nvtx::device_range!(&stream, "warm"));
        }
        flush();
        for _ in 0..50 {
            check(
                &stream,
                "StreamIsCapturing StreamGetId EventRecord StreamIsCapturing EventRecord",
            );
            check(
                &gpu.context.default_stream(),
                "CtxGetCurrent StreamIsCapturing EventRecord CtxGetCurrent StreamIsCapturing \
                 EventRecord",
            );
            flush();
        }
        // The others are the collector's probes.
        assert!(
            double::counts().events_made <= 7 + 16,
            "{:?}",
            double::counts()
        );
    })
    .run();
}

#[test]
fn the_deferred_error_and_current_context_survive_a_stream_range() {
    on_double(|gpu, _| {
        let (streams, other) = ([gpu.stream(), gpu.context.default_stream()], Gpu::new(1));
        let error = DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        gpu.context.record_err::<()>(Err(error));
        for current in [other.context.cu_ctx(), std::ptr::null_mut()] {
            unsafe { result::ctx::set_current(current) }.unwrap();
            for stream in &streams {
                stream.set_nvtx_name("name");
                drop(cuda::device_range(stream, "range"));
                assert_eq!(
                    result::ctx::get_current()
                        .unwrap()
                        .unwrap_or(std::ptr::null_mut()),
                    current
                );
            }
        }
        flush();
        assert_eq!(
            (gpu.context.check_err(), cuda::stats().completed),
            (Err(error), 4)
        );
    })
    .run();
}

#[test]
fn a_stream_and_its_context_may_be_dropped_with_work_pending() {
    on_double(|gpu, capture| {
        let stream = gpu.stream();
        gpu.spin(&stream, 300 * MS);
        cuda::device_scope(&stream, "orphan", || gpu.spin(&stream, 20 * MS));
        drop((stream, gpu));
        flush();
        assert_covers(timed(&capture.finish(), "orphan")[0], 1, 1);
        assert_eq!(
            double::Counts {
                events_made: 0,
                ..double::counts()
            },
            double::Counts::default()
        );
    })
    .run();
}

#[test]
fn after_a_flush_nothing_of_ours_is_left_in_a_raw_streams_context() {
    on_double(|gpu, _| {
        let stream = gpu.stream();
        drop(cuda::device_range(
            unsafe { Stream::from_raw(stream.cu_stream().cast(), gpu.context.cu_ctx().cast()) },
            "raw",
        ));
        flush();
        let counts = double::counts();
        assert_eq!(
            (counts.events, counts.streams, cuda::stats().completed),
            (0, 1, 1)
        );
        drop((stream, gpu));
        std::thread::sleep(Duration::from_millis(150));
    })
    .run();
}

#[test]
fn after_a_flush_or_soon_after_the_program_drops_it_a_context_is_not_retained() {
    on_double(|first, _| {
        drop(first);
        for ends_by_flush in [true, false, true] {
            let gpu = Gpu::new(0);
            let stream = gpu.stream();
            cuda::device_scope(&stream, "range", || gpu.spin(&stream, MS));
            ends_by_flush.then(flush);
            drop((stream, gpu));
            while !ends_by_flush && double::counts().contexts > 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
            assert_eq!(
                double::Counts {
                    events_made: 0,
                    ..double::counts()
                },
                double::Counts::default()
            );
        }
    })
    .run();
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_stream_range_pending_the_collector_never_wakes() {
    on_double(|gpu, _| {
        let stream = gpu.stream();
        let _open = cuda::device_range(&stream, "open");
        cuda::device_scope(&stream, "closed", || gpu.spin(&stream, MS));
        flush();
        let switches = || {
            std::thread::sleep(Duration::from_millis(500));
            let tasks = std::fs::read_dir("/proc/self/task")
                .unwrap()
                .map(|task| task.unwrap().path().join("status"));
            let status = tasks
                .map(|path| std::fs::read_to_string(path).unwrap())
                .find(|text| text.contains("nvtx-cuda"));
            status
                .unwrap()
                .lines()
                .find(|line| line.starts_with("voluntary_ctxt"))
                .unwrap()
                .to_owned()
        };
        assert_eq!(switches(), switches());
    })
    .run();
}

#[test]
fn a_program_can_exit_or_fork_with_stream_ranges_pending() {
    on_double(|gpu, _| {
        let stream = gpu.stream();
        cuda::device_scope(&stream, "endless", || gpu.spin(&stream, 3_600_000 * MS));
        std::thread::sleep(Duration::from_millis(20));
        #[cfg(unix)]
        nvtx_tests::in_fork(|| {
            drop(cuda::device_range(&stream, "in the child"));
            flush();
            assert_eq!(cuda::stats().failed, 1);
        });
        assert_eq!(cuda::stats().pending, 1);
    })
    .run();
}

#[test]
fn a_sticky_error_on_a_stream_is_reported_once_and_nothing_hangs() {
    // Which call meets the error first depends on how far the collector has got.
    const CAUSE: &str = " failed with CUDA error 700: an illegal memory access was encountered";
    let outcome = on_double(|gpu, capture| {
        let stream = gpu.stream();
        gpu.spin(&stream, 3_600_000 * MS);
        for _ in 0..3 {
            drop(cuda::device_range(&stream, "pending"));
        }
        double::fail(c"", 700);
        let message = match cuda::flush(Duration::from_secs(30)) {
            Err(FlushError::Driver(message)) => message,
            other => panic!("flush gave {other:?}"),
        };
        assert!(
            message.starts_with("device ranges: cu") && message.ends_with(CAUSE),
            "{message}"
        );
        drop(cuda::device_range(&stream, "afterwards"));
        assert_eq!((cuda::stats().failed, cuda::stats().pending), (4, 0));
        assert!(
            nvtx::status().to_string().ends_with(&message) && stream.synchronize().is_err(),
            "{}",
            nvtx::status()
        );
        assert_eq!(
            capture.finish().outline(),
            "pending pending pending afterwards"
        );
    })
    .env("NVTX_LOG", "1")
    .run();
    assert_eq!(outcome.stderr.matches("device ranges").count(), 1);
    assert!(outcome.stderr.contains(CAUSE), "{outcome:?}");
}

#[test]
fn one_failed_call_costs_at_most_one_stream_range() {
    let program = on_double(|gpu, _| {
        let (stream, call) = (gpu.stream(), std::env::var("CALL").unwrap());
        double::fail(&std::ffi::CString::new(&*call).unwrap(), 2);
        drop(cuda::device_range(&stream, "first"));
        let _ = cuda::flush(Duration::from_secs(30));
        drop(cuda::device_range(&stream, "second"));
        flush();
        let stats = cuda::stats();
        assert!(
            stats.completed >= 1 && stats.completed + stats.failed == 2 && stats.pending == 0,
            "{stats:?}"
        );
        assert!(
            nvtx::status()
                .cuda_error
                .unwrap()
                .contains(&format!("{call} failed with CUDA error 2")),
            "{}",
            nvtx::status()
        );
    });
    let calls = [
        "cuEventCreate",
        "cuEventRecord",
        "cuStreamIsCapturing",
        "cuStreamGetId",
        "cuEventQuery",
        "cuEventElapsedTime",
        "cuStreamCreate",
        "cuThreadExchangeStreamCaptureMode",
    ];
    for call in calls {
        drop(program.env("CALL", call).run());
    }
}

#[test]
fn a_stream_range_never_loads_the_driver_itself() {
    let program = program(|| {
        let null = std::ptr::null_mut();
        let seen = nvtx_tool::capture(|| {
            drop(cuda::device_range(
                unsafe { Stream::from_raw(null, null) },
                "launch only",
            ))
        });
        assert_eq!(
            (seen.names(), cuda::stats().failed),
            (vec!["launch only"], 1)
        );
        assert!(
            nvtx::status()
                .cuda_error
                .unwrap()
                .contains("cannot use the CUDA driver"),
            "{}",
            nvtx::status()
        );
    });
    program
        .with_library(&nvtx_tests::library("cuda_double"), "libcuda.so.1")
        .with_cuda_double()
        .run();
}

#[test]
fn the_stream_example_checks_its_result_or_says_that_there_is_no_driver() {
    let example = Program::new(nvtx_tests::example("cuda_stream"));
    let alone = example.run();
    // On a machine with a GPU it really runs.
    assert!(
        alone.stdout.starts_with("Both results are right")
            || (alone.stdout.lines().count(), &*alone.stderr) == (1, ""),
        "{alone:?}"
    );
    let said = example.with_cuda_double().raw_tool("").run().stdout;
    assert!(
        said.starts_with("Both results are right. Device ranges timed: 9.\nThe model has run. Device ranges timed: 45."),
        "{said}"
    );
}

#[test]
fn a_device_range_is_whole_or_absent_whenever_the_switch_is_flipped() {
    on_double(|gpu, capture| {
        let stream = gpu.stream();
        for (name, is_on) in [("opened while on", true), ("opened while off", false)] {
            nvtx::set_enabled(is_on);
            let _range = nvtx::device_range!(&stream, "{name}");
            gpu.spin(&stream, MS);
            nvtx::set_enabled(!is_on);
        }
        nvtx::set_enabled(false);
        flush();
        let seen = capture.finish();
        assert_eq!(
            (
                timed(&seen, "opened while on").len(),
                seen.all("opened while off").len()
            ),
            (1, 0)
        );
        assert!(seen.is_balanced(), "{seen:?}");
    })
    .run();
}

#[test]
fn each_recording_waits_for_the_device_ranges_that_are_pending_at_its_end() {
    nvtx_tests::program(|| {
        let gpu = Gpu::new(0);
        let stream = gpu.stream();
        for _ in 0..2 {
            let recording = nvtx_record::start("trace").unwrap();
            for _ in 0..3 {
                nvtx::cuda::device_scope(&stream, "kernel", || gpu.spin(&stream, 30 * MS));
            }
            let rows = recording.finish().unwrap().rows;
            assert_eq!(
                rows.iter()
                    .find(|row| row.kind == nvtx_record::Kind::Deferred)
                    .map(|row| row.count),
                Some(3)
            );
        }
    })
    .with_cuda_double()
    .run();
}
