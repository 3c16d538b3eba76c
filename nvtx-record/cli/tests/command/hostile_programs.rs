//! The C programs of `tests/c/harm.c`, under the library that users get.

use crate::*;
use nvtx_tests::c_fixture;

/// Runs a case, which must succeed and leave no note. Gives its output and its rows after the
/// first.
fn run_case(case: &str) -> (String, Vec<String>) {
    let program = Program::new(c_fixture("harm")).args([case]);
    let outcome = recorded(&program, &[]).run();
    let notes = summary(&program)["notes"].as_array().unwrap().clone();
    let expected = if case == "daemon" {
        "outlived the recording"
    } else {
        "invalid text"
    };
    assert!(
        notes
            .iter()
            .all(|note| note.as_str().unwrap().contains(expected)),
        "{case}: {}",
        outcome.stderr
    );
    (
        outcome.stdout,
        rows(&program)
            .into_iter()
            .filter(|row| row != "10 first@")
            .collect(),
    )
}

#[test]
#[ignore = "needs the C fixtures"]
fn no_program_is_harmed_and_none_of_its_events_is_lost() {
    let exact = [
        ("fiber", &["100000 fiber@"][..]),
        ("stdout", &["2000000 work@"]),
        ("dup2", &["3000000 work@"]),
        ("descriptors", &["105000 work@"]),
        ("_Fork", &["20000 child@", "20000 parent@"]),
    ];
    for (case, expected) in exact {
        assert_eq!(run_case(case).1, expected, "{case}");
    }
    // These make a number of events that depends on their timing. The rest is a multiple of their
    // step.
    let steps = [
        ("cancel", "work", 100_000),
        ("handler", "tick", 200),
        ("interrupt", "tick", 200),
    ];
    for (case, name, step) in steps.into_iter().chain([
        ("longjmp", "after", 1000),
        ("jumps", "after", 1000),
        ("daemon", "daemon", 1),
    ]) {
        let rows = run_case(case).1;
        let count = rows
            .iter()
            .find_map(|row| row.strip_suffix(&format!(" {name}@"))?.parse::<u64>().ok());
        assert!(
            count.is_some_and(|count| count % step == 0),
            "{case}: {rows:?}"
        );
    }
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_statically_linked_program_runs_and_is_named() {
    let program = Program::new(c_fixture("static_program"));
    let outcome = recorded(&program, &[]).try_run();
    assert_eq!(
        (&*outcome.stdout, outcome.status.code()),
        ("survived\n", Some(125))
    );
    assert!(
        outcome.stderr.contains("it is statically linked"),
        "{}",
        outcome.stderr
    );
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_program_that_locks_all_its_memory_is_recorded() {
    let program = Program::new(c_fixture("lock_memory"));
    recorded(&program, &[]).run();
    assert_eq!(rows(&program), ["1000001 work@"]);
}

#[test]
#[ignore = "needs the C fixtures, and root"]
fn a_privileged_process_is_recorded_after_it_gives_up_its_rights_or_its_root() {
    assert_eq!(run_case("setuid").1, ["100000 server@", "100000 worker@"]);
    assert_eq!(run_case("chroot").1, ["100000 work@"]);
}

#[test]
#[ignore = "needs the C fixtures"]
fn a_new_threads_events_and_registrations_call_no_allocator_and_take_under_4_kib_of_stack() {
    let (allocations, rows) = run_case("allocator");
    assert_eq!(
        rows,
        [
            "20000 form@domain",
            "20000 invalid \u{FFFD}@",
            "20000 wide@"
        ]
    );
    assert_eq!(allocations, "0\n");
    let used: u32 = run_case("stack").0.trim().parse().unwrap();
    assert!(used < 4096, "{used} bytes of stack");
}
