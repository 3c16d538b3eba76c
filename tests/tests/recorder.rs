//! A program recording itself, and the limits of the log.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use nvtx_record::{Error, Kind, Report};
use nvtx_tests::{Program, example, library, program};
use std::time::{Duration, Instant};

fn by_hand(program: &Program) -> Program {
    let _ = std::fs::remove_dir_all(program.path("log"));
    program.tool(library("nvtx_record_inject")).env("NVTX_RECORD_LOG", "log")
}

fn convert(program: &Program) -> Result<Report, Error> {
    nvtx_record::convert(program.path("log"), program.path("trace"), |_, _| ())
}

fn log_file(program: &Program) -> std::path::PathBuf {
    program.path("log").read_dir().unwrap().next().unwrap().unwrap().path()
}

fn marks(count: u32) {
    (0..count).for_each(|_| nvtx::mark!("mark"));
}

#[test]
fn the_example_records_itself_unless_a_tool_is_attached() {
    let pipeline = Program::new(example("pipeline"));
    assert_eq!(
        (pipeline.raw_tool("").run().count(r##"RangePushEx(#"kernel""##), pipeline.path("pipeline.pftrace").exists()),
        (48, false)
    );
    let summary = pipeline.run().stdout;
    assert!(
        summary.lines().any(|line| line.starts_with("scope           48") && line.ends_with(" kernel")),
        "{summary}"
    );
    assert!(
        pipeline.path("pipeline.pftrace").exists()
            && pipeline.path(".").read_dir().unwrap().all(|entry| entry.unwrap().path().is_file())
    );
}

#[test]
fn the_summary_has_exact_statistics_and_self_time() {
    program(|| {
        assert!(matches!(nvtx_record::start("missing/trace"), Err(Error::Io { .. })));
        let (recording, start) = (nvtx_record::start("trace").unwrap(), Instant::now());
        for (name, count) in [("few", 100), ("many", 10_000)] {
            (1..=count).for_each(|length| nvtx::deferred::range(name, start, start + Duration::from_millis(length)));
        }
        let before = nvtx_tool::now();
        nvtx::plain::scope("outer", || {
            (0..2).for_each(|_| nvtx::plain::scope("inner", || std::thread::sleep(Duration::from_millis(20))))
        });
        let elapsed = nvtx_tool::now() - before;
        let report = recording.finish().unwrap();
        nvtx::mark!("too late");
        let times = |name: &str| report.rows.iter().find(|row| row.name == name).unwrap().times.unwrap();
        let (few, many, outer, inner) = (times("few"), times("many"), times("outer"), times("inner"));
        assert_eq!(
            [few.total, few.mean, few.p50, few.p99, few.max].map(|nanos| (nanos + 50_000) / 100_000),
            [50_500, 505, 500, 990, 1000]
        );
        assert!(many.p50.abs_diff(5_000_000_000) < 50_000_000 && many.p99.abs_diff(9_900_000_000) < 99_000_000);
        assert!(
            outer.self_time + inner.total == outer.total
                && inner.self_time == inner.total
                && (39_900_000..elapsed + 100_000).contains(&outer.total)
        );
        assert!(matches!(nvtx_record::start("again"), Err(Error::Unavailable(_))));
    })
    .run();
}

#[test]
fn ranges_that_cross_threads_and_names_past_the_bound_are_all_counted() {
    let program = program(|| {
        let (sender, ranges) = std::sync::mpsc::channel::<nvtx::RangeGuard>();
        // This thread's chunk comes first in the file, so its ends are read before their starts.
        nvtx::mark!("first");
        std::thread::spawn(move || {
            (0..12_000).for_each(|number| {
                sender.send(nvtx::range!("a long name {number:08} that differs in the middle")).unwrap()
            })
        });
        ranges.into_iter().for_each(drop);
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert_eq!((report.rows.len(), report.open.len()), (10_001, 0));
    assert_eq!(report.rows.iter().filter(|row| row.kind == Kind::Range).map(|row| row.count).sum::<u64>(), 12_000);
}

#[test]
fn short_lived_threads_leak_neither_mappings_nor_disk() {
    let program = program(|| {
        (0..10_000).for_each(|_| std::thread::spawn(|| nvtx::plain::scope("thread", || ())).join().unwrap());
        #[cfg(target_os = "linux")]
        assert!(std::fs::read_to_string("/proc/self/maps").unwrap().matches(".log").count() <= 3);
    });
    by_hand(&program).run();
    assert_eq!(convert(&program).unwrap().rows[0].count, 10_000);
    assert!(log_file(&program).metadata().unwrap().len() < 2 << 20);
}

#[test]
fn the_size_limit_stops_the_recording_with_a_count() {
    let program = program(|| marks(100_000));
    by_hand(&program).env("NVTX_RECORD_MAX_BYTES", "200000").run();
    let report = convert(&program).unwrap();
    assert!(
        report.dropped > 0
            && report.rows[0].count + report.dropped == 100_000
            && report.notes[0].contains("size limit"),
        "{report}"
    );
    assert!(log_file(&program).metadata().unwrap().len() <= 200_000);
}

#[test]
#[cfg(unix)]
fn a_file_size_limit_and_closed_descriptors_never_harm_the_program() {
    let program = program(|| unsafe {
        marks(1);
        (3..100).for_each(|descriptor| _ = libc::close(descriptor));
        let own = std::fs::File::create("own").unwrap();
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 500_000, rlim_max: 500_000 });
        marks(99_999);
        assert_eq!(own.metadata().unwrap().len(), 0);
    });
    by_hand(&program).run();
    let report = convert(&program).unwrap();
    assert!(report.rows[0].count > 40_000 && report.rows[0].count + report.dropped == 100_000, "{report}");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to mount a small file system"]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    let program = program(|| marks(1_000_000));
    let on_small_disk = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mkdir disk && mount -t tmpfs -o size=1m none disk && "$@" && cp -r disk log"#,
        "sh",
    ];
    by_hand(&program).env("NVTX_RECORD_LOG", "disk").under(on_small_disk).run();
    let report = convert(&program).unwrap();
    assert!(report.rows[0].count + report.dropped == 1_000_000 && report.notes[0].contains("disk full"), "{report}");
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
        std::thread::scope(|scope| (0..80).for_each(|_| drop(scope.spawn(|| (one(), barrier.wait())))));
        marks(20_000);
        nvtx_tests::in_fork(|| one());
    });
    by_hand(&program).run();
    assert_eq!(convert(&program).unwrap().rows[0].count, 80 + 20_000 + 4 + 500);
    assert!(program.path("log").read_dir().unwrap().all(|file| file.unwrap().metadata().unwrap().len() < 8 << 20));
}

