//! The size of the log, and what happens when it can have no more.

use crate::*;

#[test]
fn short_lived_threads_leak_neither_mappings_nor_disk() {
    let program = program(|| {
        for _ in 0..10_000 {
            std::thread::spawn(|| nvtx::plain::scope("thread", || ()))
                .join()
                .unwrap();
        }
        #[cfg(target_os = "linux")]
        {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(maps.matches(".log").count() <= 5, "{maps}");
        }
    });
    by_hand(&program).run();
    assert_eq!(convert(&program).unwrap().rows[0].count, 10_000);
    let len = log_file(&program).metadata().unwrap().len();
    assert!(len < 3 << 20, "{len} bytes");
}

#[test]
fn the_size_limit_stops_the_recording_with_a_count() {
    let program = program(|| marks(100_000));
    by_hand(&program)
        .env("NVTX_RECORD_MAX_BYTES", "200000")
        .run();
    let report = convert(&program).unwrap();
    assert!(
        report.dropped > 0
            && report.rows[0].count + report.dropped == 100_000
            && report.notes[0].contains("size limit"),
        "{report}"
    );
    let size = log_file(&program).metadata().unwrap().len();
    assert!(size <= 200_000, "{size} bytes");
}

#[test]
#[cfg(unix)]
fn a_file_size_limit_and_closed_descriptors_never_harm_the_program() {
    let program = program(|| unsafe {
        libc::setrlimit(
            libc::RLIMIT_FSIZE,
            &libc::rlimit {
                rlim_cur: 500_000,
                rlim_max: 500_000,
            },
        );
        marks(1);
        for descriptor in 3..100 {
            libc::close(descriptor);
        }
        let own = std::fs::File::create("own").unwrap();
        marks(99_999);
        assert_eq!(own.metadata().unwrap().len(), 0);
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert!(
        report.rows[0].count > 40_000 && report.rows[0].count + report.dropped == 100_000,
        "{report}"
    );
    assert!(
        report.notes[0].ends_with("size limit that `ulimit -f` sets"),
        "{report}"
    );
}

/// The program with its log on a file system of this size, which is copied to `log` afterwards.
#[cfg(target_os = "linux")]
fn on_small_disk(program: &Program, size: &str) -> Program {
    let script = format!(
        r#"mkdir disk && mount -t tmpfs -o size={size} none disk && "$@" && cp -a disk/log log"#
    );
    by_hand(program)
        .env("NVTX_RECORD_LOG", "disk/log")
        .under(["unshare", "--mount", "sh", "-c", &script, "sh"])
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to mount a small file system"]
fn a_full_disk_is_named_and_recording_goes_on_once_it_has_room() {
    let program = program(|| {
        nvtx::scope!("outer");
        let closed_meanwhile = nvtx::plain::push("closed meanwhile");
        let _ = std::fs::write("disk/filler", vec![1; 8 << 20]);
        marks(100_000);
        drop(closed_meanwhile);
        let opened_meanwhile = nvtx::plain::push("opened meanwhile");
        std::fs::remove_file("disk/filler").unwrap();
        std::thread::sleep(Duration::from_millis(5));
        for _ in 0..10_000 {
            nvtx::plain::scope("after", || ());
        }
        drop(opened_meanwhile);
        nvtx::mark!("last");
    });
    on_small_disk(&program, "4m").run();
    let report = convert(&program).unwrap();
    assert_eq!(count(&report, "mark") + report.dropped, 100_002, "{report}");
    let counts = [
        "outer",
        "closed meanwhile",
        "opened meanwhile",
        "after",
        "last",
    ]
    .map(|name| count(&report, name));
    assert_eq!(
        (counts, report.open.len(), report.notes.len()),
        ([1, 0, 0, 10_000, 1], 0, 1),
        "{report}"
    );
    assert!(
        report.notes[0].contains("could not grow: No space left on device"),
        "{report}"
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to mount a small file system"]
fn a_process_that_finds_a_full_disk_at_its_start_is_named() {
    let program = program(|| {
        let _ = std::fs::write("disk/filler", vec![1; 8 << 20]);
        marks(1);
    });
    on_small_disk(&program, "1m").run();
    let report = convert(&program).unwrap();
    assert!(
        report.notes[0].contains("could not record at all: No space left on device"),
        "{report}"
    );
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs root, to mount over the kernel's list of clocks"]
fn with_a_privileged_process_hiding_the_cycle_counter_the_recorder_does_not_use_it() {
    let program =
        program(|| nvtx::plain::scope("nap", || std::thread::sleep(Duration::from_millis(20))));
    let uses_cycles = |current: &str, available: &str| {
        let clocks = "/sys/devices/system/clocksource/clocksource0";
        let script = format!(
            "mount -t tmpfs none {clocks} && echo {current} >{clocks}/current_clocksource \
             && echo {available} >{clocks}/available_clocksource && \"$@\""
        );
        by_hand(&program)
            .under(["unshare", "--mount", "sh", "-c", &script, "sh"])
            .run();
        let total = convert(&program).unwrap().rows[0].times.unwrap().total;
        assert!(total >= 19_900_000, "{total} ns");
        // Word 3 of the header has the flags.
        std::fs::read(log_file(&program)).unwrap()[24] & 4 != 0
    };
    let verdicts = [
        ("tsc", "tsc hpet"),
        ("hpet", "hpet acpi_pm"),
        ("kvm-clock", "kvm-clock"),
        ("hpet", "tsc hpet"),
    ];
    assert_eq!(
        verdicts.map(|(current, available)| uses_cycles(current, available)),
        [true, false, false, false]
    );
}

#[test]
fn at_the_size_limit_a_quiet_thread_stops_when_a_busy_one_does() {
    let program = program(|| {
        let barrier = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                nvtx::mark!("before");
                _ = (barrier.wait(), barrier.wait());
                nvtx::mark!("after");
            });
            _ = (barrier.wait(), marks(100_000), barrier.wait());
        });
    });
    by_hand(&program)
        .env("NVTX_RECORD_MAX_BYTES", "200000")
        .run();
    let report = convert(&program).unwrap();
    assert_eq!((count(&report, "before"), count(&report, "after")), (1, 0));
    assert_eq!(count(&report, "mark") + report.dropped, 100_001);
    let trace = std::fs::read(program.path("trace")).unwrap();
    assert!(
        String::from_utf8_lossy(&trace).contains("the log is full"),
        "the trace does not show that the log filled"
    );
}

#[test]
fn a_payload_larger_than_a_chunk_is_cut_and_keeps_its_other_fields() {
    #[derive(nvtx::Payload)]
    struct Weights {
        values: Box<[f32; 1 << 20]>,
        afterwards: u8,
    }
    let program = program(|| {
        let values = vec![0.5; 1 << 20].into_boxed_slice().try_into().unwrap();
        nvtx::mark!(payload: &Weights { values, afterwards: 7 }, "weights");
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert_eq!((count(&report, "weights"), report.notes), (1, vec![]));
    let trace =
        String::from_utf8_lossy(&std::fs::read(program.path("trace")).unwrap()).into_owned();
    let found = [
        "values[20000]",
        "values[30000]",
        "afterwards",
        "nvtx.truncated",
    ]
    .map(|name| trace.contains(name));
    assert_eq!(found, [true, false, true, true]);
}

#[test]
#[cfg_attr(slowed, ignore = "a slow thread logs its CPU time at most events")]
fn a_pair_takes_under_16_bytes_with_a_thousand_hot_names() {
    let program = program(|| {
        let names: Vec<_> = (0..1000)
            .map(|number| format!("layer {number} forward"))
            .collect();
        for name in (0..400).flat_map(|_| &names) {
            nvtx::plain::scope(name, || ());
        }
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert!(count(&report, "layer # forward") == 400_000, "{report}");
    let len = log_file(&program).metadata().unwrap().len();
    assert!(len <= 16 * 400_000, "{len} bytes");
}

#[test]
#[cfg(unix)]
fn fork_handlers_and_exit_handlers_keep_the_log_whole_and_small() {
    let program = program(|| unsafe {
        extern "C" fn one() {
            marks(1);
        }
        extern "C" fn many() {
            marks(500);
        }
        libc::pthread_atfork(Some(one), Some(one), Some(one));
        libc::atexit(many);
        let barrier = std::sync::Barrier::new(80);
        std::thread::scope(|scope| {
            (0..80).for_each(|_| drop(scope.spawn(|| (one(), barrier.wait()))))
        });
        marks(20_000);
        nvtx_tests::in_fork(|| one());
    });
    by_hand(&program).run();
    assert_eq!(
        convert(&program).unwrap().rows[0].count,
        80 + 20_000 + 4 + 500
    );
    let on_disk =
        512 * std::os::unix::fs::MetadataExt::blocks(&log_file(&program).metadata().unwrap());
    assert!(on_disk < 8 << 20, "{on_disk} bytes");
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_that_grows_slowly_gets_no_huge_pages() {
    program(|| {
        let recording = nvtx_record::start("trace").unwrap();
        for _ in 0..32 {
            (0..16_000).for_each(|_| nvtx::mark!("tick"));
            std::thread::sleep(Duration::from_millis(12));
        }
        let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let of_log = Vec::from_iter(mappings.split(".log\n").skip(1));
        assert!(!of_log.is_empty(), "{mappings}");
        for mapping in of_log {
            let flags = mapping.lines().find(|line| line.starts_with("VmFlags:"));
            assert!(
                flags.is_none_or(|flags| !flags.contains(" hg")),
                "{flags:?}"
            );
        }
        assert_eq!(recording.finish().unwrap().rows[0].count, 32 * 16_000);
    })
    .run();
}
