//! What is recorded by default, under `NVTX_FILTER`, and for a tool that may attach.

use nvtx_tests::{program, seeded};
use nvtx_tool::capture;
use nvtx_tracing::__private::parse_filter;
use nvtx_tracing::builder;
use proptest::prelude::*;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span, debug, info, info_span, trace_span};
use tracing_subscriber::{prelude::*, registry};

fn outline(subscriber: impl tracing::Subscriber + Send + Sync) -> String {
    let work = || {
        let _request = info_span!("request").entered();
        trace_span!(target: "model::bert", "layer").in_scope(|| debug!(target: "model", "shape"));
        trace_span!("detail").in_scope(|| debug!("debug"));
        info!("info");
    };
    capture(|| tracing::subscriber::with_default(subscriber, work)).outline()
}

#[test]
fn the_variable_narrows_the_builders_filter_and_replaces_the_default() {
    let program = program(|| {
        let limited = || builder().filter(LevelFilter::DEBUG);
        let plain = outline(registry().with(nvtx_tracing::layer()));
        assert_eq!(plain, outline(builder().subscriber()));
        let bounded = outline(registry().with(limited().build()));
        assert_eq!(bounded, outline(limited().subscriber()));
        println!("[{plain}] [{bounded}]");
    });
    let by_default = "[request(layer detail info)] [request(shape debug info)]";
    for (filter, expected) in [
        ("", by_default),
        (
            "info, model=trace,",
            "[request(layer(shape) info)] [request(shape info)]",
        ),
        ("off", "[] []"),
        ("info,model=loud", by_default),
    ] {
        let outcome = program.env("NVTX_FILTER", filter).run();
        assert!(outcome.stdout.contains(expected), "{filter}: {outcome:?}");
        let complaints = outcome.stderr.matches("such as 'info,candle").count();
        assert_eq!(
            complaints,
            usize::from(filter.ends_with("loud")),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_filter_that_would_match_nothing_by_mistake_is_refused() {
    for text in [
        ",",
        "a=b=c",
        "a=",
        "=info",
        "a[span]=debug",
        "[span]",
        "info debug",
        "'info'",
    ] {
        assert!(
            parse_filter(text).unwrap_err().contains("such as"),
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn spaces_and_stray_commas_change_no_filter(
        target in "[a-z_]{6,9}(::[a-z]{1,5})?",
        gaps in prop::array::uniform3("[ ,]{0,3}"),
        noise in ".{0,20}",
    ) {
        let [before, between, after] = gaps;
        let filter = parse_filter(&format!("{before}warn,{between}{target}=debug{after}")).unwrap();
        prop_assert!(filter.would_enable(&target, &Level::DEBUG));
        prop_assert_eq!(filter.default_level(), Some(LevelFilter::WARN));
        if let Err(refusal) = parse_filter(&noise) {
            prop_assert!(refusal.contains("such as"));
        }
    }
}

fn init(kind: &str) {
    if kind == "layer" {
        let fmt = tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO);
        registry().with(fmt).with(nvtx_tracing::layer()).init();
    } else {
        nvtx_tracing::init();
    }
}

#[test]
fn after_allow_attach_stored_spans_are_kept_and_short_lived_ones_soon_are_not() {
    let program = program(|| {
        init(&std::env::var("KIND").unwrap());
        nvtx_tracing::allow_attach();
        let load = || -> Vec<Span> { (0..100).map(|n| trace_span!("layer", n)).collect() };
        drop([load(), load()]);
        drop(load());
        let model = load();

        let request = || trace_span!("request");
        let kept = (0..1000).filter(|_| !request().is_disabled()).count();
        assert!((1..100).contains(&kept), "{kept}");
        let seen = capture(|| request().in_scope(|| model[7].in_scope(|| ())));
        assert_eq!(seen.outline(), "request(layer)");
        assert_eq!(seen.all("layer")[0].field("n"), Some(&7.into()));
    });
    for kind in ["layer", "subscriber"] {
        program.env("KIND", kind).run();
    }
}