#[test]
fn a_cut_log_gives_what_is_whole_and_a_damaged_or_newer_one_an_error() {
    let program = program(|| marks(20_000));
    by_hand(&program).run();
    let (path, whole) = (log_file(&program), std::fs::read(log_file(&program)).unwrap());
    let with = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = whole.clone();
        change(&mut bytes);
        std::fs::write(&path, bytes).unwrap();
        convert(&program)
    };
    let counts = [0, 100, 65_536, 70_001, 131_072, 140_000].map(|len| {
        let report = with(&|bytes| bytes.truncate(len)).unwrap();
        assert!(report.notes[0].contains("is cut off"), "{report}");
        report.rows.first().map_or(0, |row| row.count)
    });
    assert!(counts[2] == 0 && counts[2..].is_sorted_by(|a, b| a < b) && counts[5] < 20_000, "{counts:?}");
    assert!(matches!(with(&|bytes| bytes[70_000] ^= 1), Err(Error::Damaged { offset: 65_536, .. })));
    assert!(matches!(with(&|bytes| bytes[65_536..131_072].fill(0)), Err(Error::Damaged { .. })));
    assert!(matches!(with(&|bytes| bytes[0] = b'x'), Err(Error::NotALog(_))));
    assert!(
        with(&|bytes| bytes[8] = 2)
            .unwrap_err()
            .to_string()
            .ends_with("has log format 2, but this nvtx-record reads up to 1: upgrade it")
    );
}

/// Built word by word from `docs/log-format.md`, with none of the crate's own definitions.
#[test]
fn a_log_of_format_1_opens() {
    let text = |text: &[u8; 8]| u64::from_le_bytes(*text);
    let head = |kind: u64, slot: u64, words: u64, number: u64| kind | slot << 8 | words << 16 | number << 32;
    let records = [
        &[head(1, 0, 3, 77), 1, 4, text(b"main\0\0\0\0")][..],
        &[head(2, 0, 1, 0), 1 << 40],
        &[head(3, 9, 7, 1), 0, 0, 4, text(b"step\0\0\0\0"), 2, text(b"io\0\0\0\0\0\0"), 0],
        &[head(4, 9, 4, 5), 1, text(b"n\0\0\0\0\0\0\0"), 1, 42],
        &[head(5, 1, 0, 1000), head(6, 9, 0, 1), head(7, 9, 1, 1), 64, head(8, 0, 1, 300), 64],
        &[head(9, 9, 3, 0), 100, 120, 0, head(10, 9, 5, 0), u64::MAX, 0, 0, 3, 0.5_f64.to_bits()],
        &[head(11, 0, 3, 0), 77, 1, text(b"t\0\0\0\0\0\0\0"), head(4, 9, 0, 1)],
    ]
    .concat();
    let first = text(b"CHNK\0\0\x01\0");
    let sum = [first]
        .iter()
        .chain(&records)
        .fold(0_u64, |sum, word| (sum.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let mut words = vec![text(b"NVTXLOG\0"), 1 | 9 << 32, 1, 131_072, 3, 1];
    words.resize(8192, 0);
    words.extend([first, (16 + 8 * records.len() as u64) | sum >> 32 << 32].iter().chain(&records));
    words.resize(16_384, 0);

    let folder = Program::host("none");
    std::fs::write(folder.path("log"), words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).unwrap();
    let report = convert(&folder).unwrap();
    let rows: Vec<_> = report.rows.iter().map(|row| (row.kind, row.times.map(|times| times.total))).collect();
    assert_eq!(
        rows,
        [
            (Kind::Scope, Some(1000)),
            (Kind::Range, Some(300)),
            (Kind::Deferred, Some(20)),
            (Kind::Mark, None),
            (Kind::Counter, None)
        ]
    );
    assert!(report.dropped == 3 && report.to_string().contains(r#"Still open in process 9, thread 77 "t": step@io"#));
}
