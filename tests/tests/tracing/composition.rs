//! The layer beside other layers and filters, with and without a tool.

use nvtx_tests::program;
use nvtx_tool::Capture;
use std::sync::{Arc, Mutex};
use tracing::level_filters::LevelFilter;
use tracing::{debug, debug_span, info};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::{EnvFilter, Layer, prelude::*, registry};

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Gives what `fmt` printed and which call sites were switched on.
fn observe(
    subscriber: impl tracing::Subscriber + Send + Sync,
    output: &Output,
) -> (String, Vec<&'static str>) {
    let mut evaluated = Vec::new();
    let mut note = |site| {
        evaluated.push(site);
        site
    };
    tracing::subscriber::with_default(subscriber, || {
        let _span = debug_span!("span", site = note("span")).entered();
        info!("{}", note("info"));
        debug!("{}", note("debug"));
        info!(target: "noisy", "{}", note("noisy"));
    });
    (
        String::from_utf8(std::mem::take(&mut output.0.lock().unwrap())).unwrap(),
        evaluated,
    )
}

/// Checks each way of putting our layer beside a neighbour against that neighbour alone.
fn check_all(with_tool: bool) {
    let output = Output::default();
    macro_rules! fmt {
        () => {{
            let output = output.clone();
            tracing_subscriber::fmt::layer()
                .without_time()
                .with_writer(move || output.clone())
        }};
    }
    macro_rules! check {
        ($neighbour:expr, $ours:expr, $all:expr) => {
            let alone = observe(registry().with($neighbour), &output);
            assert!(alone.0.contains("info"), "{alone:?}");
            let capture = with_tool.then(|| Capture::start().unwrap());
            let together = [
                observe(registry().with($neighbour).with($ours), &output),
                observe(registry().with($ours).with($neighbour), &output),
                observe(registry().with($neighbour.and_then($ours)), &output),
                observe(registry().with(Layer::and_then($ours, $neighbour)), &output),
            ];
            for (order, (printed, evaluated)) in together.into_iter().enumerate() {
                let case = format!(
                    "{} and {}, order {order}",
                    stringify!($neighbour),
                    stringify!($ours)
                );
                assert_eq!(printed, alone.0, "{case}");
                assert!(with_tool || evaluated == alone.1, "{case}: {evaluated:?}");
            }
            if let Some(seen) = capture.map(Capture::finish) {
                // In the last order, tracing-subscriber applies the neighbour's level to both.
                assert!(
                    seen.is_balanced() && seen.outline().starts_with(&[$all; 3].join(" ")),
                    "{}: {}",
                    stringify!($neighbour),
                    seen.outline()
                );
            }
        };
    }
    macro_rules! beside {
        ($($neighbour:expr),*) => {$(
            check!($neighbour, nvtx_tracing::layer(), "span(info debug noisy)");
            check!(
                $neighbour, nvtx_tracing::builder().filter(LevelFilter::INFO).build(), "info noisy"
            );
            check!(
                $neighbour,
                nvtx_tracing::builder().filter(EnvFilter::new("debug,noisy=off")).build(),
                "span(info debug)"
            );
        )*};
    }
    beside!(
        fmt!(),
        fmt!().with_filter(LevelFilter::INFO),
        fmt!().with_filter(EnvFilter::new("info,noisy=off")),
        fmt!().with_filter(
            Targets::new()
                .with_default(LevelFilter::TRACE)
                .with_target("noisy", LevelFilter::OFF)
        )
    );

    // A global filter holds for every layer, wherever it stands.
    let global = || EnvFilter::new("info,noisy=off");
    let alone = observe(registry().with(global()).with(fmt!()), &output);
    let capture = with_tool.then(|| Capture::start().unwrap());
    assert_eq!(
        observe(
            registry()
                .with(global())
                .with(fmt!())
                .with(nvtx_tracing::layer()),
            &output
        ),
        alone
    );
    assert_eq!(
        observe(
            registry()
                .with(nvtx_tracing::layer())
                .with(fmt!())
                .with(global()),
            &output
        ),
        alone
    );
    assert_eq!(
        observe(
            registry().with(fmt!().and_then(nvtx_tracing::layer()).and_then(global())),
            &output
        ),
        alone
    );
    if let Some(capture) = capture {
        assert_eq!(capture.finish().outline(), "info info info");
    }
}

#[test]
fn with_no_tool_it_hides_nothing_and_switches_nothing_on() {
    program(|| {
        check_all(false);
        assert_eq!(
            observe(registry().with(nvtx_tracing::layer()), &Output::default()).1,
            [""; 0]
        );
    })
    .run();
}

#[test]
fn with_a_tool_each_layer_gets_what_its_own_filter_allows() {
    program(|| check_all(true)).run();
}

#[test]
fn a_tool_that_attaches_later_wakes_the_layer() {
    program(|| {
        registry().with(nvtx_tracing::layer()).init();
        let work = || debug_span!("span").in_scope(|| info!("event"));
        work();
        assert_eq!(nvtx_tool::capture(work).outline(), "span(event)");
    })
    .run();
}
