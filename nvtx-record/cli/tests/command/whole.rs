//! A recording has all of the program, or says what it lacks. It has no secrets.

use crate::running::*;
use crate::*;
use nvtx_tests::program;
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

fn notes(program: &Program) -> String {
    summary(program)["notes"].to_string()
}

/// The child ends with this thread.
fn fork_worker(work: impl FnOnce()) {
    unsafe {
        if libc::fork() == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            work();
            libc::_exit(0);
        }
    }
}

#[test]
fn attach_records_the_workers_that_run_already_and_those_that_come() {
    let program = program(|| {
        for number in 0..3 {
            fork_worker(|| repeat(|| nvtx::mark!("early {number}")));
        }
        sleep(Duration::from_millis(100));
        println!("started");
        while !nvtx::Domain::global().is_enabled() {
            sleep(Duration::from_millis(1));
        }
        fork_worker(|| repeat(|| nvtx::mark!("late")));
        repeat(tick);
    });
    Running::until(&program, "started").assert_records("tick");
    for name in ["early 0", "early 1", "early 2", "late"] {
        assert!(
            row(&program, name)["count"].as_u64() > Some(0),
            "{name} is missing"
        );
    }
    assert_eq!(notes(&program), "[]");
}

#[test]
fn attach_goes_through_a_launcher_that_has_no_nvtx() {
    let program = program(|| repeat(tick)).under(["sh", "-c", "\"$@\"; exit", "sh"]);
    let mut running = Running::start(&program);
    running.assert_records("tick");
    running.choose_child();
}

#[test]
#[cfg(target_pointer_width = "64")]
#[cfg_attr(slowed, ignore = "a sanitizer allows fewer threads")]
fn attach_holds_ten_thousand_sleeping_threads() {
    let program = program(|| {
        be_ready();
        while !nvtx::Domain::global().is_enabled() {
            sleep(Duration::from_millis(1));
        }
        let (done, all_done) = std::sync::mpsc::channel();
        for _ in 0..10_000 {
            let done = done.clone();
            let work = move || {
                tick();
                done.send(()).unwrap();
                sleep(Duration::MAX);
            };
            std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn(work)
                .unwrap();
        }
        all_done.iter().take(10_000).count();
        std::process::exit(0);
    });
    Running::start(&program).command("attach", &[]).run();
    assert_eq!(rows(&program), ["10000 tick@"]);
    assert_eq!(notes(&program), r#"["the program has ended"]"#);
}

#[test]
fn a_child_that_outlives_the_program_is_named_or_waited_for() {
    let program = program(|| unsafe {
        tick();
        if libc::fork() == 0 {
            libc::close(1);
            libc::close(2);
            sleep(Duration::from_secs(2));
            nvtx::mark!("afterwards");
            libc::_exit(0);
        }
    });
    recorded(&program, &[]).run();
    assert!(
        notes(&program).contains("--wait-for-children"),
        "{}",
        notes(&program)
    );
    recorded(&program, &["--wait-for-children"]).run();
    assert_eq!(rows(&program), ["1 afterwards@", "1 tick@"]);
    assert_eq!(notes(&program), "[]");
}

#[test]
fn a_range_whose_end_was_dropped_is_not_called_open() {
    let program = program(|| {
        let _request = nvtx::range!("request");
        nvtx::scope!("outer");
        (0..100_000).for_each(|_| tick());
    });
    let outcome = recorded(&program, &["--max-size", "128K"]).run();
    assert!(!outcome.stderr.contains("Still open"), "{}", outcome.stderr);
    assert_eq!(summary(&program)["open"], serde_json::json!([]));
    assert!(
        notes(&program).contains("dropped events: outer, request"),
        "{}",
        notes(&program)
    );
}

#[test]
fn the_json_and_a_kept_log_say_that_a_recording_was_cut_short() {
    let program = program(|| repeat(|| (0..2000).for_each(|_| tick())));
    let running = Running::start(&program);
    running
        .command("attach", &["--max-size", "128K", "--keep-log"])
        .run();
    assert!(
        notes(&program).contains("size limit"),
        "{}",
        notes(&program)
    );
    let log = &files(&program, ".nvtxlog")[0];
    command(&program, &["report", log, "--json", "summary.json"]).run();
    assert!(
        notes(&program).contains("size limit"),
        "{}",
        notes(&program)
    );
}

#[test]
fn the_log_goes_where_it_is_told_and_a_ring_stays_off_the_disk() {
    let program = program(|| {
        tick();
        println!("in {}", std::env::var("NVTX_RECORD_LOG").unwrap());
    });
    let chosen = recorded(&program, &["--log-dir", "logs"]).run();
    assert!(chosen.stdout.contains("/logs/nvtx-"), "{}", chosen.stdout);
    let ring = recorded(&program, &["--ring", "128K", "--keep-log"]).run();
    let (_, folder) = ring.stdout.trim_end().rsplit_once("in /dev/shm/").unwrap();
    assert!(
        !std::path::Path::new("/dev/shm")
            .join(folder.lines().next().unwrap())
            .exists()
    );
    let kept = &files(&program, ".nvtxlog")[0];
    command(&program, &["report", kept, "--json", "summary.json"]).run();
    assert_eq!(rows(&program), ["1 tick@"]);
}

/// Whether any file in the folder, or in one of its logs, has this text.
fn has_text(folder: &std::path::Path, text: &[u8]) -> bool {
    folder.read_dir().unwrap().any(|entry| {
        let path = entry.unwrap().path();
        if path.is_dir() {
            return has_text(&path, text);
        }
        std::fs::read(path)
            .unwrap()
            .windows(text.len())
            .any(|part| part == text)
    })
}

#[test]
fn arguments_are_stored_only_on_request_and_logs_are_their_owners() {
    let program = program(|| tick()).args(["--skip=s3cret"]);
    recorded(&program, &["--keep-log"]).run();
    assert!(
        !has_text(&program.path("."), b"s3cret"),
        "the argument was stored"
    );
    let log = program.path(&files(&program, ".nvtxlog")[0]);
    let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!(mode(&log), 0o700);
    assert_eq!(files_in(&log, ".log").len(), 1);
    for file in files_in(&log, "") {
        assert_eq!(mode(&log.join(&file)), 0o600, "{file}");
    }
    recorded(&program, &["--arguments"]).run();
    assert!(
        summary(&program)["processes"]
            .to_string()
            .contains("s3cret")
    );
}

#[test]
fn a_title_names_its_process() {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    fn set_title(title: &std::ffi::CStr) {
        unsafe { program_invocation_name.copy_from(title.as_ptr().cast(), title.count_bytes() + 1) }
    }
    let program = program(|| {
        tick();
        nvtx_tests::in_fork(|| {
            set_title(c"app: worker 1 --key s3cret");
            tick();
        });
        nvtx_tests::in_fork(|| {
            unsafe { libc::prctl(libc::PR_SET_NAME, c"app-helper".as_ptr()) };
            tick();
        });
        set_title(c"app: master");
        std::process::exit(0);
    });
    recorded(&program, &[]).run();
    let names: Vec<_> = (0..3)
        .map(|index| summary(&program)["processes"][index]["name"].clone())
        .collect();
    assert_eq!(names, ["app: master", "app: worker 1", "app-helper"]);
}
