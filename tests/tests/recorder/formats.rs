//! Stored logs open for ever.

use crate::*;
use serde_json::Value;

/// The recorder of version 1.4.0 wrote these files, and its converter the summary beside them.
#[test]
fn logs_that_the_released_recorder_wrote_give_the_released_summary() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("logs");
    let report = nvtx_record::convert(
        stored.join("format-1"),
        Program::host("none").path("trace"),
        |_, _| (),
    )
    .unwrap();
    let ours: Value = serde_json::from_str(&report.to_json()).unwrap();
    let released: Value =
        serde_json::from_slice(&std::fs::read(stored.join("format-1.json")).unwrap()).unwrap();
    for key in ["version", "dropped", "notes"] {
        assert_eq!(ours[key], released[key], "{key}");
    }
    for list in ["rows", "open"] {
        let (ours, released) = (
            ours[list].as_array().unwrap(),
            released[list].as_array().unwrap(),
        );
        assert_eq!(ours.len(), released.len(), "{list}");
        for (our_row, row) in ours.iter().zip(released) {
            for (key, value) in row.as_object().unwrap() {
                // Beyond 128 ranges, each converter's percentile is within 1% of the truth.
                let is_estimate = key.starts_with('p')
                    && key.ends_with("_ns")
                    && row["count"].as_u64() > Some(128);
                let is_close = || {
                    our_row[key]
                        .as_u64()
                        .unwrap()
                        .abs_diff(value.as_u64().unwrap())
                        <= value.as_u64().unwrap() / 50
                };
                assert!(
                    our_row[key] == *value || is_estimate && is_close(),
                    "{key}: {our_row} for {row}"
                );
            }
        }
    }
}

#[test]
fn a_damaged_chunk_of_format_1_costs_only_that_chunk() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("logs/format-1/marks.log");
    let (folder, mut bytes) = (Program::host("none"), std::fs::read(stored).unwrap());
    let mut marks_in = |flipped: Option<usize>| {
        if let Some(place) = flipped {
            bytes[place] ^= 1;
        }
        std::fs::write(folder.path("log"), &bytes).unwrap();
        convert(&folder).unwrap()
    };
    let (whole, damaged) = (marks_in(None), marks_in(Some(70_000)));
    let lost = count(&whole, "tick") - count(&damaged, "tick");
    assert!(
        count(&whole, "tick") == 10_000 && (8000..8192).contains(&lost),
        "{whole}\n{damaged}"
    );
    assert!(
        damaged.notes[0].contains("is damaged near byte 65536"),
        "{damaged}"
    );
}

