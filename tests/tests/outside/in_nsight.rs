//! The examples and some traps, in the real Nsight Systems' export.

use nvtx_tests::nsight::{Event, profile};
use nvtx_tests::{Program, example, in_fork, program};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn each<T: Ord>(events: &[&Event], part: impl Fn(&Event) -> T) -> Vec<T> {
    events
        .iter()
        .map(|event| part(event))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
#[ignore = "needs Nsight Systems"]
fn the_pipeline_has_its_names_nesting_threads_domains_colours_and_payloads() {
    let profile = profile(&Program::new(example("pipeline")), &[]);
    let (kernels, spans, reads) = (
        profile.all("scope", "kernel"),
        profile.all("scope", "process"),
        profile.all("scope", "read"),
    );
    assert_eq!(
        (kernels.len(), spans.len(), profile.complaints()),
        (48, 24, vec![])
    );
    assert!(
        spans.iter().all(|span| {
            span.domain == "tracing"
                && kernels
                    .iter()
                    .filter(|kernel| span.contains(kernel))
                    .count()
                    == 2
        }),
        "{spans:?} around {kernels:?}"
    );
    assert_eq!(
        each(&kernels, |kernel| kernel.thread_name.clone()),
        ["worker 0", "worker 1"]
    );
    assert_eq!(
        each(&kernels, |kernel| (
            kernel.color,
            kernel.registered,
            kernel.domain.len()
        )),
        [(Some(0xFF00_8000), true, 0)]
    );
    let read = |read: &Event| {
        format!(
            "{} {} {} {:x} {}",
            read.thread_name,
            read.domain,
            read.category_name,
            read.color.unwrap(),
            read.payload
        )
    };
    assert_eq!(each(&reads, read), ["loader io decode ff008080 65536"]);
    assert_eq!(
        each(&profile.all("range", "frame"), |frame| frame
            .payload
            .as_u64()
            .unwrap()),
        (0..24).collect::<Vec<_>>()
    );
    assert!(
        profile.all("scope", "pipeline")[0].contains(profile.all("mark", "finished")[0]),
        "{:?}",
        profile.events
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn a_literal_or_a_span_starts_a_capture() {
    for (trigger, name) in [("kernel", "kernel"), ("process@tracing", "process")] {
        let profile = profile(
            &Program::new(example("pipeline")),
            &["-c", "nvtx", "-p", trigger, "--capture-range-end=stop"],
        );
        assert!(
            !profile.all("scope", name).is_empty()
                && profile.events.iter().all(|event| event.name != "pipeline"),
            "{:?}",
            profile.events
        );
    }
}

#[test]
#[ignore = "needs Nsight Systems"]
fn a_filtered_out_domain_and_a_huge_name_disturb_nothing() {
    let program = program(|| {
        nvtx::scope!("parent");
        nvtx::plain::scope(
            nvtx::Event::new("filtered").domain(nvtx::Domain::named("off")),
            || nvtx::plain::scope(&"é".repeat(40_000), || ()),
        );
        nvtx::mark!("wanted {}", nvtx::Domain::named("off").is_enabled());
    });
    let profile = profile(&program, &["--nvtx-domain-exclude=off"]);
    assert_eq!(
        profile
            .events
            .iter()
            .map(|event| event.name.len())
            .collect::<Vec<_>>(),
        [6, nvtx::MAX_NAME_LEN, 12]
    );
    assert!(
        profile.all("scope", "parent")[0].contains(profile.all("mark", "wanted false")[0]),
        "{:?}",
        profile.events
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn literals_appear_in_a_forked_child() {
    let program = program(|| {
        static DOMAIN: nvtx::Domain = nvtx::Domain::new("d");
        let sites = || {
            nvtx::scope!("plain");
            nvtx::mark!(domain: DOMAIN, "keyed");
        };
        sites();
        // Nsight writes a process's events out in its exit handler.
        in_fork(|| {
            sites();
            std::process::exit(0)
        });
    });
    let profile = profile(
        &program.args(["--test-threads=1"]),
        &["--trace-fork-before-exec=true"],
    );
    assert_eq!(
        each(&profile.all("scope", "plain"), |event| event.thread).len(),
        2
    );
    assert_eq!(
        profile
            .all("mark", "keyed")
            .iter()
            .map(|event| &*event.domain)
            .collect::<Vec<_>>(),
        ["d", "d"]
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn telemetry_has_its_fields_counters_and_deferred_times() {
    let profile = profile(&Program::new(example("telemetry")), &[]);
    let (steps, epochs) = (
        profile.all("scope", "telemetry::step"),
        profile.all("range", "epoch"),
    );
    let expected = json!({
        "shard": "train-00",
        "epoch": 4,
        "phase": "Steady",
        "optimizer": "sgd",
        "shape": [10001, 2],
        "is last": "true",
    });
    assert_eq!(Value::from(steps[4].fields.clone()), expected);
    // Each epoch was timed around its step, and submitted after the last.
    for (number, (epoch, step)) in epochs.iter().zip(&steps).enumerate() {
        assert!(
            epoch.start - 20_000 < step.start
                && step.end < epoch.end + 20_000
                && epoch.fields["nvtx.payload"] == number,
            "{epoch:?} around {step:?}"
        );
        assert!(
            steps
                .get(number + 1)
                .is_none_or(|next| epoch.end < next.start + 20_000),
            "{epoch:?} overlaps the next step"
        );
    }
    let values = |name: &str| -> Vec<f64> {
        let samples = profile.query(&format!(
            "SELECT json_extract(data, '$.\"{name}\"') AS value FROM GENERIC_EVENTS
             ORDER BY timestamp"
        ));
        samples
            .iter()
            .filter_map(|sample| sample["value"].as_str()?.parse().ok())
            .collect()
    };
    assert_eq!(
        (epochs.len(), values("epochs left")),
        (5, vec![4.0, 3.0, 2.0, 1.0, 0.0])
    );
    assert!(
        (values("loss")[0] - 4.0).abs() < 0.01
            && (values("slope")[4] - 3.0).abs() < 0.01
            && values("offset")[4] == 1.0,
        "{:?}",
        ["loss", "slope", "offset"].map(values)
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn async_tasks_are_bars_and_slices_with_their_fields() {
    let profile = profile(&Program::new(example("async_tasks")), &[]);
    let (bars, slices, searches) = (
        profile.all("range", "request"),
        profile.all("scope", "request"),
        profile.all("scope", "search"),
    );
    assert_eq!(
        (
            bars.len(),
            profile.all("range", "search").len(),
            profile.complaints()
        ),
        (4, 12, vec![])
    );
    for bar in bars {
        let own: Vec<_> = slices
            .iter()
            .filter(|slice| slice.fields["id"] == bar.fields["id"])
            .collect();
        assert!(
            own.len() > 4
                && own.iter().all(|slice| bar.start <= slice.start
                    && slice.end <= bar.end
                    && slice.fields["route"] == "/primes"),
            "{bar:?} around {own:?}"
        );
    }
    assert!(
        searches
            .iter()
            .all(|search| slices.iter().any(|slice| slice.contains(search))),
        "{slices:?} around {searches:?}"
    );
    assert_eq!(
        each(&slices, |slice| (
            slice.thread_name.clone(),
            slice.registered
        )),
        [("server".into(), true)]
    );
    assert_eq!(
        profile
            .all("mark", "request")
            .iter()
            .map(|mark| mark.fields["found"].as_u64().unwrap())
            .sum::<u64>(),
        2668
    );
    assert_eq!(
        profile.all("mark", "request 3 was slow")[0].fields["limit"],
        "5ms"
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn the_switch_gives_nsight_whole_ranges_only() {
    let program = program(|| {
        nvtx::range_push!("closed while off");
        let started = nvtx::range_start!("ended while off");
        nvtx::set_enabled(false);
        nvtx::mark!("hidden");
        nvtx::range_pop!();
        nvtx::range_end!(started);
        nvtx::set_enabled(true);
        nvtx::range_push!("outer");
        nvtx::set_enabled(false);
        nvtx::range_push!("hidden");
        nvtx::set_enabled(true);
        nvtx::range_pop!();
        nvtx::mark!("inside");
        nvtx::range_pop!();
    });
    let profile = profile(&program, &[]);
    let names: Vec<_> = profile.events.iter().map(|event| &*event.name).collect();
    assert_eq!(
        (names, profile.complaints()),
        (
            vec!["closed while off", "ended while off", "outer", "inside"],
            vec![]
        )
    );
    assert!(
        profile.events[2].contains(&profile.events[3])
            && profile.events[1].end < profile.events[2].start,
        "{:?}",
        profile.events
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn ids_and_correlations_arrive_as_fields() {
    let program = program(|| {
        nvtx_tracing::builder().ids(true).init();
        let id: nvtx::Correlation = nvtx::Correlation(7);
        tracing::info_span!("parent").in_scope(|| {
            tracing::info_span!("child").in_scope(|| nvtx::mark!(payload: id, "mark"))
        });
    });
    let profile = profile(&program, &[]);
    let fields: Vec<_> = profile
        .events
        .iter()
        .map(|event| Value::from(event.fields.clone()))
        .collect();
    assert_eq!(
        fields,
        [
            json!({"span_id": 1}),
            json!({"span_id": 2, "parent_id": 1}),
            json!({"correlation": 7})
        ]
    );
    assert_eq!(
        (&*profile.events[2].name, profile.complaints()),
        ("mark", vec![])
    );
}
