//! Logs that are cut off, damaged or still growing.

use crate::*;
use proptest::prelude::*;

/// A log of 20,000 marks and as many inner ranges, inside one outer range. Gives its file's bytes.
fn recorded() -> (Program, Vec<u8>) {
    let program = Program::new(std::env::current_exe().unwrap());
    let program = program.args([
        "--exact",
        "damaged_logs::the_program_to_record",
        "--include-ignored",
    ]);
    by_hand(&program)
        .env("NVTX_RECORD_MAX_BYTES", "1000000")
        .run();
    let bytes = std::fs::read(log_file(&program)).unwrap();
    (program, bytes)
}

#[test]
fn the_program_to_record() {
    nvtx::scope!("outer");
    let _long = nvtx::range!("long");
    for _ in 0..20_000 {
        nvtx::plain::scope("inner", || nvtx::mark!("mark"));
    }
    assert_eq!(
        nvtx::is_attached(),
        std::env::var_os("NVTX_RECORD_LOG").is_some()
    );
}

fn converted(program: &Program, bytes: &[u8]) -> Result<Report, Error> {
    std::fs::write(log_file(program), bytes).unwrap();
    convert(program)
}

#[test]
fn a_cut_log_gives_what_is_whole() {
    let (program, whole) = recorded();
    let counts = [0, 100, 8192, 9000, 70_001, 140_000].map(|len| {
        let report = converted(&program, &whole[..len]).unwrap();
        assert!(report.notes[0].contains("is cut off"), "at {len}: {report}");
        count(&report, "mark")
    });
    assert!(
        counts[2] == 0 && counts[2..].is_sorted_by(|a, b| a < b) && counts[5] < 20_000,
        "{counts:?}"
    );
}

#[test]
fn a_damaged_or_wiped_chunk_costs_only_its_own_events() {
    let (program, whole) = recorded();
    // The first chunk has the starts of the outer ranges. A later one is 32 KiB.
    for (damaged, most_lost) in [
        (9000..9001, 500),
        (70_000..70_001, 1700),
        (65_536..98_304, 1700),
    ] {
        let mut bytes = whole.clone();
        for byte in &mut bytes[damaged.clone()] {
            *byte = if damaged.len() == 1 { !*byte } else { 0 };
        }
        let report = converted(&program, &bytes).unwrap();
        assert!(
            (1..most_lost).contains(&(20_000 - count(&report, "mark"))),
            "{damaged:?}: {report}"
        );
        assert_eq!(
            (
                count(&report, "outer"),
                count(&report, "long"),
                report.open.len()
            ),
            (1, u64::from(damaged.start > 9000), 0),
            "{report}"
        );
        assert!(
            report.notes[0].ends_with("the events of 1 of its chunks are missing"),
            "{report}"
        );
    }
}

#[test]
fn a_bad_file_costs_that_file_and_alone_is_an_error() {
    let (program, whole) = recorded();
    let changed = |place: usize, byte| [&whole[..place], &[byte], &whole[place + 1..]].concat();
    let bad = [changed(0, b'x'), changed(8, 4), changed(33, 7)];
    let errors = bad
        .each_ref()
        .map(|bytes| converted(&program, bytes).unwrap_err());
    assert!(
        matches!(
            errors,
            [
                Error::NotALog(_),
                Error::Newer { .. },
                Error::Damaged { .. }
            ]
        ),
        "{errors:?}"
    );
    assert!(
        errors[1]
            .to_string()
            .ends_with("has log format 4, but this nvtx-record reads up to 3: upgrade it"),
        "{}",
        errors[1]
    );

    std::fs::write(log_file(&program), &whole).unwrap();
    for (bytes, name) in bad.iter().zip(["a", "b", "c"]) {
        std::fs::write(program.path(&format!("log/{name}.log")), bytes).unwrap();
    }
    let report = convert(&program).unwrap();
    assert_eq!(
        (count(&report, "mark"), report.notes.len()),
        (20_000, 3),
        "{report}"
    );
    assert!(
        report.notes[1].contains("b.log has log format 4"),
        "{report}"
    );
}

/// The changed word keeps the chunk's checksum right in half the cases, so that it reaches the
/// parser.
#[test]
fn no_changed_word_makes_the_reader_fail_or_stay_silent_about_a_loss() {
    let (program, mut whole) = recorded();
    whole.truncate(16_384);
    // Only the first chunk is left, so the header is made to say that.
    (whole[128], whole[160]) = (1, 1);
    whole.resize(32_768, 0);
    let marks = count(&converted(&program, &whole).unwrap(), "mark");
    let places = prop_oneof![0..130_usize, 2048..2100_usize, 2048..4000_usize];
    let words = prop_oneof![
        0..300_u32,
        any::<u32>(),
        (0..32_u32).prop_map(|bit| 1 << bit)
    ];
    proptest!(nvtx_tests::seeded(400), |(place in places, change in words, keeps_sum: bool)| {
        let mut bytes = whole.clone();
        let mut add = |place: usize, change: u32| {
            let word = &mut bytes.as_chunks_mut::<4>().0[place];
            *word = u32::from_le_bytes(*word).wrapping_add(change).to_le_bytes();
        };
        add(place, change);
        add(2048 + 7, if keeps_sum { change } else { 0 });
        match converted(&program, &bytes) {
            Ok(report) => {
                let is_whole = count(&report, "mark") == marks;
                let is_explained = !report.notes.is_empty();
                prop_assert!(keeps_sum || place < 2048 || is_whole || is_explained, "{report}");
            }
            Err(error) => prop_assert!(place < 26, "{error}"),
        }
    });
}

#[test]
fn a_growing_log_is_read_as_it_stood_at_the_start() {
    program(|| {
        marks(100_000);
        let mut last = (0, 0);
        let report = nvtx_record::convert("log", "trace", |done, total| {
            marks(50_000);
            last = (done, total);
        });
        assert_eq!((count(&report.unwrap(), "mark"), last.0), (100_000, last.1));
    })
    .tool(library("nvtx_record_inject"))
    .env("NVTX_RECORD_LOG", "log")
    .run();
}
