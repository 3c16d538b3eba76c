//! Fuzzes the reader of format 1. The tests of the recorder do that for format 2. Set
//! `PROPTEST_CASES` for a longer run.

use nvtx_record_format as format;
use nvtx_record_format::v1::{UNIT, chunk, kind, tag};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub(super) fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A log whose checksum is right, so that its records reach the parser.
fn log_of(records: &[u64]) -> Vec<u8> {
    let first = u64::from(chunk::MAGIC) | UNIT << 32;
    let sum = records
        .iter()
        .copied()
        .fold(chunk::checksum(0, first), chunk::checksum);
    let mut log = [
        &format::MAGIC[..],
        &1_u64.to_le_bytes(),
        &1_u64.to_le_bytes(),
    ]
    .concat();
    log.resize(UNIT as usize, 0);
    let commit = chunk::commit(chunk::HEADER_BYTES + 8 * records.len(), sum);
    log.extend(
        [first, commit]
            .iter()
            .chain(records)
            .flat_map(|word| word.to_le_bytes()),
    );
    log
}

fn convert(log: &[u8]) -> Result<crate::Report, crate::Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("1.log"), log).unwrap();
    let conversion = crate::Conversion::of(&folder.path().join("1.log"));
    let (logs, trace) = (
        conversion.find_logs()?.open()?,
        tempfile::tempfile().unwrap(),
    );
    Ok(conversion
        .run(logs, trace, "trace".as_ref(), &mut |_, _| Ok(()))?
        .report)
}

fn record(kind: u8, slot: u8, number: u32, body: &[u64]) -> Vec<u64> {
    [
        &[u64::from(kind)
            | u64::from(slot) << 8
            | (body.len() as u64) << 16
            | u64::from(number) << 32],
        body,
    ]
    .concat()
}

/// Mostly small numbers, which make sense as lengths, tags and ids, and the extremes.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![6 => 0..6_u64, 1 => u64::MAX - 2..=u64::MAX, 1 => any::<u64>()]
}

/// Records of the right shape with any numbers in them.
fn well_formed() -> impl Strategy<Value = Vec<u64>> {
    (kind::THREAD..=kind::THREAD_NAME, 0..3_u32, word(), word()).prop_map(|(kind, number, a, b)| {
        let value = [1, u64::from(b'v'), tag::INT + a % 4, b];
        let body = match kind {
            kind::THREAD | kind::THREAD_NAME => vec![a, 1, 0x1b],
            kind::TIME => vec![a >> 1],
            kind::LABEL => vec![a, b, 1, a % 128, 1, b % 128, 0],
            kind::START | kind::END => [&[a][..], &value].concat(),
            kind::DEFERRED => [&[a.min(b), a.max(b), 0][..], &value].concat(),
            kind::SAMPLE => [&[a, 0][..], &value].concat(),
            _ => value.into(),
        };
        record(kind, 0, number, &body)
    })
}

fn preamble() -> Vec<u64> {
    [
        record(kind::THREAD, 0, 1, &[1, 0]),
        record(kind::LABEL, 0, 0, &[0; 5]),
    ]
    .concat()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_order_of_whole_records_converts(records in prop::collection::vec(well_formed(), 0..60)) {
        let report = convert(&log_of(&[preamble(), records.concat()].concat())).unwrap();
        let text = report.to_string() + &report.to_json();
        prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{:?}", text);
    }

    #[test]
    fn any_words_give_a_report(
        records in prop::collection::vec(well_formed(), 1..20),
        changes in prop::collection::vec((any::<prop::sample::Index>(), word()), 1..4),
    ) {
        let mut words = [preamble(), records.concat()].concat();
        for (place, word) in changes {
            *place.get_mut(&mut words) = word;
        }
        let result = convert(&log_of(&words));
        prop_assert!(result.is_ok(), "{result:?}");
    }

    #[test]
    fn a_flipped_bit_in_a_chunk_is_noticed(
        records in prop::collection::vec(well_formed(), 1..20),
        place: prop::sample::Index,
        bit in 0..8_u8,
    ) {
        let mut log = log_of(&[preamble(), records.concat()].concat());
        let chunk_len = log.len() - UNIT as usize;
        log.resize(2 * UNIT as usize, 0);
        log[UNIT as usize + place.index(chunk_len)] ^= 1 << bit;
        let report = convert(&log).unwrap();
        prop_assert!(
            report.rows.is_empty() && report.notes[0].contains("is damaged"),
            "{report}"
        );
    }

    #[test]
    fn any_header_gives_a_report_or_an_error_that_names_the_file(
        header in prop::collection::vec(any::<u8>(), 0..600),
        keep in 0..16_usize,
    ) {
        let mut log = log_of(&preamble());
        log.splice(keep..keep + header.len(), header);
        match convert(&log) {
            Ok(report) => {
                let text = report.to_string();
                prop_assert!(report.rows.is_empty() && !text.contains('\x1b'), "{:?}", text)
            }
            Err(error) => prop_assert!(error.to_string().contains("1.log"), "{}", error),
        }
    }
}
