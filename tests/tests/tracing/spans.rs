//! Entries, lifetimes, threads and domains.

use crate::{dispatch, traced};
use nvtx_tests::{block_on, poll_once, program};
use nvtx_tool::{Capture, Kind, capture};
use nvtx_tracing::{Domains, Spans, builder};
use tracing::{Instrument, info, info_span};
use tracing_subscriber::{Layer, prelude::*};

async fn polled(times: u32) {
    let mut left = times;
    let poll = |context: &mut std::task::Context<'_>| {
        left -= 1;
        context.waker().wake_by_ref();
        if left == 0 {
            std::task::Poll::Ready(())
        } else {
            std::task::Poll::Pending
        }
    };
    std::future::poll_fn(poll).await;
}

#[test]
fn every_entry_is_a_registered_range_in_the_tracing_domain() {
    let seen = traced(builder(), |_, _| {
        let span = info_span!("a");
        span.in_scope(|| span.in_scope(|| info_span!("b").in_scope(|| info!("deep"))));
        span.in_scope(|| ());
    });
    assert_eq!(seen.outline(), "a(a(b(deep))) a");
    assert!(
        seen.all("a").iter().all(|entry| entry.registered
            && entry.domain == "tracing"
            && entry.kind == Kind::Scope),
        "{seen:?}"
    );
}

#[test]
fn a_task_shows_as_slices_as_one_bar_or_as_both() {
    // `Instrumented` also enters its span to drop the future.
    for (spans, expected) in [
        (Spans::Entries, [51, 0]),
        (Spans::Lifetime, [0, 1]),
        (Spans::Both, [51, 1]),
    ] {
        let seen = traced(builder().spans(spans), |_, _| {
            block_on(polled(50).instrument(info_span!("task")))
        });
        assert_eq!(
            [Kind::Scope, Kind::Range].map(|kind| seen
                .records
                .iter()
                .filter(|record| record.kind == kind)
                .count()),
            expected
        );
        assert!(
            spans == Spans::Entries
                || seen
                    .records
                    .iter()
                    .all(|record| record.end <= seen.records[0].end),
            "{seen:?}"
        );
    }
}

#[test]
fn joined_tasks_stay_distinct_and_a_cancelled_one_closes() {
    let seen = traced(builder().spans(Spans::Both), |_, _| {
        block_on(futures_util::future::join_all(
            (0..3).map(|id| polled(2).instrument(info_span!("joined", id))),
        ));
        poll_once(std::pin::pin!(
            polled(9).instrument(info_span!("cancelled"))
        ));
    });
    for id in 0..3 {
        assert_eq!(
            seen.all("joined")
                .iter()
                .filter(|record| record.field("id") == Some(&id.into()))
                .count(),
            4
        );
    }
    assert!(
        seen.records.iter().all(|record| record.parent.is_none())
            && seen.all("cancelled").len() == 3,
        "{seen:?}"
    );
}

#[test]
fn leaving_out_of_order_leaves_the_later_span_open() {
    let seen = traced(builder(), |_, _| {
        let (a, b) = (
            info_span!("a").entered(),
            info_span!("b", field = 1).entered(),
        );
        drop(a);
        info!("only in b");
        drop(b);
    });
    assert_eq!(seen.outline(), "a(b) b(only in b)");
    assert_eq!(seen.all("b")[1].field("field"), Some(&1.into()));
}

#[test]
fn a_panic_closes_its_spans() {
    let seen = traced(builder().spans(Spans::Both), |_, _| {
        assert!(
            std::panic::catch_unwind(
                || info_span!("failing").in_scope(|| std::panic::resume_unwind(Box::new(())))
            )
            .is_err(),
            "the panic was swallowed"
        );
        info!("after");
    });
    assert_eq!(seen.outline(), "failing failing after");
}

#[test]
fn threads_get_their_rust_names_unless_the_user_named_them() {
    let seen = traced(builder(), |capture, dispatch| {
        for (rust, own) in [("rust name", None), ("overridden", Some("own name"))] {
            let (handle, dispatch) = (capture.handle(), dispatch.clone());
            let work = move || {
                let _entered = handle.enter();
                if let Some(own) = own {
                    nvtx::plain::name_thread(own);
                }
                tracing::dispatcher::with_default(&dispatch, || info_span!("span").in_scope(|| ()));
            };
            std::thread::Builder::new()
                .name(rust.into())
                .spawn(work)
                .unwrap()
                .join()
                .unwrap();
        }
    });
    assert_eq!(
        seen.records
            .iter()
            .map(|record| record.thread_name.as_deref().unwrap())
            .collect::<Vec<_>>(),
        ["rust name", "own name"]
    );
}

