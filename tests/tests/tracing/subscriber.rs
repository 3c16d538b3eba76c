//! Our own subscriber, and the ids that it shares with the layer.

use crate::*;
use nvtx_tool::capture;
use nvtx_tracing::builder;
use tracing::{Span, debug_span, info_span};

fn scenario() {
    let outer = info_span!("outer", late = tracing::field::Empty).entered();
    assert_eq!(Span::current().id(), outer.id());
    let child = info_span!("child", number = 1);
    outer.record("late", "value");
    info_span!(parent: &child, "adopted").in_scope(|| tracing::info!("event"));
    let other = info_span!(parent: None, "root").entered();
    // Out of order, and with a child that outlives its parent's handle.
    drop(outer);
    drop(other);
    child.in_scope(|| debug_span!("verbose").in_scope(|| ()));
    assert!(Span::current().is_none(), "{:?}", Span::current());
}

#[test]
fn it_sends_what_the_layer_sends() {
    for spans in [nvtx_tracing::Spans::Entries, nvtx_tracing::Spans::Both] {
        let options = builder().spans(spans);
        let ours = capture(|| {
            tracing::dispatcher::with_default(&dispatch(options.clone().subscriber()), scenario)
        });
        let look = |seen: &Captured| {
            let ends_after = |record: &nvtx_tool::Record| {
                seen.records
                    .iter()
                    .filter(|other| other.start <= record.end.unwrap_or(0))
                    .count()
            };
            let each = |record: &nvtx_tool::Record| {
                format!("{:?} {} {:?}", record.kind, record.name, record.fields)
            };
            (
                seen.records.iter().map(each).collect::<Vec<_>>(),
                ends_after(&seen.records[0]) > 1,
            )
        };
        assert_eq!(look(&ours), look(&traced(options, |_, _| scenario())));
        assert!(ours.is_balanced(), "{ours:?}");
    }
}

#[test]
fn it_takes_a_filter() {
    let seen = capture(|| {
        let subscriber = builder()
            .filter(tracing_subscriber::EnvFilter::new("info"))
            .subscriber();
        tracing::dispatcher::with_default(&dispatch(subscriber), scenario)
    });
    assert_eq!((seen.all("child").len(), seen.all("verbose").len()), (1, 0));
}

#[test]
fn ids_join_a_span_to_its_parent() {
    let ours = capture(|| {
        tracing::dispatcher::with_default(&dispatch(builder().ids(true).subscriber()), scenario)
    });
    for seen in [ours, traced(builder().ids(true), |_, _| scenario())] {
        let field = |name, field| seen.all(name)[0].field(field).cloned();
        for (child, parent) in [
            ("child", "outer"),
            ("adopted", "child"),
            ("verbose", "child"),
        ] {
            assert!(
                field(child, "parent_id").is_some()
                    && field(child, "parent_id") == field(parent, "span_id"),
                "{seen:?}"
            );
        }
        assert!(
            field("root", "parent_id").is_none()
                && field("root", "span_id") != field("outer", "span_id"),
            "{seen:?}"
        );
    }
}

#[test]
fn a_stale_or_invented_id_does_nothing() {
    let seen = capture(|| {
        let dispatch = dispatch(builder().subscriber());
        tracing::dispatcher::with_default(&dispatch, || {
            let stale = info_span!("closed").id().unwrap();
            let open = info_span!(parent: stale.clone(), "open");
            for id in [
                stale,
                tracing::Id::from_u64(u64::MAX),
                tracing::Id::from_u64(1 << 40),
            ] {
                dispatch.enter(&id);
                open.follows_from(id.clone());
                assert!(!dispatch.try_close(id), "it closed too early");
            }
            open.in_scope(|| ());
        })
    });
    assert_eq!(seen.outline(), "open");
}

#[test]
fn init_is_idle_with_no_tool_and_wakes_for_a_late_recording() {
    nvtx_tests::program(|| {
        for _ in 0..2 {
            nvtx_tracing::init();
        }
        let is_idle = || {
            tracing::level_filters::LevelFilter::current()
                == tracing::level_filters::LevelFilter::OFF
        };
        for _ in 0..2 {
            assert!(is_idle(), "{}", nvtx::status());
            let recording = nvtx_record::start("trace").unwrap();
            scenario();
            let report = recording.finish().unwrap();
            assert!(
                report.rows.iter().any(|row| row.name == "adopted"),
                "{report}"
            );
        }
    })
    .run();
}

#[test]
fn a_filter_hears_of_the_close_of_a_parent_that_waited_for_its_child() {
    struct Closes(std::sync::mpsc::Sender<()>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Closes {
        fn on_close(&self, _: tracing::Id, _: tracing_subscriber::layer::Context<'_, S>) {
            self.0.send(()).unwrap();
        }
    }
    let (sender, closes) = std::sync::mpsc::channel();
    capture(|| {
        tracing::dispatcher::with_default(
            &dispatch(builder().filter(Closes(sender)).subscriber()),
            || {
                let child = info_span!("parent").in_scope(|| info_span!("child"));
                drop(child);
            },
        )
    });
    assert_eq!(closes.try_iter().count(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn spans_that_close_on_short_lived_threads_leave_memory_flat() {
    nvtx_tests::program(|| {
        nvtx_tracing::init();
        let (_recording, text) = (
            nvtx_record::Options::new().ring(0).start("trace").unwrap(),
            "x".repeat(900),
        );
        let peak_after = |count| {
            let spans = (0..count).map(|_| info_span!("moved", text));
            for span in spans {
                std::thread::spawn(|| drop(span)).join().unwrap();
            }
            nvtx_tests::peak_memory()
        };
        let few = peak_after(500);
        let many = peak_after(5000);
        assert!(many < few + 2000, "the peak rose from {few} to {many}");
    })
    .run();
}

#[test]
fn behind_any_filter_the_parent_is_the_nearest_span_that_is_shown() {
    let seen = capture(|| {
        let layer = builder()
            .ids(true)
            .build()
            .with_filter(tracing::level_filters::LevelFilter::INFO);
        let neighbour = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        tracing::dispatcher::with_default(
            &dispatch(tracing_subscriber::registry().with(layer).with(neighbour)),
            || {
                let hidden = info_span!("request").in_scope(|| debug_span!("hidden"));
                info_span!("unrelated")
                    .in_scope(|| hidden.in_scope(|| info_span!("query").in_scope(|| ())));
            },
        )
    });
    assert_eq!(
        seen.all("query")[0].field("parent_id"),
        seen.all("request")[0].field("span_id")
    );
}
