//! The program gets its signals as it would without the command, and the command says who has the
//! events.

use crate::*;
use nvtx_tests::program;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

#[test]
fn each_signal_arrives_once_whether_sent_to_the_group_or_to_the_command() {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: libc::c_int) {
        COUNT.fetch_add(1, SeqCst);
    }
    let program = program(|| {
        let (command, real_time) = (unsafe { libc::getppid() }, libc::SIGRTMIN() + 3);
        for signal in [
            libc::SIGTERM,
            libc::SIGINT,
            libc::SIGUSR1,
            libc::SIGWINCH,
            libc::SIGPIPE,
            libc::SIGXCPU,
            real_time,
        ] {
            unsafe { libc::signal(signal, count as *const () as libc::sighandler_t) };
            for target in [0, command, 0, 0, command] {
                unsafe { libc::kill(target, signal) };
                while COUNT.load(SeqCst) == 0 {
                    std::thread::yield_now();
                }
                std::thread::sleep(Duration::from_millis(60));
                assert_eq!(COUNT.swap(0, SeqCst), 1, "signal {signal} to {target}");
            }
        }
        nvtx::mark!("done");
    });
    let output = recorded(&program, &[])
        .command()
        .process_group(0)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(rows(&program), ["1 done@"]);
}

static COUNTED: AtomicU32 = AtomicU32::new(0);

fn count_each(signal: libc::c_int) {
    extern "C" fn count(_: libc::c_int) {
        COUNTED.fetch_add(1, SeqCst);
    }
    unsafe { libc::signal(signal, count as *const () as libc::sighandler_t) };
}

#[track_caller]
fn wait_for_count(wanted: u32) {
    for _ in 0..2000 {
        if COUNTED.load(SeqCst) < wanted {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    assert_eq!(COUNTED.swap(0, SeqCst), wanted);
}

#[track_caller]
fn run_as_a_job(program: &Program) {
    let output = recorded(program, &[])
        .command()
        .process_group(0)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_burst_arrives_whole_and_a_stop_that_the_program_handles_stops_nothing() {
    run_as_a_job(&program(|| {
        let (command, real_time) = (unsafe { libc::getppid() }, libc::SIGRTMIN() + 3);
        count_each(real_time);
        for _ in 0..100 {
            unsafe { libc::kill(command, real_time) };
        }
        wait_for_count(100);
        for signal in [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCHLD] {
            count_each(signal);
            unsafe { libc::kill(command, signal) };
            wait_for_count(1);
        }
    }));
}

#[test]
fn a_signal_to_the_commands_children_does_not_hide_a_later_one_to_the_command() {
    run_as_a_job(&program(|| {
        count_each(libc::SIGUSR1);
        let command = unsafe { libc::getppid() };
        let children = format!("kill -USR1 $(cat /proc/{command}/task/{command}/children)");
        Program::host("sh").args(["-c", &children]).run();
        wait_for_count(1);
        unsafe { libc::kill(command, libc::SIGUSR1) };
        wait_for_count(1);
    }));
}

#[test]
fn the_command_stops_and_continues_with_its_program() {
    let program = program(|| {
        unsafe { libc::kill(libc::getppid(), libc::SIGTSTP) };
        std::io::read_to_string(std::io::stdin()).unwrap();
    });
    let mut command = recorded(&program, &[]).command();
    let command = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null());
    let mut job = command.stderr(Stdio::null()).spawn().unwrap();
    let (id, mut status) = (job.id() as libc::pid_t, 0);
    unsafe { libc::waitpid(id, &raw mut status, libc::WUNTRACED) };
    assert!(
        libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == libc::SIGTSTP,
        "{status:#x}"
    );
    // However closely a continuation follows a stop, both must end up running.
    for micros in 0..50 {
        unsafe { libc::kill(-id, libc::SIGTSTP) };
        std::thread::sleep(Duration::from_micros(micros));
        unsafe { libc::kill(-id, libc::SIGCONT) };
        std::thread::sleep(Duration::from_millis(micros % 15));
    }
    let status = job.wait().unwrap();
    assert!(status.success(), "{status}");
}

#[test]
fn a_file_named_like_a_profiler_or_a_missing_library_is_no_other_tool() {
    let silent = Program::host("echo").args(["results/ncu.csv"]);
    let said = recorded(&silent.tool("/missing/tool.so"), &[]).run().stderr;
    assert!(
        said.contains("Check that") && !said.contains("another tool"),
        "{said}"
    );
}

#[test]
fn a_signal_that_ends_the_whole_group_still_leaves_the_trace() {
    use std::os::unix::process::ExitStatusExt;
    let program = program(|| {
        nvtx::scope!("waiting");
        unsafe { libc::kill(0, libc::SIGTERM) };
        std::thread::sleep(Duration::from_secs(60));
    });
    let output = recorded(&program, &[])
        .command()
        .process_group(0)
        .output()
        .unwrap();
    assert_eq!(
        (
            output.status.signal(),
            &summary(&program)["open"][0]["name"]
        ),
        (Some(libc::SIGTERM), &"waiting".into())
    );
}

#[test]
fn the_program_inherits_what_is_ignored_and_what_is_blocked() {
    let program = Program::host("grep").args(["-E", "^Sig(Ign|Blk)", "/proc/self/status"]);
    // QEMU handles SIGHUP itself, so nothing that it starts finds that signal ignored.
    let ignore = match launcher() {
        None => "--ignore-signal=PIPE,HUP,CHLD",
        Some(_) => "--ignore-signal=PIPE,CHLD",
    };
    for setup in ["--", ignore, "--block-signal=USR1,TERM"] {
        // An emulator keeps the last few signals for itself.
        let usual = |program: &Program| {
            program
                .under(["env", setup])
                .run()
                .stdout
                .lines()
                .map(|line| line[17..].to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(usual(&recorded(&program, &[])), usual(&program), "{setup}");
    }
}

#[test]
fn another_tool_is_named_whether_it_is_replaced_or_takes_the_events() {
    let program = program(|| {
        nvtx::mark!("mark");
        std::thread::sleep(Duration::from_secs(1));
    });
    let other = nvtx_tests::library("raw_tool");
    let replaced = recorded(&program.tool(&other), &[]).run().stderr;
    assert!(
        replaced.contains("replaced another tool (libraw_tool.so)"),
        "{replaced}"
    );
    let script = format!(r#"export {}="$0"; exec "$@""#, nvtx_sys::PATH_VARIABLE);
    let taken = recorded(&program.under([&other]).under(["sh", "-c", &script]), &[])
        .run()
        .stderr;
    assert!(
        taken.contains("no other tool, such as Nsight Systems"),
        "{taken}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs Nsight Systems"]
fn under_and_around_nsight_it_says_who_has_the_events() {
    let program = program(|| nvtx::mark!("mark"));
    let profile = nvtx_tests::nsight::profile(&recorded(&program, &[]), &[]);
    let said = format!("{}{}", profile.outcome.stdout, profile.outcome.stderr);
    let (expected, ours) = if profile.events.is_empty() {
        ("replaced another tool", 1)
    } else {
        ("took the events", 0)
    };
    assert!(
        said.contains(expected) && !said.contains("Check that") && rows(&program).len() == ours,
        "{said}"
    );

    let nsys = [
        &*nvtx_tests::outside_tool("NSYS"),
        "profile",
        "-t",
        "nvtx",
        "-s",
        "none",
        "-o",
        "inner",
    ]
    .map(String::from);
    let said = recorded(&program.under(nsys), &[]).run().stderr;
    assert!(
        said.contains("another tool (nsys) took the events") && !said.contains("Check that"),
        "{said}"
    );
}
