//! Recording less under `run`: a window of time, some domains, or a ring with triggers.

use crate::*;
use nvtx_tests::program;
use std::thread::sleep;
use std::time::Duration;

#[test]
fn only_the_window_is_recorded_and_the_program_goes_on() {
    let program = program(|| {
        let evaluated = std::cell::Cell::new(true);
        // The command writes the summary as soon as the window has closed.
        while !std::path::Path::new("summary.json").exists() || evaluated.replace(false) {
            nvtx::scope!(payload: u8::from(!evaluated.replace(true)), "tick");
            sleep(Duration::from_millis(10));
        }
        nvtx::mark!("late");
        std::process::exit(7);
    });
    let delay = if nvtx_tests::is_slowed() {
        "4s"
    } else {
        "1.5s"
    };
    assert_eq!(
        recorded(&program, &["--delay", delay, "--duration", "500ms"])
            .try_run()
            .status
            .code(),
        Some(7)
    );
    let total = row(&program, "tick")["total_ns"].as_u64().unwrap();
    assert!(
        (100_000_000..500_000_000).contains(&total) && rows(&program).len() == 1,
        "{total}"
    );
    assert_eq!(summary(&program)["notes"], serde_json::json!([]));
}

#[test]
fn domains_are_chosen_by_name() {
    let program = program(|| {
        nvtx::scope!("scope");
        for name in ["io", "net"] {
            nvtx::scope!(domain: nvtx::Domain::named(name), "scope");
        }
    });
    for (options, expected) in [
        (&["--domain", "io"][..], &["1 scope@io"][..]),
        (&["--domain", "default,net"], &["1 scope@", "1 scope@net"]),
        (
            &["--exclude-domain", "io", "--exclude-domain", "default"],
            &["1 scope@net"],
        ),
    ] {
        recorded(&program, options).run();
        assert_eq!(rows(&program), expected);
    }
}

#[test]
fn triggers_save_traces_up_to_a_limit_that_is_stated() {
    let program = program(|| {
        for number in 0..3 {
            nvtx::mark!("before stall {number}");
            drop(nvtx::range!("request"));
            let request = nvtx::range!("request");
            sleep(Duration::from_millis(300));
            std::thread::spawn(|| drop(request)).join().unwrap();
            nvtx::plain::scope("other", || sleep(Duration::from_millis(300)));
        }
    });
    let outcome = recorded(
        &program,
        &[
            "--trigger",
            "request>200ms",
            "--max-triggers",
            "2",
            "-o",
            "app.pftrace",
        ],
    )
    .run();
    assert!(
        outcome.stderr.contains("--max-triggers allows only 2"),
        "{}",
        outcome.stderr
    );
    let has_mark = |trace: u32, mark: u32| {
        let trace = std::fs::read(program.path(&format!("app-trigger-{trace}.pftrace")))
            .unwrap_or_default();
        trace
            .windows(14)
            .any(|text| text == format!("before stall {mark}").as_bytes())
    };
    assert_eq!(
        [
            has_mark(1, 0),
            has_mark(1, 2),
            has_mark(2, 1),
            has_mark(3, 0)
        ],
        [true, false, true, false]
    );
}

#[test]
fn a_value_that_makes_no_sense_is_refused_with_an_example() {
    let program = Program::host("unused");
    for (option, value, example) in [
        ("--delay", "5", "250ms"),
        ("--ring", "lots", "1.5G"),
        ("--trigger", "request", "request>200ms"),
    ] {
        let outcome = command(&program, &["run", option, value, "--", "unused"]).try_run();
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains(example),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
#[cfg(windows)]
fn attach_says_that_it_needs_linux() {
    let outcome = command(&Program::host("unused"), &["attach", "4"]).try_run();
    assert!(
        outcome.status.code() == Some(125) && outcome.stderr.contains("Linux"),
        "{}",
        outcome.stderr
    );
}
