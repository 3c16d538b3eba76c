//! Reads a summary's JSON, as we wrote it or as a shell or an editor saved it.

use serde_json::Value;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

/// No summary comes near this, so a larger file is not read to its end.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) rows: BTreeMap<Key, Row>,
    pub(super) dropped: u64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) name: String,
    pub(super) domain: String,
    /// A later release may have more kinds.
    pub(super) kind: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct Row {
    pub(super) count: u64,
    pub(super) times: Option<Times>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Times {
    pub(super) total: u64,
    pub(super) p50: u64,
    pub(super) p99: u64,
}

impl Summary {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let read = || {
            if path.is_dir() {
                return Err(format!("it is a folder. {FROM_A_LOG}"));
            }
            let mut bytes = Vec::new();
            let file = std::fs::File::open(path);
            file.and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes))
                .map_err(|error| error.to_string())?;
            Self::parse(&bytes)
        };
        read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode(bytes)?;
        let json: Value = serde_json::from_str(&text).map_err(|error| {
            match text.trim_start().chars().next() {
                None => "it is empty".into(),
                Some('{') if error.is_eof() => format!("it is cut off at line {}", error.line()),
                Some('{' | '[') => format!("it is not valid JSON: {error}"),
                Some(_) if text.contains("\"rows\"") => {
                    let first_line: String = text
                        .trim_start()
                        .lines()
                        .next()
                        .unwrap_or_default()
                        .chars()
                        .take(40)
                        .collect();
                    format!(
                        "it has other text before its JSON, beginning \"{first_line}\": remove \
                         that"
                    )
                }
                Some(_) => format!("it is not JSON. {FROM_A_LOG}"),
            }
        })?;
        let not_a_summary =
            |key| format!("it is JSON, but no summary of nvtx-record's: it has no \"{key}\"");
        if json["version"].is_string() {
            return Err("its numbers have been turned into text, as \"version\" shows".into());
        }
        let version = whole_number(&json["version"]).ok_or_else(|| not_a_summary("version"))?;
        if version != 1 {
            let remedy = if version > 1 { ": upgrade it" } else { "" };
            return Err(format!(
                "it has version {version}, but this nvtx-record reads version 1{remedy}"
            ));
        }
        let mut rows = BTreeMap::new();
        for (number, row) in (1..).zip(
            json["rows"]
                .as_array()
                .ok_or_else(|| not_a_summary("rows"))?,
        ) {
            if !row["process"].is_null() {
                return Err(
                    "its rows are split, and the ids in them differ from run to run: write it \
                     without --by"
                        .into(),
                );
            }
            let (key, row) = parse_row(row).map_err(|cause| format!("row {number} {cause}"))?;
            if rows.insert(key, row).is_some() {
                return Err(format!(
                    "row {number} has the kind, domain and name of an earlier one"
                ));
            }
        }
        Ok(Self {
            rows,
            dropped: whole_number(&json["dropped"]).unwrap_or(0),
        })
    }
}

const FROM_A_LOG: &str =
    "Give it what --json wrote, as in `nvtx-record report LOG --json summary.json`";

fn parse_row(row: &Value) -> Result<(Key, Row), String> {
    let text = |key| {
        row[key]
            .as_str()
            .map(String::from)
            .ok_or_else(|| format!("has no text for \"{key}\""))
    };
    let number =
        |key| whole_number(&row[key]).ok_or_else(|| format!("has no whole number for \"{key}\""));
    let key = Key {
        name: text("name")?,
        domain: text("domain")?,
        kind: text("kind")?,
    };
    let has_times =
        matches!(&*key.kind, "scope" | "range" | "deferred" | "span") || !row["p50_ns"].is_null();
    let times = || {
        Ok::<_, String>(Times {
            total: number("total_ns")?,
            p50: number("p50_ns")?,
            p99: number("p99_ns")?,
        })
    };
    let row = Row {
        count: number("count")?,
        times: has_times.then(times).transpose()?,
    };
    Ok((key, row))
}

/// Tools that rewrite JSON may give a large number as `1.5e9`.
fn whole_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| {
        value
            .as_f64()
            .filter(|number| *number >= 0.0)
            .map(|number| number.round() as u64)
    })
}

