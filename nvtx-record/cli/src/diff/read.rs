//! Reads a summary's JSON, as we wrote it or as a shell or an editor saved it.

use nvtx_record_convert::json;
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
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if !text.trim_start().starts_with('{') {
            return Err(format!("it does not begin as a summary does. {FROM_A_LOG}"));
        }
        if is_malformed {
            return Err(format!("it is not {}: save it as UTF-8", encoding.name()));
        }
        let value: serde_json::Value = serde_json::from_str(&text).map_err(not_a_summary)?;
        // A later version may have any other shape.
        match value["version"].as_f64() {
            Some(version) if version != json::VERSION as f64 => {
                return Err(format!(
                    "it has version {version}, but this nvtx-record reads version 1: upgrade it"
                ));
            }
            _ => {}
        }
        let summary: json::Summary = serde_json::from_str(&text).map_err(not_a_summary)?;
        let mut rows = BTreeMap::new();
        for (number, row) in (1..).zip(summary.rows) {
            if row.place.process.is_some() {
                return Err(
                    "its rows are split, and the ids in them differ from run to run: write \
                            it without --by"
                        .into(),
                );
            }
            let times = match (row.total_ns, row.p50_ns, row.p99_ns) {
                (Some(total), Some(p50), Some(p99)) => Some(Times {
                    total: total.0,
                    p50: p50.0,
                    p99: p99.0,
                }),
                _ if matches!(&*row.kind, "scope" | "range" | "deferred" | "span") => {
                    return Err(format!("row {number} lacks some of its times"));
                }
                _ => None,
            };
            let json::Row {
                name,
                domain,
                kind,
                count,
                ..
            } = row;
            if rows
                .insert(
                    Key { name, domain, kind },
                    Row {
                        count: count.0,
                        times,
                    },
                )
                .is_some()
            {
                return Err(format!(
                    "row {number} has the kind, domain and name of an earlier one"
                ));
            }
        }
        Ok(Self {
            rows,
            dropped: summary.dropped.0,
        })
    }
}

const FROM_A_LOG: &str =
    "Give it the JSON that --json wrote, as in `nvtx-record report LOG --json summary.json`";

fn not_a_summary(error: serde_json::Error) -> String {
    if error.is_eof() {
        format!("it is cut off at line {}", error.line())
    } else if error.is_data() {
        format!("it is JSON, but no summary of nvtx-record's: {error}")
    } else {
        format!("it is not valid JSON: {error}")
    }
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
        let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let saved: [Vec<u8>; 3] = [
            marked.bytes().collect(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in &saved {
            assert_eq!(Summary::parse(bytes).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        let changed = |old, new| RELEASED.replacen(old, new, 1).into_bytes();
        let cases = [
            (Vec::new(), "does not begin"),
            (RELEASED.as_bytes()[..300].into(), "cut off"),
            (b"\n\x04\x50\x01\xff".into(), "does not begin"),
            (b"{\"name\": \"caf\xe9\"}".into(), "not UTF-8"),
            (b"{}".into(), "no summary"),
            (changed("{", "// saved today\n{"), "does not begin"),
            (
                changed("\"version\": 1", "\"version\": \"1\""),
                "invalid type: string",
            ),
            (changed("\"version\": 1", "\"version\": 2"), "upgrade"),
            (
                changed("\"p50_ns\": 25157", "\"p50_ns\": \"fast\""),
                "invalid type: string \"fast\"",
            ),
            (
                changed("\"count\": 5", "\"count\": 5, \"process\": 5"),
                "without --by",
            ),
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