#[test]
fn tasks_that_move_between_tokio_workers_stay_balanced() {
    program(|| {
        let capture = Capture::start_everywhere().unwrap();
        tracing_subscriber::registry()
            .with(builder().spans(Spans::Both).build())
            .init();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(3)
            .build()
            .unwrap();
        // Begun on this thread and finished on the workers, so each is sure to move.
        let start = |id| {
            let mut task = Box::pin(polled(20).instrument(info_span!("task", id)));
            poll_once(task.as_mut());
            runtime.spawn(task)
        };
        runtime.block_on(futures_util::future::join_all((0..16).map(start)));
        drop(runtime);
        let seen = capture.finish();
        assert!(
            seen.is_balanced() && seen.records.iter().all(|record| record.parent.is_none()),
            "{seen:?}"
        );
        assert_eq!(
            (
                seen.records.len(),
                seen.records
                    .iter()
                    .filter(|record| record.thread != nvtx_tool::thread_id())
                    .count()
            ),
            (16 * 22, 16 * 20)
        );
    })
    .run();
}

#[test]
fn the_domain_can_be_chosen() {
    static OWN: nvtx::Domain = nvtx::Domain::new("own");
    for (domains, expected) in [
        (Domains::One(nvtx::Domain::global()), ""),
        (Domains::One(&OWN), "own"),
        (Domains::PerCrate, env!("CARGO_CRATE_NAME")),
    ] {
        let seen = traced(builder().domains(domains), |_, _| {
            info_span!(target: "elsewhere", "span").in_scope(|| info!("event"))
        });
        assert_eq!(
            seen.records
                .iter()
                .map(|record| record.domain)
                .collect::<Vec<_>>(),
            [expected; 2]
        );
    }
}

#[test]
fn a_layer_added_by_reload_ignores_the_exits_it_missed_the_entries_of() {
    let seen = capture(|| {
        let (layer, handle) =
            tracing_subscriber::reload::Layer::new(None::<Box<dyn Layer<_> + Send + Sync>>);
        let neighbour = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        tracing::dispatcher::with_default(
            &dispatch(tracing_subscriber::registry().with(layer).with(neighbour)),
            || {
                let old = info_span!("old", late = tracing::field::Empty);
                old.in_scope(|| {
                    handle
                        .reload(Some(builder().spans(Spans::Both).build_for_reload()))
                        .unwrap();
                    info_span!("new").in_scope(|| ());
                });
                old.record("late", 1).in_scope(|| ());
            },
        );
    });
    assert_eq!(
        (&*seen.outline(), seen.is_balanced()),
        ("new new old old", true)
    );
    assert_eq!(seen.all("old")[1].field("late"), Some(&1.into()));
}

#[test]
fn a_layer_with_no_filter_can_be_put_in_by_reload_under_a_tool() {
    let seen = capture(|| {
        let (layer, handle) =
            tracing_subscriber::reload::Layer::new(None::<Box<dyn Layer<_> + Send + Sync>>);
        tracing::dispatcher::with_default(
            &dispatch(tracing_subscriber::registry().with(layer)),
            || {
                handle.reload(Some(nvtx_tracing::layer())).unwrap();
                info_span!("span").in_scope(|| tracing::info!("event"));
            },
        );
    });
    assert_eq!(seen.outline(), "span(event)");
}

#[test]
fn a_layer_that_reload_replaces_leaves_nothing_open() {
    let seen = capture(|| {
        let both = || builder().spans(Spans::Both).build_for_reload();
        let (layer, handle) = tracing_subscriber::reload::Layer::new(both());
        tracing::dispatcher::with_default(
            &dispatch(tracing_subscriber::registry().with(layer)),
            || {
                let _open: Vec<_> = (0..5000).map(|_| info_span!("open")).collect();
                info_span!("entered").in_scope(|| handle.reload(both()).unwrap());
            },
        );
    });
    assert!(
        seen.is_balanced() && seen.all("open").len() == 5000,
        "{seen:?}"
    );
}

#[test]
fn two_layers_in_one_subscriber_keep_their_own_state() {
    let seen = capture(|| {
        let second = builder()
            .domains(Domains::One(nvtx::Domain::global()))
            .fields(nvtx_tracing::Fields::InName)
            .build();
        let dispatch = dispatch(
            tracing_subscriber::registry()
                .with(nvtx_tracing::layer())
                .with(second),
        );
        tracing::dispatcher::with_default(&dispatch, || info_span!("span", n = 1).in_scope(|| ()));
    });
    assert_eq!(
        (&*seen.outline(), seen.is_balanced()),
        ("span(span{n=1})", true)
    );
}