/// JSON begins with an ASCII character, so the zeros around that show the encoding, with or without
/// a mark.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [1..=255, 0, 0, 0, ..] => from_utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 1..=255, ..] => from_utf32(bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => from_utf16(bytes, u16::from_be_bytes),
        [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4, ..] => {
            Err("it is compressed: unpack it first".into())
        }
        _ => String::from_utf8(bytes.into()).map_err(|error| match bytes.trim_ascii_start() {
            [b'{', ..] | [0xEF, 0xBB, 0xBF, ..] => {
                format!(
                    "it is not UTF-8 at byte {}: save it as UTF-8 or UTF-16",
                    error.utf8_error().valid_up_to()
                )
            }
            _ => format!("it is not JSON. {FROM_A_LOG}"),
        }),
    }?;
    // Old editors end a file with Ctrl-Z.
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .trim_end_matches(['\u{1A}', '\0'])
        .into())
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
    char::decode_utf16(units)
        .collect::<Result<_, _>>()
        .map_err(|_| "it begins as UTF-16, but does not go on so".into())
}

fn from_utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, String> {
    let characters = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&four| char::from_u32(unit(four)));
    characters
        .collect::<Option<_>>()
        .ok_or_else(|| "it begins as UTF-32, but does not go on so".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const RELEASED: &str = include_str!("../../../../tests/logs/format-1.json");

    #[test]
    fn the_released_summary_reads_the_same_however_it_was_saved() {
        let text = RELEASED.replace("epoch", "époque 🚀");
        let expected = Summary::parse(text.as_bytes()).unwrap();
        let key = Key {
            name: "époque 🚀".into(),
            domain: "train".into(),
            kind: "deferred".into(),
        };
        assert_eq!(
            expected.rows[&key],
            Row {
                count: 5,
                times: Some(Times {
                    total: 395_669,
                    p50: 25_157,
                    p99: 300_077
                })
            }
        );
        for text in [text.replace('\n', "\r\n"), format!("\u{FEFF}{text}")] {
            let saved: [Vec<u8>; 5] = [
                text.bytes().collect(),
                text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                text.chars()
                    .flat_map(|c| u32::from(c).to_le_bytes())
                    .collect(),
                text.chars()
                    .flat_map(|c| u32::from(c).to_be_bytes())
                    .collect(),
            ];
            for bytes in &saved {
                assert_eq!(Summary::parse(bytes).as_ref(), Ok(&expected));
            }
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        let changed = |old, new| RELEASED.replacen(old, new, 1).into_bytes();
        let cases = [
            (Vec::new(), "is empty"),
            (RELEASED.as_bytes()[..300].into(), "cut off"),
            (b"\n\x04\x50\x01\xff".into(), "not JSON"),
            (b"{\"name\": \"caf\xe9\"}".into(), "not UTF-8"),
            (b"[1]".into(), "no summary"),
            (
                changed("{", "// saved today\n{"),
                "other text before its JSON",
            ),
            (
                changed("\"version\": 1", "\"version\": \"1\""),
                "turned into text",
            ),
            (changed("\"version\": 1", "\"version\": 2"), "upgrade"),
            (
                changed("\"p50_ns\": 25157", "\"p50_ns\": \"fast\""),
                "row 1 has no whole number for \"p50_ns\"",
            ),
            (changed("\"count\": 5", "\"process\": 5"), "without --by"),
        ];
        for (bytes, cause) in cases {
            let error = Summary::parse(&bytes).unwrap_err();
            assert!(error.contains(cause), "{error:?} lacks {cause:?}");
        }
    }

    proptest! {
        #![proptest_config(nvtx_tests::seeded(256))]

        #[test]
        fn a_damaged_summary_gives_rows_or_a_cause(
            place: prop::sample::Index,
            junk in prop::collection::vec(any::<u8>(), 0..4),
        ) {
            let mut bytes = RELEASED.as_bytes().to_vec();
            let place = place.index(bytes.len());
            bytes.splice(place..=place, junk);
            let outcome = Summary::parse(&bytes);
            prop_assert!(
                outcome.as_ref().map_or_else(
                    |cause| cause.contains(' '),
                    |summary| !summary.rows.is_empty()
                ),
                "{outcome:?}"
            );
        }
    }
}
