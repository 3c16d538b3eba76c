//! Each reason why `attach` or `snapshot` cannot work is named, with its remedy.

use crate::running::*;
use crate::*;
use nvtx_tests::program;

#[track_caller]
fn assert_refused(command: &Program, words: &[&str]) {
    let outcome = command.try_run();
    assert!(
        words.iter().all(|word| outcome.stderr.contains(word)),
        "{}",
        outcome.stderr
    );
    assert_eq!(
        (outcome.status.code(), command.path("nvtx.pftrace").exists()),
        (Some(125), false)
    );
}

#[test]
fn a_program_that_is_not_ours_or_is_not_there() {
    let mut shell = Running::start(&Program::host("sh").args(["-c", "echo ready; exec sleep 60"]));
    shell.id = 0x7FFF_FFFF;
    assert_refused(&shell.command("attach", &[]), &["there is no process"]);
    shell.id = shell.child.id();
    // Yama may refuse before we can tell.
    let refusal = shell.command("attach", &[]).try_run().stderr;
    assert!(
        refusal.contains("nvtx 1.6") || refusal.contains("ptrace_scope is"),
        "{refusal}"
    );
}

#[test]
fn a_program_whose_events_are_disabled_or_taken() {
    let program = program(|| repeat(tick));
    for (program, words) in [
        (
            program.env("NVTX_DISABLE", "1"),
            ["NVTX_DISABLE", "without that"],
        ),
        (program.raw_tool(""), ["another NVTX tool", "without it"]),
        (
            program.tool("missing.so"),
            ["failed to use the tool", "without that variable"],
        ),
    ] {
        assert_refused(&Running::start(&program).command("attach", &[]), &words);
    }
    let running = Running::start(&program);
    assert_refused(
        &running.command("snapshot", &[]),
        &["is not being recorded", "--ring"],
    );
    let _first = running.attached(&["-o", "first"]);
    assert_refused(
        &running.command("attach", &[]),
        &["another recording", "wait"],
    );
    assert_refused(&running.command("snapshot", &[]), &["not into a ring"]);
}

#[test]
fn a_program_that_reaches_no_call_site_is_not_recorded_when_it_does() {
    let program = program(|| {
        tick();
        be_ready();
        wait_until(|| std::path::Path::new("go").exists());
        std::fs::write("state", (tick(), nvtx::is_attached()).1.to_string()).unwrap();
        repeat(tick)
    });
    let running = Running::start(&program);
    assert_refused(
        &running.command("attach", &["--timeout", "100ms"]),
        &["no NVTX call within 100ms", "allow_attach"],
    );
    std::fs::write(program.path("go"), "").unwrap();
    wait_until(|| std::fs::read(program.path("state")).is_ok_and(|state| state == b"false"));
    running.assert_records("tick");
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_privileged_process_is_closed_to_another_user() {
    let program = program(|| repeat(tick));
    let running = Running::start(&program);
    std::fs::copy(binary("nvtx-record"), program.path("nvtx-record")).unwrap();
    program.beside(["chmod", "777", "."]).run();
    let nobody = [
        "setpriv",
        "--reuid",
        "65534",
        "--regid",
        "65534",
        "--clear-groups",
        "./nvtx-record",
        "attach",
    ];
    let command = program.beside(nobody).args([running.id.to_string()]);
    assert_refused(&command, &["no permission", "sudo"]);
    let refusal = command.try_run().stderr;
    assert!(
        refusal.contains("ptrace_scope is") || refusal.contains("no Yama"),
        "{refusal}"
    );
}
