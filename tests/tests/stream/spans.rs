//! Spans that are bound to a stream.

use crate::*;
use nvtx_tracing::StreamSpan;
use tracing::{Instrument, debug_span, info_span};
use tracing_subscriber::{filter::LevelFilter, prelude::*};

/// A first kernel this long keeps the stream busy while a test launches the rest, so that no range
/// includes a wait for a launch.
const HEAD_START: u64 = if cfg!(slowed) { 2000 * MS } else { 400 * MS };

#[test]
fn each_entry_of_a_span_on_a_stream_is_timed_with_its_fields() {
    on_double(|gpu, capture| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        let stream = gpu.stream();
        gpu.spin(&stream, HEAD_START);
        let mut task = Box::pin(
            async {
                gpu.spin(&stream, 10 * MS);
                tokio::task::yield_now().await;
                gpu.spin(&stream, 20 * MS);
            }
            .instrument(info_span!("task", layer = 3, kind = "gemm").on_stream(&stream)),
        );
        nvtx_tests::poll_once(task.as_mut());
        std::thread::scope(|scope| drop(scope.spawn(|| nvtx_tests::block_on(task))));
        info_span!("bound inside").in_scope(|| {
            tracing::Span::current().on_stream(&stream);
            gpu.spin(&stream, 5 * MS);
        });
        flush();
        let seen = capture.finish();
        let mut polls = timed(&seen, "task");
        polls.sort_by_key(|poll| poll.start);
        assert_covers(polls[0], 1, 1);
        assert_covers(
            polls[1..]
                .iter()
                .max_by_key(|poll| poll.end.unwrap() - poll.start)
                .unwrap(),
            2,
            2,
        );
        assert_covers(timed(&seen, "bound inside")[0], 3, 3);
        assert!(
            polls.iter().all(
                |poll| (poll.domain, poll.field("layer"), poll.field("kind"))
                    == ("tracing", Some(&3.into()), Some(&"gemm".into()))
            ),
            "{polls:?}"
        );
        assert!(seen.is_balanced(), "{seen:?}");
    })
    .run();
}

#[test]
fn a_filtered_out_span_on_a_stream_makes_no_cuda_call() {
    on_double(|gpu, _| {
        let neighbour = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        tracing_subscriber::registry()
            .with(neighbour)
            .with(nvtx_tracing::builder().filter(LevelFilter::INFO).build())
            .init();
        let stream = gpu.stream();
        double::take_calls();
        debug_span!("quiet")
            .on_stream(&stream)
            .in_scope(|| drop(tracing::Span::current().on_stream(&stream)));
        assert_eq!(double::take_calls(), [""; 0]);
    })
    .run();
}

#[test]
fn a_span_that_is_a_streams_last_owner_leaves_the_context_alone() {
    on_double(|gpu, _| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        let (span, other) = (info_span!("owner").on_stream(&gpu.stream()), Gpu::new(1));
        drop(span.entered());
        assert_eq!(
            cudarc::driver::result::ctx::get_current(),
            Ok(Some(other.context.cu_ctx()))
        );
        flush();
        assert_eq!(
            (nvtx::cuda::stats().completed, double::counts().streams),
            (1, 0)
        );
    })
    .run();
}

#[test]
fn our_own_subscriber_binds_spans_to_streams_too() {
    on_double(|gpu, capture| {
        nvtx_tracing::init();
        let stream = gpu.stream();
        gpu.spin(&stream, HEAD_START);
        info_span!("before")
            .on_stream(&stream)
            .in_scope(|| gpu.spin(&stream, 10 * MS));
        info_span!("inside").in_scope(|| {
            drop((
                tracing::Span::current().on_stream(&stream),
                gpu.spin(&stream, 5 * MS),
            ))
        });
        flush();
        let seen = capture.finish();
        assert_covers(timed(&seen, "before")[0], 1, 1);
        assert_covers(timed(&seen, "inside")[0], 2, 2);
    })
    .run();
}
