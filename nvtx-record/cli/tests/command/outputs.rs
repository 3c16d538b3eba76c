//! No output destroys anything.

use crate::*;
use nvtx_tests::program;

/// Runs the program, and gives the name of its log.
fn log_of(program: &Program) -> String {
    recorded(program, &["--keep-log"]).run();
    files(program, ".nvtxlog").remove(0)
}

/// The file of that log which has the events.
fn events_in(program: &Program, log: &str) -> String {
    let [file] = &files_in(&program.path(log), ".log")[..] else {
        panic!("{log} does not have exactly one process");
    };
    format!("{log}/{file}")
}

/// What else is read from a log's folder.
const OTHER_PARTS: [&str; 4] = ["new.log", "samples.json", "notes.txt", "1-2-app.failed"];

fn read(program: &Program, name: &str) -> Vec<u8> {
    std::fs::read(program.path(name)).unwrap()
}

#[test]
fn neither_the_log_nor_the_other_output_is_written_over() {
    let program = program(|| nvtx::mark!("mark"));
    let log = log_of(&program);
    let (file, around) = (events_in(&program, &log), format!("{log}/../nvtx.pftrace"));
    // Under another name, only `report` knows the folder for a log.
    std::fs::create_dir(program.path("renamed")).unwrap();
    std::fs::copy(program.path(&file), program.path("renamed/1.log")).unwrap();
    for part in OTHER_PARTS {
        let output = format!("renamed/{part}");
        let outcome = command(&program, &["report", "renamed", "--json", &output]).try_run();
        assert_eq!(outcome.status.code(), Some(125), "{output}: {outcome:?}");
    }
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

#[test]
fn no_other_log_is_written_over_or_into_and_a_folders_name_makes_no_file() {
    let program = program(|| nvtx::mark!("mark"));
    let other = log_of(&program);
    let events = program.path(&events_in(&program, &other));
    std::fs::copy(events, program.path("copied")).unwrap();
    let before = read(&program, "copied");
    let mut outputs = vec!["copied".into(), "folder/".into()];
    outputs.extend(OTHER_PARTS.map(|part| format!("{other}/{part}")));
    for output in &outputs {
        let outcome = recorded(&program, &["-o", output]).try_run();
        assert_eq!(outcome.status.code(), Some(125), "{output}: {outcome:?}");
    }
    assert!(read(&program, "copied") == before, "the log has changed");
    assert_eq!(files(&program, "folder"), [""; 0]);
}

#[test]
fn a_log_with_no_events_leaves_the_older_trace_and_an_empty_window_says_what_it_is() {
    let program = program(|| nvtx::mark!("mark"));
    let log = log_of(&program);
    let before = read(&program, "nvtx.pftrace");
    std::fs::write(program.path("cut.log"), "NVTX").unwrap();
    let silent = recorded(&program, &[]).env("NVTX_DISABLE", "1");
    for empty in [command(&program, &["report", "cut.log"]), silent] {
        let said = empty.run().stderr;
        assert!(said.contains("the older nvtx.pftrace stays"), "{said}");
        assert!(
            read(&program, "nvtx.pftrace") == before,
            "the trace has changed"
        );
    }
    let said = command(&program, &["report", &log, "cut.log", "--from", "10s"])
        .run()
        .stdout;
    assert!(
        said.starts_with("No NVTX events were selected.") && !said.contains("format 1"),
        "{said}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_longest_name_works_and_the_command_for_an_odd_one_can_be_pasted() {
    let program = program(|| nvtx::mark!("mark"));
    let longest = "n".repeat(255);
    recorded(&program, &["-o", &longest]).run();
    assert_eq!(files(&program, "nnn"), [longest]);

    let said = recorded(&program, &["--keep-log", "-o", "it's\nodd"])
        .run()
        .stderr;
    let (_, log) = said
        .split_once("convert it with: nvtx-record report ")
        .expect(&said);
    let outcome = shell(&program, log.trim_end(), "report");
    assert!(outcome.status.success(), "{outcome:?}");
}
