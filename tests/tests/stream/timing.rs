//! What launch and device ranges show.

use crate::*;
use nvtx::cuda::{self, SetName};
use nvtx_tests::program;

#[test]
fn stream_ranges_nest_and_show_when_the_gpu_ran_them() {
    on_double(|gpu, capture| {
        let (left, right) = (gpu.stream(), gpu.stream());
        left.set_nvtx_name("left");
        // Each stream is kept busy first, so a range's start is that of its kernel.
        for stream in [&left, &right] {
            gpu.spin(stream, 400 * MS);
        }
        {
            let _outer = nvtx::device_range!(
                &left, color: 5, payload: 9, "outer {}", left.context().ordinal()
            );
            cuda::device_scope(&left, "inner", || gpu.spin(&left, 30 * MS));
            cuda::device_scope(&right, "beside", || gpu.spin(&right, 50 * MS));
            gpu.spin(&left, 40 * MS);
        }
        flush();
        let seen = capture.finish();
        let [outer, inner, beside] =
            ["outer 0", "inner", "beside"].map(|name| timed(&seen, name)[0]);
        assert_covers(outer, 2, 4);
        assert_covers(inner, 2, 2);
        assert_covers(beside, 3, 3);
        assert!(
            outer.start < inner.start && inner.end < outer.end,
            "{outer:?} around {inner:?}"
        );
        assert!(
            outer.track.unwrap().starts_with("left (stream ")
                && outer.track == inner.track
                && outer.track != beside.track,
            "{:?}",
            [outer.track, inner.track, beside.track]
        );
        assert_eq!(
            (
                outer.color,
                outer.field("nvtx.payload"),
                outer.category.unwrap().name
            ),
            (Some(0xFF00_0005), Some(&9.into()), outer.track)
        );
        assert!(
            seen.outline().starts_with("outer 0(inner beside)") && seen.is_balanced(),
            "{seen:?}"
        );
    })
    .run();
}

#[test]
fn stream_times_do_not_drift_over_a_long_range() {
    on_double(|gpu, capture| {
        let stream = gpu.stream();
        gpu.spin(&stream, 300 * MS);
        // The GPU's timer alone would be 3 ms out at the end.
        cuda::device_scope(&stream, "long", || gpu.spin(&stream, 6000 * MS));
        flush();
        assert_covers(timed(&capture.finish(), "long")[0], 1, 1);
    })
    .run();
}

#[test]
fn a_launch_range_says_its_stream_and_makes_no_cuda_call() {
    #[derive(nvtx::Payload)]
    struct Shape(u32, &'static str);
    on_double(|gpu, capture| {
        let stream = gpu.stream();
        double::take_calls();
        drop(nvtx::launch_range!(&stream, payload: &Shape(3, "t"), "guard"));
        assert_eq!(
            cuda::launch_scope(&stream, nvtx::Event::new("closure").payload(1.5), || 4),
            4
        );
        assert_eq!(double::take_calls(), [""; 0]);
        let (seen, handle) = (capture.finish(), stream.cu_stream() as u64);
        let fields: Vec<_> = seen
            .records
            .iter()
            .flat_map(|record| &record.fields)
            .map(ToString::to_string)
            .collect();
        assert_eq!(
            fields.join(" "),
            format!("0=3 1=t stream={handle} nvtx.payload=1.5 stream={handle}")
        );
    })
    .run();
}

#[test]
fn each_stream_has_its_own_row_even_if_its_handle_is_shared_or_reused() {
    on_double(|gpu, capture| {
        let (first, other_gpu) = (gpu.stream(), Gpu::new(1));
        let handle = first.cu_stream();
        first.set_nvtx_name("gone");
        let range = |stream: &cudarc::driver::CudaStream| drop(cuda::device_range(stream, "range"));
        range(&first);
        flush();
        drop(first);
        let second = gpu.stream();
        assert!(second.cu_stream() == handle, "the double reuses handles");
        [
            &second,
            &gpu.context.default_stream(),
            &other_gpu.context.default_stream(),
            &gpu.context.per_thread_stream(),
        ]
        .into_iter()
        .for_each(|stream| range(stream));
        std::thread::scope(|scope| drop(scope.spawn(|| range(&gpu.context.per_thread_stream()))));
        flush();
        let seen = capture.finish();
        let rows: std::collections::BTreeSet<_> = timed(&seen, "range")
            .iter()
            .map(|range| range.track.unwrap())
            .collect();
        assert_eq!(
            (
                rows.len(),
                rows.iter().filter(|row| row.starts_with("gone")).count()
            ),
            (6, 1),
            "{rows:?}"
        );
    })
    .run();
}

#[test]
fn streams_contexts_devices_and_events_are_named_and_a_plain_tool_gets_durations_as_marks() {
    let outcome = program(|| {
        let gpu = Gpu::new(1);
        let stream = gpu.stream();
        gpu.context.set_nvtx_name("gpu");
        stream.set_nvtx_name("stream");
        gpu.context.new_event(None).unwrap().set_nvtx_name("event");
        gpu.spin(&stream, 300 * MS);
        cuda::device_scope(&stream, "kernel", || gpu.spin(&stream, 20 * MS));
        flush();
    })
    .with_cuda_double()
    .raw_tool("refuse=2")
    .run();
    let named = [
        r#"NameCuContextA(0x1001, "gpu")"#,
        r#"NameCuDeviceA(1, "gpu")"#,
        r#"NameCuStreamA(0x2000, "stream")"#,
        r#"NameCuEventA(0x100001, "event")"#,
    ];
    assert_eq!(outcome.calls()[..4], named);
    assert_eq!(
        outcome.calls()[4],
        r#"RangePushEx("kernel" payload=1:8192)"#
    );
    let mark = outcome
        .calls()
        .into_iter()
        .find(|call| call.starts_with(r#"MarkEx("kernel""#))
        .unwrap();
    let nanos: u64 = mark
        .rsplit_once("payload=1:")
        .unwrap()
        .1
        .trim_end_matches(')')
        .parse()
        .unwrap();
    assert!(nanos.abs_diff(20 * MS) < tolerance(), "{mark}");
}

#[test]
fn past_the_bounds_a_stream_range_falls_back_and_is_counted() {
    on_double(|gpu, capture| {
        let (stream, stuck) = (gpu.stream(), gpu.stream());
        for number in 0..nvtx::deferred::MAX_NAMES + 2 {
            drop(nvtx::device_range!(&stream, "name {number}"));
            (number % 1000 == 0).then(flush);
        }
        flush();
        gpu.spin(&stuck, 3_600_000 * MS);
        for _ in 0..cuda::MAX_PENDING + 3 {
            drop(nvtx::device_range!(&stuck, "stuck"));
        }
        assert_eq!(
            cuda::flush(std::time::Duration::from_millis(20)),
            Err(cuda::FlushError::TimedOut)
        );
        let (stats, seen) = (cuda::stats(), capture.finish());
        assert_eq!(
            (
                nvtx::deferred::unnamed_count(),
                stats.overflowed,
                stats.pending
            ),
            (2, 3, cuda::MAX_PENDING as u64)
        );
        assert_eq!(
            (
                timed(&seen, "(too many names)").len(),
                seen.all("stuck").len()
            ),
            (2, cuda::MAX_PENDING + 3)
        );
    })
    .run();
}
