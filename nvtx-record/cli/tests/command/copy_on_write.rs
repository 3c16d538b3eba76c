//! Recordings on a real Btrfs that fills up, where a store to a mapped file raises `SIGBUS`.

use crate::*;
use nvtx_tests::program;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const FILL: &str = "for n in 1 2 3; do sync -f disk; cat /dev/zero > disk/filler$n; done";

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
                    shell(FILL);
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
    assert!(!notes.contains("damaged"), "{notes}");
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

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn a_bus_error_that_the_program_survives_leaves_both_handlers_in_place() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: i32) {
        CALLS.fetch_add(1, Relaxed);
    }
    let program = program(|| unsafe {
        libc::signal(libc::SIGBUS, count as *const () as usize);
        nvtx::mark!("tick");
        for _ in 0..3 {
            libc::raise(libc::SIGBUS);
        }
        fill_the_disk_between(25_000);
        assert_eq!(CALLS.load(Relaxed), 3);
    });
    on_btrfs(&by_hand(&program)).run();
    command(&program, &["report", "log", "--json", "summary.json"]).run();
    assert_says_that_the_disk_filled(&program);
}

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn a_recording_can_end_on_a_full_disk() {
    let program = program(|| {
        let options = nvtx_record::Options::new().log_dir("disk/own");
        let recording = options.start("trace").unwrap();
        nvtx::mark!("tick");
        shell(FILL);
        assert_eq!(recording.finish().unwrap().rows[0].count, 1);
    });
    on_btrfs(&program).run();
}

#[test]
#[ignore = "needs root, mkfs.btrfs and a loop device"]
fn a_log_that_is_truncated_there_leaves_the_program_running() {
    let program = program(|| {
        let ticks = || (0..25_000).for_each(|_| nvtx::mark!("tick"));
        ticks();
        shell("truncate -s $SIZE disk/log/*.log");
        ticks();
        println!("ran on");
    });
    for size in ["0", "64K"] {
        let outcome = on_btrfs(&by_hand(&program.env("SIZE", size))).run();
        assert!(outcome.stdout.contains("ran on"), "{size}");
    }
}
