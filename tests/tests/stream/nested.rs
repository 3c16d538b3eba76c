//! One tie for all the spans inside a span.

use crate::*;
use nvtx::cuda::{self, SetName, Stream};
use nvtx_tracing::StreamSpan;
use tracing::{Span, info_span, trace_span};
use tracing_subscriber::prelude::*;

fn ties_all_inside(gpu: Gpu, capture: Capture) {
    let (main, side) = (gpu.stream(), gpu.stream());
    main.set_nvtx_name("main");
    side.set_nvtx_name("side");
    let raw = unsafe { Stream::from_raw(side.cu_stream().cast(), gpu.context.cu_ctx().cast()) };
    let stored = trace_span!("stored");
    gpu.spin(&main, 300 * MS);
    info_span!("forward").on_stream_nested(&main).in_scope(|| {
        stored.in_scope(|| info_span!("new").in_scope(|| gpu.spin(&main, 10 * MS)));
        info_span!("tied")
            .on_stream(&side)
            .in_scope(|| info_span!("in tied").in_scope(|| ()));
        info_span!("raw")
            .on_stream_nested(raw)
            .in_scope(|| info_span!("in raw").in_scope(|| ()));
        std::thread::scope(|scope| drop(scope.spawn(|| info_span!("elsewhere").in_scope(|| ()))));
        stored.in_scope(|| gpu.spin(&main, 20 * MS));
    });
    stored.in_scope(|| ());
    info_span!("alone")
        .on_stream(&main)
        .in_scope(|| info_span!("in alone").in_scope(|| ()));
    info_span!("late").in_scope(|| {
        Span::current().on_stream_nested(&main);
        info_span!("in late").in_scope(|| ());
    });
    flush();
    let seen = capture.finish();
    let ranges = seen
        .records
        .iter()
        .filter(|record| record.kind == Kind::Deferred);
    let mut rows: Vec<_> = ranges
        .map(|range| format!("{} {}", &range.track.unwrap()[..4], range.name))
        .collect();
    rows.sort();
    assert_eq!(
        rows.join(", "),
        "main alone, main forward, main in late, main late, main new, main stored, main stored, \
         side in raw, side in tied, side raw, side tied"
    );
    assert_covers(timed(&seen, "forward")[0], 1, 2);
    assert_covers(timed(&seen, "new")[0], 1, 1);
}

#[test]
fn the_layer_times_every_span_inside_a_nested_tie_and_an_inner_tie_wins() {
    on_double(|gpu, capture| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        ties_all_inside(gpu, capture);
    })
    .run();
}

#[test]
fn so_does_our_subscriber() {
    on_double(|gpu, capture| {
        nvtx_tracing::init();
        ties_all_inside(gpu, capture);
    })
    .run();
}

#[test]
fn with_no_tool_a_nested_tie_makes_no_call_and_a_stored_one_serves_a_later_recording() {
    nvtx_tests::program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        nvtx_tracing::allow_attach();
        let stream = Gpu::new(0).stream();
        double::take_calls();
        let (forward, layer) = (
            info_span!("forward").on_stream_nested(&stream),
            trace_span!("layer"),
        );
        let pass = || forward.in_scope(|| layer.in_scope(|| ()));
        pass();
        assert_eq!(double::take_calls(), [""; 0]);
        let recording = nvtx_record::start("trace").unwrap();
        pass();
        recording.finish().unwrap();
        assert_eq!(cuda::stats().completed, 2);
    })
    .with_cuda_double()
    .run();
}

/// Enters so many spans inside one another, with a kernel in the innermost.
fn dive(gpu: &Gpu, stream: &cudarc::driver::CudaStream, depth: u64) {
    if depth == 0 {
        return gpu.spin(stream, 10_000);
    }
    trace_span!("level", depth).in_scope(|| dive(gpu, stream, depth - 1));
}

#[test]
fn twenty_thousand_ranges_eight_deep_take_two_records_each_and_nest_even_with_bad_stamps() {
    let program = on_double(|gpu, capture| {
        nvtx_tracing::init();
        let (stream, mut records) = (gpu.stream(), 0);
        let whole = info_span!("level", depth = 8)
            .on_stream_nested(&stream)
            .entered();
        for _ in 0..20_006 / 7 {
            dive(&gpu, &stream, 7);
            records += double::take_calls()
                .iter()
                .filter(|&&call| call == "cuEventRecord")
                .count();
        }
        drop(whole);
        flush();
        let (seen, stats) = (capture.finish(), cuda::stats());
        assert_eq!((stats.completed, records + 1), (20_007, 2 * 20_007));
        assert_eq!(
            stats.backwards > 0,
            std::env::var("CUDA_DOUBLE").unwrap().contains("noise")
        );
        // They come in the order of their ends, so the parent is the next one further out.
        let mut parents = [None::<&Record>; 10];
        for range in timed(&seen, "level").into_iter().rev() {
            let depth: usize = range.field("depth").unwrap().to_string().parse().unwrap();
            if let Some(parent) = parents[depth + 1] {
                assert!(
                    parent.start < range.start && range.end < parent.end,
                    "{range:?} in {parent:?}"
                );
            }
            parents[depth] = Some(range);
        }
    });
    for settings in ["jitter=100", "noise=3000"] {
        program.env("CUDA_DOUBLE", settings).run();
    }
}
