//! `nvtx-record attach` and `snapshot`. QEMU's user mode has no `/proc/PID/mem` of the guest's, so
//! `scripts/platforms` leaves these out there.

use crate::running::*;
use crate::*;
use nvtx::sys;
use nvtx_tests::{busy, example, function, library, program};
use std::ffi::c_char;
use std::time::Duration;
use tracing_subscriber::prelude::*;

#[test]
fn a_program_is_recorded_again_and_again_and_is_idle_in_between() {
    let program = program(|| {
        nvtx::name_thread!("named early");
        repeat(|| {
            nvtx::plain::scope("waiting", || std::thread::sleep(Duration::from_millis(5)));
            std::fs::write(
                if nvtx::is_attached() {
                    "attached"
                } else {
                    "idle"
                },
                "",
            )
            .unwrap();
        })
    });
    let running = Running::start(&program);
    for _ in 0..3 {
        running.assert_records("waiting");
        assert_eq!(summary(&program)["notes"], serde_json::json!([]));
        assert!(
            std::fs::read(program.path("nvtx.pftrace"))
                .unwrap()
                .windows(11)
                .any(|text| text == b"named early"),
            "the trace lacks the early name"
        );
        std::fs::remove_file(program.path("idle")).unwrap();
        wait_until(|| program.path("idle").exists() && !running.has_log_mapped());
    }
}

#[test]
fn ctrl_c_or_the_programs_death_ends_it_with_a_trace() {
    let program = program(|| repeat(tick));
    let running = Running::start(&program);
    for options in [&[][..], &["--ring", "1M"]] {
        let mut attached = running.attached(options);
        std::thread::sleep(Duration::from_millis(200));
        if options.is_empty() {
            attached.signal(libc::SIGINT)
        } else {
            running.signal(libc::SIGKILL)
        }
        assert!(
            attached.child.wait().unwrap().success()
                && row(&program, "tick")["count"].as_u64() > Some(0),
            "{:?}",
            rows(&program)
        );
        std::fs::remove_file(program.path("summary.json")).unwrap();
    }
}

#[test]
fn if_the_command_is_killed_the_program_goes_idle_by_itself() {
    let program = program(|| repeat(|| (0..1000).for_each(|_| tick())));
    let running = Running::start(&program);
    let descriptors = running.descriptors();
    for options in [&[][..], &["--ring", "1M"]] {
        drop(running.attached(options));
        wait_until(|| !running.has_log_mapped());
    }
    assert_eq!(running.descriptors(), descriptors);
    running.assert_records("tick");
}

#[test]
fn a_program_that_asks_before_each_event_or_makes_none_is_freed_too() {
    let program = program(|| {
        repeat(|| {
            if !std::path::Path::new("quiet").exists() && nvtx::Domain::global().is_enabled() {
                tick();
            }
        })
    });
    let running = Running::start(&program);
    running.assert_records("tick");
    wait_until(|| !running.has_log_mapped());
    let attached = running.attached(&[]);
    std::fs::write(program.path("quiet"), "").unwrap();
    std::thread::sleep(Duration::from_millis(100));
    drop(attached);
    std::fs::remove_file(program.path("quiet")).unwrap();
    running.assert_records("tick");
}

#[test]
fn a_program_with_only_spans_needs_one_line() {
    let program = program(|| {
        tracing_subscriber::registry()
            .with(nvtx_tracing::layer())
            .init();
        nvtx_tracing::allow_attach();
        repeat(|| tracing::info_span!("span").in_scope(|| ()))
    });
    let running = Running::start(&program);
    for _ in 0..2 {
        running.assert_records("span");
    }
}

#[test]
fn c_code_on_our_library_keeps_the_domains_and_strings_that_it_made_before() {
    let program = program(|| unsafe {
        let library = library("nvToolsExt");
        let domain = function::<extern "C" fn(*const c_char) -> usize>(
            &library,
            c"nvtxDomainCreateA",
        )(c"c".as_ptr());
        let register = function::<extern "C" fn(usize, *const c_char) -> sys::nvtxStringHandle_t>(
            &library,
            c"nvtxDomainRegisterStringA",
        );
        let mut attributes = sys::nvtxEventAttributes_t {
            version: 3,
            size: sys::NVTX_EVENT_ATTRIB_STRUCT_SIZE,
            messageType: sys::NVTX_MESSAGE_TYPE_REGISTERED,
            ..std::mem::zeroed()
        };
        attributes.message.registered = register(domain, c"registered".as_ptr());
        let push = function::<extern "C" fn(usize, &sys::nvtxEventAttributes_t) -> i32>(
            &library,
            c"nvtxDomainRangePushEx",
        );
        let pop = function::<extern "C" fn(usize) -> i32>(&library, c"nvtxDomainRangePop");
        repeat(|| {
            push(domain, &attributes);
            pop(domain);
            tick();
        })
    });
    Running::start(&program).assert_records("registered");
    assert!(
        row(&program, "registered")["domain"] == "c" && row(&program, "tick").is_object(),
        "{:?}",
        rows(&program)
    );
}

