//! The other layers' output is the same with ours as without, wherever ours stands.

use nvtx_tests::program;
use nvtx_tool::Capture;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use std::io::Write;
use std::sync::{Arc, Mutex};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span, Subscriber, debug, debug_span, info, info_span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::Identity;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, prelude::*, registry, reload};

/// What fmt has printed, and a line for each span that OpenTelemetry has exported.
#[derive(Clone, Debug, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl SpanExporter for Output {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        for span in spans {
            let is_root = span.parent_span_id == opentelemetry::SpanId::INVALID;
            let events: Vec<_> = span.events.iter().map(|event| &event.name).collect();
            let (name, fields) = (&span.name, &span.attributes);
            writeln!(
                self.clone(),
                "exported {name} {is_root} {fields:?} {events:?}"
            )
            .unwrap();
        }
        Ok(())
    }
}

impl Output {
    fn fmt<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let output = self.clone();
        tracing_subscriber::fmt::layer()
            .without_time()
            .with_ansi(false)
            .with_span_events(FmtSpan::FULL)
            .with_writer(move || output.clone())
    }

    fn open_telemetry<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let provider = SdkTracerProvider::builder().with_simple_exporter(self.clone());
        tracing_opentelemetry::layer()
            .with_tracked_inactivity(false)
            .with_tracer(provider.build().tracer("test"))
    }

    /// Gives the output of `scenario`, and the call sites that were switched on.
    fn of(&self, subscriber: impl Subscriber + Send + Sync) -> (String, Vec<&'static str>) {
        let evaluated = tracing::subscriber::with_default(subscriber, scenario);
        let bytes = std::mem::take(&mut *self.0.lock().unwrap());
        (String::from_utf8(bytes).unwrap(), evaluated)
    }
}

fn scenario() -> Vec<&'static str> {
    let mut evaluated = Vec::new();
    let mut note = |site| {
        evaluated.push(site);
        site
    };
    let request = info_span!("request", user = Empty).entered();
    let detail = debug_span!("detail", site = note("detail")).entered();
    Span::current().record("user", "ann");
    info!("{}", note("info"));
    debug!("{}", note("debug"));
    info!(target: "noisy", "{}", note("noisy"));
    info_span!(target: "noisy", "aside").in_scope(|| Span::current().record("user", "bob").id());
    info_span!(parent: Span::current(), "current").in_scope(|| ());
    info_span!(parent: &*detail, "explicit").in_scope(|| info!("adopted"));
    // A question that no event follows leaves the answers of per-layer filters behind.
    let is_verbose = tracing::enabled!(Level::DEBUG);
    info!(is_verbose, "asked");
    let stored = debug_span!("stored");
    drop(detail);
    drop(request);
    stored.in_scope(|| info!("after the request"));
    evaluated
}

const ALL: &str = "request(detail(info noisy aside current explicit(adopted) asked)) \
                   stored(after the request)";

