//! Recordings on a real Btrfs that fills up, where a store to a mapped file raises `SIGBUS`.

use crate::*;
use nvtx_tests::program;
use std::os::unix::process::ExitStatusExt;

fn shell(script: &str) {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).status().unwrap();
}

/// Makes so many events on each of four threads before the disk is full, and again after.
fn fill_the_disk_between(count: u32) {
    let full = std::sync::Barrier::new(4);
    let ticks = || (0..count).for_each(|_| nvtx::mark!("tick"));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                ticks();
                if full.wait().is_leader() {
                    shell("for n in 1 2 3; do sync -f disk; cat /dev/zero > disk/filler$n; done");
                }
                full.wait();
                ticks();
            });
        }
    });
    shell("rm disk/filler*; sync -f disk");
}

/// The program with a Btrfs at `disk`, and an overlay on that at `overlay`. A log that it leaves in
/// `disk/log` is copied to `log`.
fn on_btrfs(program: &Program) -> Program {
    let script = r#"truncate -s 120M image && mkfs.btrfs -qf image && mkdir -p disk overlay &&
        mount -o loop image disk && mkdir disk/lower disk/upper disk/work &&
        mount -t overlay -o lowerdir=disk/lower,upperdir=disk/upper,workdir=disk/work none overlay &&
        "$@" && if [ -d disk/log ]; then cp -a disk/log .; fi"#;
    program.under(["unshare", "--mount", "sh", "-c", script, "sh"])
}

fn by_hand(program: &Program) -> Program {
    let library = command(program, &["library", "private"]).run().stdout;
    let recorder = format!("NVTX_INJECTION64_PATH={}", library.trim());
    program.under(["env", &recorder, "NVTX_RECORD_LOG=disk/log"])
}

/// Btrfs finds a little more room now and then, so the cause may be a page or a chunk.
fn assert_says_that_the_disk_filled(program: &Program) {
    let notes = summary(program)["notes"].to_string();
    let is_said = notes.contains("when its disk filled up") || notes.contains("No space left");
    assert!(is_said && !notes.contains("size limit"), "{notes}");
    let count = row(program, "tick")["count"].as_u64().unwrap();
    assert!((1..200_000).contains(&count), "{count}");
}

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn by_default_the_log_is_elsewhere() {
    let program = program(|| fill_the_disk_between(25_000));
    for trace in ["disk/trace", "overlay/trace"] {
        on_btrfs(&recorded(&program, &["-o", trace, "--keep-log"])).run();
        assert_eq!(rows(&program), ["200000 tick@"]);
    }
}

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn a_log_that_is_there_stops_and_the_program_runs_on() {
    let program = program(|| fill_the_disk_between(25_000));
    on_btrfs(&by_hand(&program)).run();
    command(&program, &["report", "log", "--json", "summary.json"]).run();
    assert_says_that_the_disk_filled(&program);

    on_btrfs(&recorded(&program, &["--log-dir", "overlay"])).run();
    assert_says_that_the_disk_filled(&program);
}

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn the_programs_own_bus_errors_stay_its_own() {
    extern "C" fn exit_with_7(_: i32) {
        unsafe { libc::_exit(7) };
    }
    let program = program(|| unsafe {
        let has_handler = std::env::var("HANDLER").unwrap() == "yes";
        let handler = exit_with_7 as *const () as usize;
        libc::signal(
            libc::SIGBUS,
            if has_handler { handler } else { libc::SIG_DFL },
        );
        nvtx::mark!("tick");
        if std::env::var("CAUSE").unwrap() == "sent" {
            libc::raise(libc::SIGBUS);
        } else {
            let empty = libc::memfd_create(c"empty".as_ptr(), 0);
            let (anywhere, access) = (std::ptr::null_mut(), libc::PROT_READ);
            let page = libc::mmap(anywhere, 1, access, libc::MAP_SHARED, empty, 0);
            page.cast::<u8>().read_volatile();
        }
    });
    for cause in ["sent", "fault"] {
        // The shell says that a signal has ended it by adding 128.
        for (has_handler, code) in [("yes", 7), ("no", 128 + libc::SIGBUS)] {
            let program = program.env("CAUSE", cause).env("HANDLER", has_handler);
            let status = on_btrfs(&by_hand(&program)).try_run().status;
            assert_eq!(
                (status.code(), status.signal()),
                (Some(code), None),
                "{cause}"
            );
        }
    }
}