#[test]
fn a_snapshot_and_a_trigger_save_a_ring_while_it_is_written() {
    let program = program(|| {
        repeat(|| {
            tick();
            nvtx::scope!(domain: nvtx::Domain::named("io"), "read");
            if std::fs::remove_file("stall").is_ok() {
                std::thread::sleep(Duration::from_millis(600));
            }
        })
    });
    let running = Running::start(&program);
    let mut attached = running.attached(&[
        "--ring",
        "1M",
        "--trigger",
        "read@io>0.5s",
        "-o",
        "ring.pftrace",
    ]);
    std::fs::write(program.path("stall"), "").unwrap();
    wait_until(|| program.path("ring-trigger-1.pftrace").exists());
    running.command("snapshot", &[]).run();
    // It may have closed meanwhile.
    let nanos = [
        &row(&program, "read")["max_ns"],
        &summary(&program)["open"][0]["age_ns"],
    ]
    .map(Value::as_u64);
    assert!(
        nanos.iter().any(|nanos| *nanos > Some(499_000_000)),
        "{:?}",
        rows(&program)
    );
    attached.signal(libc::SIGTERM);
    let status = attached.child.wait().unwrap();
    assert!(status.success(), "{status}");

    // Under `run`, the command's own id will do.
    let mut launcher = Running::start(&recorded(&program, &["--ring", "1M"]));
    launcher.command("snapshot", &[]).run();
    assert!(
        row(&program, "tick")["count"].as_u64() > Some(0),
        "{:?}",
        rows(&program)
    );
    launcher.signal(libc::SIGTERM);
    launcher.child.wait().unwrap();
}

/// `scripts/platforms tsan` runs this under ThreadSanitizer.
#[test]
fn hundreds_of_attachments_leave_whole_traces_while_threads_start_and_exit() {
    attach_hundreds_of_times(program(|| stay_busy_beside(busy::annotate)));
}

#[test]
fn hundreds_of_attachments_leave_whole_traces_while_a_thread_forks_too() {
    let fork = || nvtx_tests::in_fork(busy::annotate);
    attach_hundreds_of_times(program(|| stay_busy_beside(fork)));
}

#[test]
fn hundreds_of_attachments_leave_whole_traces_while_a_thread_is_in_the_loader_too() {
    fn under_the_loaders_lock() {
        extern "C" fn annotate(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
            busy::annotate();
            1
        }
        unsafe { libc::dl_iterate_phdr(Some(annotate), std::ptr::null_mut()) };
        std::thread::sleep(Duration::from_micros(100));
    }
    attach_hundreds_of_times(program(|| stay_busy_beside(under_the_loaders_lock)));
}

/// Annotates for ever, while other threads come and go, flip the switch and repeat `also`.
fn stay_busy_beside(also: fn()) {
    busy::beside_threads([busy::in_new_thread, busy::flip_switch, also], || {
        repeat(busy::annotate)
    })
}

fn attach_hundreds_of_times(program: Program) {
    let mut running = Running::start(&program);
    let descriptors = running.descriptors();
    for round in 0..200 {
        running
            .command("attach", &["--duration", "3ms"])
            .args(&["--ring", "256K"][..round % 2 * 2])
            .args((round % 20 > 1).then_some("--no-sampling"))
            .run();
        let summary = summary(&program);
        let list = |key: &str| summary[key].as_array().unwrap().iter();
        busy::assert_whole(
            list("rows").map(|row| {
                (
                    row["name"].as_str().unwrap(),
                    row["count"].as_u64().unwrap(),
                )
            }),
            list("open")
                .filter(|open| open["kind"] != "span")
                .map(|open| {
                    (
                        open["thread"].as_u64().unwrap() as u32,
                        open["name"].as_str().unwrap(),
                    )
                }),
            &list("notes").map(Value::to_string).collect::<Vec<_>>(),
        );
    }
    running.assert_records("mark");
    wait_until(|| !running.has_log_mapped());
    assert_eq!(
        (running.child.try_wait().unwrap(), running.descriptors()),
        (None, descriptors)
    );
}

#[test]
#[ignore = "needs root, unshare, setpriv and strip"]
fn a_privileged_process_attaches_to_a_stripped_program_of_another_user_in_a_read_only_container() {
    let server = Program::host("sh");
    server
        .beside(["strip", "-o", "server"])
        .args([example("server")])
        .run();
    server.beside(["chmod", "755", "."]).run();
    let script = "mount -o remount,bind,ro / && mount -t tmpfs -o ro none /dev/shm && ! touch x && \
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./server 60";
    let contained = server.args(["-c", script]).under([
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "--mount-proc",
    ]);
    let mut running = Running::until(&contained, "serving as process 1\n");
    running.choose_child();
    for _ in 0..2 {
        running.assert_records("request");
    }
}

#[test]
#[ignore = "needs the right to debug a sibling, which Yama may give only to root"]
fn a_privileged_process_runs_the_manuals_commands_and_finds_the_stall() {
    let page = include_str!("../../../../docs/production.md");
    let mut sections = page.split("\n## ");
    let walk = sections
        .find(|section| section.starts_with("Catching a rare stall"))
        .unwrap();
    let commands = walk
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let script = commands
        .collect::<String>()
        .replace("cargo build --example server\n", "");
    let script = script.replace(
        "target/debug/examples/server",
        example("server").to_str().unwrap(),
    );
    let path = format!(
        "{}:{}",
        binary("nvtx-record").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let shell = Program::host("bash")
        .args(["-ec", &script])
        .env("PATH", path);
    let outcome = shell.run();
    assert!(
        outcome.stdout.contains("  reload model")
            && outcome.stderr.contains("saved slow-trigger-1.pftrace"),
        "{outcome:?}"
    );
    assert!(
        std::fs::read(shell.path("slow-trigger-1.pftrace"))
            .unwrap()
            .windows(12)
            .any(|text| text == b"reload model"),
        "the trace lacks the range that triggered it"
    );
}
