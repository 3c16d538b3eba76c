//! Reads a summary's JSON, as we wrote it or as a shell or an editor saved it.

use nvtx_record_convert::json;
use serde::Deserialize;
use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

/// No summary comes near this, so a larger file is not read to its end.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Summary {
    /// Without those of log events.
    pub(super) rows: Vec<Row>,
    pub(super) open: Vec<Open>,
    pub(super) dropped: u64,
    pub(super) notes: Vec<String>,
    /// Whether it tells log events from other marks, as the first releases did not.
    pub(super) knows_logs: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) name: String,
    pub(super) domain: String,
    /// A later release may have more kinds.
    pub(super) kind: String,
    /// The values that the rows are split by, as text.
    pub(super) fields: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Row {
    /// Its name is without the target.
    pub(super) key: Key,
    pub(super) target: Option<String>,
    pub(super) is_numbered: bool,
    /// Whether its times are the GPU's.
    pub(super) is_on_gpu: bool,
    pub(super) count: u64,
    pub(super) times: Option<Times>,
}

/// In nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Times {
    pub(super) total: f64,
    /// The part of that in no other range, if it is known.
    pub(super) own: Option<f64>,
    /// The parts in which its thread was running, and waiting for a CPU, if those are known.
    pub(super) running: Option<f64>,
    pub(super) runnable: Option<f64>,
    pub(super) mean: f64,
    pub(super) p50: f64,
    pub(super) p99: f64,
    /// The longest few that closed, the longest first. There is at least one.
    pub(super) slowest: Vec<f64>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Open {
    pub(super) key: Key,
    pub(super) age: Option<u64>,
}

/// All that a later version is sure to have.
#[derive(Deserialize)]
struct Versioned {
    version: Option<serde_json::Value>,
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
        let Versioned { version } = serde_json::from_str(&text).map_err(not_a_summary)?;
        match version.and_then(|version| version.as_f64()) {
            Some(version) if version != json::VERSION as f64 => {
                return Err(format!(
                    "it has version {version}, but this nvtx-record reads version 1: upgrade it"
                ));
            }
            _ => {}
        }
        let summary: json::Summary = serde_json::from_str(&text).map_err(not_a_summary)?;
        let (mut rows, mut keys) = (Vec::new(), HashSet::new());
        let knows_logs = summary.open_missing.is_some();
        for (number, row) in (1..).zip(summary.rows) {
            if row.place.process.is_some() {
                return Err(
                    "its rows are split, and the ids in them differ from run to run: write \
                            it without --by process and --by thread"
                        .into(),
                );
            }
            if row.level.is_some() {
                continue;
            }
            let row =
                Row::of(row).ok_or_else(|| format!("row {number} lacks some of its times"))?;
            if !keys.insert((row.key.clone(), row.target.clone())) {
                return Err(format!(
                    "row {number} has the kind, domain and name of an earlier one"
                ));
            }
            rows.push(row);
        }
        let open = |json::Open {
                        name,
                        domain,
                        kind,
                        age_ns,
                        ..
                    }| Open {
            key: Key {
                name,
                domain,
                kind,
                fields: String::new(),
            },
            age: age_ns.map(|age| age.0),
        };
        Ok(Self {
            rows,
            open: summary.open.into_iter().map(open).collect(),
            dropped: summary.dropped.0,
            notes: summary.notes,
            knows_logs,
        })
    }
}

impl Row {
    /// `None` if it lacks times that its kind has.
    fn of(row: json::Row) -> Option<Self> {
        let has_times = matches!(&*row.kind, "scope" | "range" | "deferred" | "span");
        let times = if has_times {
            Some(Times::of(&row)?)
        } else {
            Times::of(&row)
        };
        let qualifier = row.target.as_ref().map(|target| format!("{target}::"));
        let name = qualifier.and_then(|qualifier| row.name.strip_prefix(&qualifier));
        Some(Self {
            is_on_gpu: row.kind == "deferred" && row.gpu_ns.is_some(),
            key: Key {
                name: name.unwrap_or(&row.name).into(),
                domain: row.domain,
                kind: row.kind,
                fields: row
                    .fields
                    .map(|fields| serde_json::Value::from(fields).to_string())
                    .unwrap_or_default(),
            },
            target: row.target,
            is_numbered: row.numbered == Some(true),
            count: row.count.0,
            times,
        })
    }
}

impl Times {
    fn of(row: &json::Row) -> Option<Self> {
        let nanos = |whole: Option<json::Whole>| whole.map(|whole| whole.0 as f64);
        let (total, p99) = (nanos(row.total_ns)?, nanos(row.p99_ns)?);
        let closed = row
            .slowest
            .iter()
            .flatten()
            .filter(|slow| slow.open.is_none());
        let mut slowest: Vec<_> = closed.map(|slow| slow.duration_ns.0 as f64).collect();
        if slowest.is_empty() {
            slowest.push(nanos(row.max_ns).unwrap_or(p99));
        }
        Some(Self {
            total,
            own: nanos(row.own_ns.or(row.self_ns).flatten()),
            running: nanos(row.split.running_ns),
            runnable: nanos(row.split.runnable_ns),
            mean: nanos(row.mean_ns).unwrap_or(total / row.count.0.max(1) as f64),
            p50: nanos(row.p50_ns)?,
            p99,
            slowest,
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
        let row = expected
            .rows
            .iter()
            .find(|row| row.key.name == "époque 🚀")
            .unwrap();
        let times = row.times.as_ref().unwrap();
        assert_eq!(
            (&*row.key.domain, &*row.key.kind, row.count),
            ("train", "deferred", 5)
        );
        assert_eq!(
            [times.total, times.p50, times.p99],
            [395_669.0, 25_157.0, 300_077.0]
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
