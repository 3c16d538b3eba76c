//! The `log` crate's maximum level stays what the layers need.

use log::LevelFilter::{Debug, Info, Trace, Warn};
use nvtx_tests::program;
use tracing::Subscriber;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, prelude::*, registry};

fn fmt<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    tracing_subscriber::fmt::layer().with_writer(std::io::sink)
}

fn init_in_place(place: &str) {
    let (ours, info) = (nvtx_tracing::layer, || EnvFilter::new("info"));
    match place {
        "first" => registry()
            .with(ours())
            .with(fmt().with_filter(info()))
            .init(),
        "vec" => {
            let layers = vec![fmt().with_filter(info()).boxed(), ours()];
            registry().with(layers).init();
        }
        "last" => {
            let neighbour = registry().with(fmt().with_filter(info()));
            neighbour.with(Some(nvtx_tracing::layer())).init();
        }
        "before" => registry().with(ours()).with(info()).with(fmt()).init(),
        "vec before" => {
            let layers = registry().with(vec![ours()]);
            layers.with(fmt().with_filter(info())).init();
        }
        "global" => {
            let neighbour = registry().with(info()).with(fmt());
            neighbour.with(nvtx_tracing::layer()).init();
        }
        _ => {
            let filtered = registry().with(info()).with(nvtx_tracing::layer());
            filtered.with(fmt()).init();
        }
    }
}

#[test]
fn trace_records_are_not_evaluated_idle_or_recording() {
    let program = program(|| {
        let place = std::env::var("PLACE").unwrap();
        init_in_place(&place);
        if !nvtx::is_attached() && place != "between" {
            assert_eq!(log::max_level(), Info);
        }
        if place == "before" {
            tracing::info_span!("the first that a tool sees").in_scope(|| ());
        } else {
            log::trace!("the first that nobody wants");
        }
        assert_eq!(log::max_level(), Info);
        nvtx_tracing::allow_attach();
        if let Ok(recording) = nvtx_record::start("trace") {
            log::trace!("another");
            assert_eq!(log::max_level(), Info);
            recording.finish().unwrap();
        }
        log::trace!("the last");
        assert_eq!(log::max_level(), Info);
    });
    for place in [
        "first",
        "vec",
        "vec before",
        "last",
        "global",
        "before",
        "between",
    ] {
        program.env("PLACE", place).run();
        program.env("PLACE", place).raw_tool("").run();
    }
}

#[test]
fn a_recording_raises_it_only_while_it_lasts() {
    let program = program(|| {
        let quiet = fmt().with_filter(EnvFilter::new("warn"));
        registry().with(quiet).with(nvtx_tracing::layer()).init();
        assert_eq!(log::max_level(), Warn);
        let recording = nvtx_record::start("trace").unwrap();
        assert_eq!(log::max_level(), Debug);
        log::debug!("wanted");
        let report = recording.finish().unwrap();
        assert_eq!((&*report.rows[0].name, log::max_level()), ("wanted", Warn));
    });
    program.env("NVTX_FILTER", "debug").run();
}

#[test]
fn a_level_that_the_program_has_lowered_is_left_alone() {
    program(|| {
        init_in_place("last");
        log::set_max_level(Warn);
        nvtx_tool::capture(|| assert_eq!(log::max_level(), Warn));
    })
    .run();
}

#[test]
fn the_level_of_another_logger_is_left_alone() {
    struct TakesAll;
    impl log::Log for TakesAll {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, _: &log::Record<'_>) {}
        fn flush(&self) {}
    }
    program(|| {
        log::set_logger(&TakesAll).unwrap();
        log::set_max_level(Trace);
        let neighbour = registry().with(fmt().with_filter(EnvFilter::new("info")));
        tracing::subscriber::set_global_default(neighbour.with(nvtx_tracing::layer())).unwrap();
        nvtx_tracing::allow_attach();
        nvtx_tool::capture(|| tracing::info!("event"));
        assert_eq!(log::max_level(), Trace);
    })
    .run();
}