/// Checks each place for our layer beside a neighbour against that neighbour alone.
fn check_all(with_tool: bool) {
    let output = Output::default();
    macro_rules! check {
        ($neighbour:expr, $ours:expr, $recorded:expr) => {
            let alone = output.of(registry().with($neighbour));
            assert!(alone.0.contains("info"), "{alone:?}");
            let capture = with_tool.then(|| Capture::start().unwrap());
            let together = [
                output.of(registry().with($neighbour).with($ours)),
                output.of(registry().with($ours).with($neighbour)),
                output.of(registry().with($neighbour).with(Some($ours))),
                output.of(registry().with(vec![$ours]).with($neighbour)),
                output.of(registry().with(vec![$neighbour, $ours])),
                output.of(registry().with(vec![$ours, $neighbour])),
                output.of(registry().with($neighbour.and_then($ours))),
                output.of(registry().with(Layer::and_then($ours, $neighbour))),
            ];
            let case = concat!(stringify!($neighbour), " and ", stringify!($ours));
            for (place, (printed, evaluated)) in together.into_iter().enumerate() {
                assert_eq!(printed, alone.0, "{case}, place {place}");
                assert!(
                    with_tool || evaluated == alone.1,
                    "{case}, place {place}: {evaluated:?}"
                );
            }
            if let Some(seen) = capture.map(Capture::finish) {
                // In the last place, tracing-subscriber applies the neighbour's level to both.
                // A late field of the request is a mark, if that was the current span.
                let outline = seen.outline().replace("(request)", "");
                let outline = outline
                    .replace("(request ", "(")
                    .replace("debug request", "debug");
                let recorded = [$recorded; 7].join(" ");
                assert!(
                    seen.is_balanced() && outline.starts_with(&recorded),
                    "{case}: {outline}"
                );
            }
        };
    }
    macro_rules! beside {
        ($($neighbour:expr),*) => {$(
            check!($neighbour.boxed(), nvtx_tracing::layer(), ALL);
            check!(
                $neighbour.boxed(),
                nvtx_tracing::builder().filter(EnvFilter::new("debug,noisy=off")).build(),
                "request(detail(info debug current explicit(adopted) asked)) \
                 stored(after the request)"
            );
        )*};
    }
    let all_but_noisy = || {
        Targets::new()
            .with_default(Level::TRACE)
            .with_target("noisy", None)
    };
    beside!(
        output.fmt(),
        output.fmt().with_filter(LevelFilter::INFO),
        output.fmt().with_filter(EnvFilter::new("info,noisy=off")),
        output.fmt().with_filter(all_but_noisy()),
        output.open_telemetry(),
        output.open_telemetry().with_filter(LevelFilter::INFO)
    );
}

#[test]
fn with_no_tool_it_hides_nothing_and_switches_nothing_on() {
    program(|| {
        check_all(false);
        let alone = Output::default().of(registry().with(nvtx_tracing::layer()));
        assert_eq!(alone.1, [""; 0]);
    })
    .run();
}

#[test]
fn with_a_tool_each_layer_gets_what_its_own_filter_allows() {
    program(|| check_all(true)).run();
}

/// Runs the check with no tool, with spans kept for one, and under one.
fn in_each_state(check: impl Fn()) {
    check();
    nvtx_tracing::allow_attach();
    check();
    nvtx_tool::capture(check);
}

#[test]
fn a_global_filter_holds_for_every_layer() {
    program(|| {
        let (output, global) = (Output::default(), || EnvFilter::new("info,noisy=off"));
        let alone = output.of(registry().with(global()).with(output.fmt()));
        in_each_state(|| {
            use nvtx_tracing::layer;
            let together = [
                output.of(registry().with(global()).with(output.fmt()).with(layer())),
                output.of(registry().with(global()).with(layer()).with(output.fmt())),
                output.of(registry().with(layer()).with(global()).with(output.fmt())),
                output.of(registry().with(layer()).with(output.fmt()).with(global())),
                output.of(registry().with(output.fmt().and_then(layer()).and_then(global()))),
            ];
            assert!(together.iter().all(|one| *one == alone), "{together:#?}");
        });
    })
    .run();
}

#[test]
fn ours_may_stand_first_under_any_two_others() {
    /// Beside a layer with no filter, tracing-subscriber itself loses the event after a question.
    fn lines(printed: &str) -> Vec<&str> {
        let lines = printed.lines();
        lines.filter(|line| !line.contains("asked")).collect()
    }
    let program = program(|| {
        let output = Output::default();
        macro_rules! check {
            ($seconds:tt, $($first:expr),*) => { $(check!(@ $first, $seconds);)* };
            (@ $first:expr, [$($second:expr),*]) => {$(
                let alone = output.of(registry().with($first).with($second));
                let ours = || nvtx_tracing::layer::<tracing_subscriber::Registry>();
                let together = [
                    output.of(registry().with(ours()).with($first).with($second)),
                    output.of(registry().with(Some(ours())).with($first).with($second)),
                    output.of(registry().with(vec![ours()]).with($first).with($second)),
                ];
                for (printed, _) in together {
                    assert_eq!(lines(&printed), lines(&alone.0), "{}", stringify!($first, $second));
                }
            )*};
        }
        let quiet = || EnvFilter::new("info,noisy=off");
        in_each_state(|| {
            check!(
                [output.fmt(), output.fmt().with_filter(quiet())],
                None::<Identity>,
                Identity::new(),
                quiet(),
                output.fmt(),
                output.fmt().with_filter(LevelFilter::WARN)
            );
        });
    });
    program.run();
    program.env("NVTX_FILTER", "info").run();
}