/// Built word by word from `docs/log-format.md`, with none of the crate's own definitions.
#[test]
fn a_log_of_format_1_opens() {
    let text = |text: &[u8; 8]| u64::from_le_bytes(*text);
    let head = |kind: u64, slot: u64, words: u64, number: u64| {
        kind | slot << 8 | words << 16 | number << 32
    };
    let records = [
        &[head(1, 0, 3, 77), 1, 4, text(b"main\0\0\0\0")][..],
        &[head(2, 0, 1, 0), 1 << 40],
        &[
            head(3, 9, 7, 1),
            0,
            0,
            4,
            text(b"step\0\0\0\0"),
            2,
            text(b"io\0\0\0\0\0\0"),
            0,
        ],
        &[head(4, 9, 4, 5), 1, text(b"n\0\0\0\0\0\0\0"), 1, 42],
        &[
            head(5, 1, 0, 1000),
            head(6, 9, 0, 1),
            head(7, 9, 1, 1),
            64,
            head(8, 0, 1, 300),
            64,
        ],
        &[
            head(9, 9, 3, 0),
            100,
            120,
            0,
            head(10, 9, 5, 0),
            u64::MAX,
            0,
            0,
            3,
            0.5_f64.to_bits(),
        ],
        &[
            head(11, 0, 3, 0),
            77,
            1,
            text(b"t\0\0\0\0\0\0\0"),
            head(4, 9, 0, 1),
        ],
    ]
    .concat();
    let first = text(b"CHNK\0\0\x01\0");
    let sum = [first].iter().chain(&records).fold(0_u64, |sum, word| {
        (sum.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    });
    let mut words = vec![text(b"NVTXLOG\0"), 1 | 9 << 32, 1, 131_072, 3, 1];
    words.resize(8192, 0);
    words.extend(
        [first, (16 + 8 * records.len() as u64) | sum >> 32 << 32]
            .iter()
            .chain(&records),
    );
    words.resize(16_384, 0);

    let folder = Program::host("none");
    std::fs::write(
        folder.path("log"),
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>(),
    )
    .unwrap();
    let report = convert(&folder).unwrap();
    let rows: Vec<_> = report
        .rows
        .iter()
        .map(|row| (row.kind, row.times.map(|times| times.total)))
        .collect();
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
    assert!(
        report.dropped == 3
            && report
                .to_string()
                .contains(r#"Still open in process 9, thread 77 "t": step@io"#),
        "{report}"
    );
}

/// Built word by word from `docs/log-format.md`, with a kind of record that no release knows.
#[test]
fn a_log_of_format_2_opens() {
    let text = |text: &[u8; 4]| u32::from_le_bytes(*text);
    let long = |kind: u32, bytes: u32| 3 | kind << 2 | bytes << 8;
    let records = [
        &[long(1, 40), 1, 9, 1, 1, 77, 0, 0, 1, 1, text(b"t\0\0\0")][..],
        &[long(2, 8), 0, 1],
        // These two labels are at words 26 and 28 of the chunk.
        &[long(3, 4), text(b"step")],
        &[
            long(4, 36),
            5,
            0,
            0,
            0,
            4,
            text(b"read"),
            2,
            text(b"io\0\0"),
            0,
        ],
        &[long(63, 5), 1, 2],
        &[1 | 5 << 2, 26 | 3 << 16, 0x81, 42, 0, 1005 << 2],
        &[2 | 1006 << 2, 26],
        &[long(9, 16), 1010, 28, 64, 0, long(10, 12), 1310, 64, 0],
        &[long(11, 24), 26, 100, 0, 120, 0, 0],
        &[long(12, 32), 26, 7, 0, 0, 0, 0x81, 3, 0],
        &[1 | 2000 << 2, 28],
    ]
    .concat();
    let sum = records.iter().fold(text(b"CHK2") + 8192 + 1, |sum, &word| {
        sum.wrapping_add(word)
    });
    let mut header = [0_u64; 1024];
    (header[0], header[1], header[4]) = (u64::from_le_bytes(*b"NVTXLOG\0"), 2 | 9 << 32, 8192);
    (header[16], header[20], header[40], header[41]) = (2, 1, 1 << 32, 3);
    let chunk = [
        u64::from(text(b"CHK2")) | 8192 << 32,
        1,
        0,
        (12 + records.len() as u64) | u64::from(sum) << 32,
        0,
        0,
    ];
    let mut bytes: Vec<_> = header
        .iter()
        .chain(&chunk)
        .flat_map(|word| word.to_le_bytes())
        .collect();
    bytes.extend(records.iter().flat_map(|word| word.to_le_bytes()));
    bytes.resize(16_384, 0);

    let folder = Program::host("none");
    std::fs::write(folder.path("log"), bytes).unwrap();
    let report = convert(&folder).unwrap();
    let rows: Vec<_> = report
        .rows
        .iter()
        .map(|row| (row.kind, &*row.name, row.times.map(|times| times.total)))
        .collect();
    let timed = [
        (Kind::Scope, "step", Some(1000)),
        (Kind::Range, "read", Some(300)),
        (Kind::Deferred, "step", Some(20)),
    ];
    assert_eq!(
        rows,
        [
            &timed[..],
            &[(Kind::Mark, "step", None), (Kind::Counter, "step", None)]
        ]
        .concat()
    );
    assert!(
        report.dropped == 3
            && report
                .to_string()
                .contains(r#"in process 9, thread 77 "t": read@io"#),
        "{report}"
    );
}
