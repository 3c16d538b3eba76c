//! No output destroys anything.

use crate::*;
use nvtx_tests::program;

/// Runs the program, and gives the name of its log.
fn log_of(program: &Program) -> String {
    recorded(program, &["--keep-log"]).run();
    files(program, ".nvtxlog").remove(0)
}

fn read(program: &Program, name: &str) -> Vec<u8> {
    std::fs::read(program.path(name)).unwrap()
}

#[test]
fn neither_the_log_nor_the_other_output_is_written_over() {
    let program = program(|| nvtx::mark!("mark"));
    let log = log_of(&program);
    let file = program
        .path(&log)
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name();
    let (file, around) = (
        format!("{log}/{}", file.display()),
        format!("{log}/../nvtx.pftrace"),
    );
    let before = [read(&program, &file), read(&program, "nvtx.pftrace")];
    for (options, cause) in [
        (["--json", &file], "the log itself"),
        (["-o", &file], "the log itself"),
        (["--json", &around], "cannot both go"),
    ] {
        let outcome = command(&program, &["report", &log]).args(options).try_run();
        assert!(
            outcome.status.code() == Some(125) && outcome.stderr.contains(cause),
            "{}",
            outcome.stderr
        );
    }
    assert_eq!(
        [read(&program, &file), read(&program, "nvtx.pftrace")],
        before
    );
}

/// Runs a script in which `report` converts the log.
#[cfg(target_os = "linux")]
fn shell(program: &Program, log: &str, script: &str) -> nvtx_tests::Outcome {
    let script = format!(r#"report() {{ $TEST_RUNNER "$0" report {log} "$@"; }}; {script}"#);
    program
        .beside(["bash", "-ec", &script])
        .args([binary("nvtx-record")])
        .try_run()
}

#[test]
#[cfg(target_os = "linux")]
fn a_conversion_that_fails_or_is_killed_leaves_the_old_trace_and_nothing_else() {
    let program = program(|| (0..50_000).for_each(|_| nvtx::mark!("mark")));
    let log = log_of(&program);
    let (before, files) = (
        read(&program, "nvtx.pftrace"),
        program.path(".").read_dir().unwrap().count(),
    );
    for script in [
        "ulimit -f 100; report",
        "ulimit -f 100; trap '' XFSZ; report",
    ] {
        assert!(
            !shell(&program, &log, script).status.success(),
            "this succeeded: {script}"
        );
        assert!(
            read(&program, "nvtx.pftrace") == before
                && program.path(".").read_dir().unwrap().count() == files,
            "this changed the trace or left a file: {script}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn descriptors_pipes_and_links_are_written_through() {
    let program = program(|| nvtx::mark!("mark"));
    let log = log_of(&program);
    let script = "echo kept > appended; report --json /dev/stdout >> appended
        report -o /dev/stdout > redirected
        report -o /dev/fd/3 3> third
        mkfifo pipe; cat pipe > piped & report -o pipe; wait
        ln -s linked link; report -o link; test -L link
        report -o /dev/null --json /dev/null";
    let outcome = shell(&program, &log, script);
    assert!(outcome.status.success(), "{}", outcome.stderr);
    assert_eq!(
        read(&program, "appended"),
        [&b"kept\n"[..], &read(&program, "summary.json")].concat()
    );
    for name in ["redirected", "third", "piped", "linked"] {
        assert!(
            read(&program, name) == read(&program, "nvtx.pftrace"),
            "{name} differs"
        );
    }
}