#[test]
fn a_filtered_layer_inside_reload_limits_no_other() {
    program(|| {
        let output = Output::default();
        macro_rules! quiet {
            () => {
                reload::Layer::new(output.fmt().with_filter(LevelFilter::WARN)).0
            };
        }
        let verbose = || output.fmt().with_filter(LevelFilter::INFO).boxed();
        let alone = output.of(registry().with(verbose()).with(quiet!())).0;
        assert!(alone.contains("info"), "{alone}");
        let seen = nvtx_tool::capture(|| {
            let first = registry().with(vec![nvtx_tracing::layer(), verbose()]);
            assert_eq!(output.of(first.with(quiet!())).0, alone);
            let last = registry().with(verbose()).with(quiet!());
            assert_eq!(output.of(last.with(nvtx_tracing::layer())).0, alone);
        });
        // The late field of the request is a mark.
        let recorded = ALL.replace("detail(", "detail(request ");
        assert_eq!(seen.outline(), format!("{recorded} {recorded}"));
    })
    .run();
}

#[test]
fn spans_that_only_the_level_would_have_disabled_stay_hidden() {
    program(|| {
        let output = Output::default();
        // Each of these makes the others' interest in every call site "sometimes".
        let by_span = || {
            output
                .fmt()
                .with_filter(EnvFilter::new("info,[other]=info"))
        };
        let with_absent = || {
            let fmt = output.fmt().with_filter(LevelFilter::INFO);
            registry().with(fmt).with(None::<Identity>)
        };
        let alone = [
            output.of(registry().with(by_span())),
            output.of(with_absent()),
        ];
        in_each_state(|| {
            let beside = output.of(registry().with(by_span()).with(nvtx_tracing::layer()));
            assert_eq!(beside.0, alone[0].0);
            assert_eq!(
                output.of(with_absent().with(nvtx_tracing::layer())).0,
                alone[1].0
            );
        });
    })
    .run();
}

#[test]
fn inside_reload_it_silences_nobody() {
    program(|| {
        let output = Output::default();
        let alone = output.of(registry().with(output.fmt()));
        in_each_state(|| {
            let (ours, _handle) = reload::Layer::new(nvtx_tracing::layer());
            assert_eq!(output.of(registry().with(output.fmt()).with(ours)), alone);
        });
    })
    .run();
}

#[test]
fn a_neighbour_whose_filter_is_reloaded_gets_the_new_level() {
    program(|| {
        let output = Output::default();
        let alone = [LevelFilter::INFO, LevelFilter::DEBUG].map(|level| {
            output
                .of(registry().with(output.fmt().with_filter(level)))
                .0
        });
        let (filter, handle) = reload::Layer::new(LevelFilter::INFO);
        let fmt = output.fmt().with_filter(filter);
        let both = Arc::new(registry().with(fmt).with(nvtx_tracing::layer()));
        both.init();
        nvtx_tool::capture(|| drop(scenario()));
        handle.reload(LevelFilter::DEBUG).unwrap();
        nvtx_tool::capture(|| drop(scenario()));
        assert_eq!(
            String::from_utf8_lossy(&output.0.lock().unwrap()),
            alone.concat()
        );
    })
    .run();
}

#[test]
fn a_hidden_span_still_has_its_parent_and_its_children() {
    program(|| {
        let fmt = Output::default().fmt().with_filter(LevelFilter::INFO);
        let ours = nvtx_tracing::builder().ids(true).build();
        registry().with(fmt).with(ours).init();
        let seen = nvtx_tool::capture(|| drop(scenario()));
        let field = |name, field| seen.all(name)[0].field(field).cloned();
        for (child, parent) in [
            ("detail", "request"),
            ("aside", "detail"),
            ("stored", "detail"),
        ] {
            assert!(field(child, "parent_id").is_some(), "{seen:?}");
            assert_eq!(
                field(child, "parent_id"),
                field(parent, "span_id"),
                "{child}"
            );
        }
    })
    .run();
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
