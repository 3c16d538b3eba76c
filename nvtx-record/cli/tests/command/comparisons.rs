//! `nvtx-record diff` on recordings whose times the programs choose.

use crate::*;
use nvtx_tests::program;
use std::time::{Duration, Instant};

/// A range that takes exactly so many microseconds.
fn exactly(name: &str, micros: u64) {
    let start = Instant::now();
    nvtx::deferred::range(name, start, start + Duration::from_micros(micros));
}

fn is_worse() -> bool {
    std::env::var_os("WORSE").is_some()
}

/// Compares a plain run with a worse one. Gives whether that fails, and what it says.
fn compared(program: &Program, [old, new]: [&[&str]; 2]) -> (bool, String) {
    recorded(program, old).try_run();
    std::fs::rename(program.path("summary.json"), program.path("old.json")).unwrap();
    recorded(program, new).env("WORSE", "1").try_run();
    let diff = |new| command(program, &["diff", "old.json", new, "--fail-above", "20%"]);
    diff("old.json").run();
    let outcome = diff("summary.json").try_run();
    assert!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome:?}");
    (!outcome.status.success(), outcome.stdout + &outcome.stderr)
}

#[track_caller]
fn assert_leads(said: &str, verdict: &str, name: &str) {
    let first = said.lines().nth(1).unwrap();
    assert!(
        first.starts_with(verdict) && first.ends_with(name),
        "{said}"
    );
}

#[test]
fn a_tail_fails() {
    let program = program(|| {
        for number in 0..1000 {
            let tail = if is_worse() { 217_000 } else { 41_000 };
            exactly("request", if number % 50 == 0 { tail } else { 20_000 });
        }
    });
    let (fails, said) = compared(&program, [&[]; 2]);
    assert!(fails && said.contains("the p99 grew"), "{said}");
}

#[test]
fn a_mean_fails() {
    let program = program(|| {
        for number in 0..1000 {
            exactly(
                "request",
                if number % 500 == 0 && is_worse() {
                    2_000_000
                } else {
                    1000
                },
            );
        }
    });
    let (fails, said) = compared(&program, [&[]; 2]);
    assert!(fails && said.contains("the mean grew"), "{said}");
}

#[test]
fn numbered_names_fail_however_each_summary_has_them() {
    let program = program(|| {
        for step in 0..if is_worse() { 100 } else { 60 } {
            exactly(
                &format!("decode step={step}"),
                if is_worse() { 20_000 } else { 5000 },
            );
        }
    });
    for options in [[&[][..]; 2], [&["--by", "name"][..]; 2]] {
        let (fails, said) = compared(&program, options);
        assert!(fails, "{said}");
        assert_leads(&said, "slower", "decode step=#");
    }
}

#[test]
fn a_hang_fails() {
    let program = program(|| {
        take("request", 1);
        if is_worse() {
            nvtx::scope!("request");
            std::thread::sleep(Duration::from_secs(2));
            std::process::exit(0);
        }
    });
    let (fails, said) = compared(&program, [&[]; 2]);
    assert!(fails && said.contains("request now hangs"), "{said}");
}

#[test]
fn an_empty_recording_fails() {
    let program = program(|| exactly("request", 1));
    let (fails, said) = compared(&program, [&[], &["--domain", "other"]]);
    assert!(fails && said.contains("summary.json is empty"), "{said}");
}

#[test]
fn more_calls_are_listed_losses_are_flagged_and_log_messages_are_left_out() {
    let program = program(|| {
        nvtx_tracing::init();
        if is_worse() {
            for _ in 0..20_000 {
                tracing::warn!("retrying");
            }
        }
        for _ in 0..if is_worse() { 300 } else { 100 } {
            exactly("query", 1000);
        }
    });
    let (fails, said) = compared(&program, [&[], &["--ring", "128K"]]);
    assert_leads(&said, "calls", "query");
    assert!(
        !fails && !said.contains("retrying") && said.contains("overwritten"),
        "{said}"
    );
}

#[test]
fn the_range_whose_own_time_changed_comes_before_its_ancestors_in_any_domain() {
    let program = program(|| {
        nvtx_tracing::init();
        for _ in 0..5 {
            let _job = nvtx::range!("job");
            let _request = tracing::info_span!("request").entered();
            nvtx::scope!("handler");
            let leaf = nvtx::Event::new("leaf").domain(nvtx::Domain::named("library"));
            nvtx::plain::scope(leaf, || {
                std::thread::sleep(Duration::from_millis(if is_worse() { 200 } else { 1 }))
            });
        }
    });
    let (_, said) = compared(&program, [&[]; 2]);
    assert_leads(&said, "slower", "leaf@library");
    let (_, ancestors) = said.split_once("through the ranges inside them").unwrap();
    assert!(
        ancestors.contains("handler") && ancestors.contains("request"),
        "{said}"
    );
}
