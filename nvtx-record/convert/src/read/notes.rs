//! The sentences in which a report says what is missing.

use crate::report::DeviceCounts;
use crate::report::text::time;
use nvtx_record_format::v3::{Loss, limit};
use nvtx_tool::{Fault, Unsupported};
use std::path::Path;

pub(super) fn who(process: u32, program: &str) -> String {
    format!("process {process} ({program})")
}

/// The chunks of one file that could not be used.
#[derive(Default)]
pub(super) struct Damage {
    pub(super) chunks: u64,
    first: Option<(u64, &'static str)>,
}

impl Damage {
    pub(super) fn add(&mut self, offset: u64, problem: &'static str) {
        self.chunks += 1;
        self.first.get_or_insert((offset, problem));
    }

    /// `wiped` chunks were written but not found at all.
    pub(super) fn note(&self, who: &str, wiped: u64) -> Option<String> {
        let count = self.chunks.saturating_add(wiped);
        let place = self
            .first
            .map(|(offset, problem)| format!(" near byte {offset} ({problem})"))
            .unwrap_or_default();
        (count > 0).then(|| {
            format!(
                "the log of {who} is damaged{place}: the events of {count} of its chunks are \
                 missing"
            )
        })
    }
}

pub(super) fn cut_off(who: &str, len: u64, length: u64, missing: u64, chunks: u64) -> String {
    format!(
        "the log of {who} is cut off at byte {len} of {length}: any events after that are \
         missing, with {missing} of its {chunks} chunks"
    )
}

pub(super) fn missing_open(who: &str, count: u64) -> String {
    format!(
        "{who} has {count} more open ranges, which are missing because its ring had no room to \
         keep them"
    )
}

/// `counts` are in the order of `Fault::ALL`.
pub(super) fn faults(who: &str, counts: impl Iterator<Item = u64>) -> impl Iterator<Item = String> {
    let made = Fault::ALL
        .iter()
        .zip(counts)
        .filter(|&(_, count)| count > 0);
    made.map(move |(fault, count)| match fault {
        // Another version of NVTX is no mistake.
        Fault::StructSize => {
            format!("{who} sent an {fault}, of which what we know was read ({count} times)")
        }
        _ => format!("{who} misused NVTX: {fault} ({count} times)"),
    })
}

/// `counts` are in the order of `Unsupported::ALL`.
pub(super) fn unsupported(
    who: &str,
    counts: impl Iterator<Item = u64>,
) -> impl Iterator<Item = String> {
    let met = Unsupported::ALL
        .iter()
        .zip(counts)
        .filter(|&(_, count)| count > 0);
    met.map(move |(what, count)| {
        format!("{who} used NVTX that is unsupported here: {what} ({count} times)")
    })
}

fn system_error(number: i32) -> String {
    /// All that Linux says when a file system refuses a page.
    const EFAULT: i32 = 14;
    if cfg!(unix) && number == EFAULT {
        return "No space left on device, or it is over quota or failing".into();
    }
    std::io::Error::from_raw_os_error(number).to_string()
}

/// `limited_by` says what set the size limit.
pub(super) fn loss(who: &str, loss: Loss, count: u64, limited_by: u64, is_ring: bool) -> String {
    let why = match (loss.cause(), loss.0 as i32) {
        (Loss::SIZE_LIMIT, _) => {
            let set_by = match limited_by {
                limit::FILE_SIZE_LIMIT => " that `ulimit -f` sets",
                limit::ADDRESS_SPACE => {
                    " that its address space allows (a 32-bit program, or `ulimit -v`)"
                }
                limit::FILE_SYSTEM => " that the file system allows",
                _ => "",
            };
            return format!(
                "{who} dropped its last {count} events, because its log reached the size \
                 limit{set_by}"
            );
        }
        (Loss::CANNOT_GROW, 0) => "its log could not grow while the process was exiting".into(),
        (Loss::CANNOT_GROW, number) => format!("its log could not grow: {}", system_error(number)),
        (Loss::NO_MEMORY, number) => format!("it was out of memory: {}", system_error(number)),
        (Loss::NO_FREE_CHUNK, _) if is_ring => "the ring is too small for so many threads".into(),
        (Loss::NO_FREE_CHUNK, _) => "they came faster than nvtx-record could save them".into(),
        (Loss::TOO_LARGE, _) => "they were larger than a chunk of so small a log".into(),
        _ => "of something that a later nvtx-record can name".into(),
    };
    format!("{who} dropped {count} events, because {why}")
}

/// From an entry `PID-ERRNO-PROGRAM.failed`.
pub(super) fn failed_process(entry: &Path) -> Option<String> {
    let name = entry.file_stem()?.to_string_lossy();
    let (process, rest) = name.split_once('-')?;
    let (number, program) = rest.split_once('-')?;
    let who = who(process.parse().ok()?, program);
    let why = match number.parse().ok()? {
        nvtx_record_format::DISK_FILLED => {
            return Some(format!(
                "{who} stopped recording when its disk filled up or failed, so later events are missing"
            ));
        }
        0 => "its log could not be made".into(),
        nvtx_record_format::STATICALLY_LINKED if cfg!(unix) => {
            "it is statically linked, so link it dynamically or have it call nvtx_record::start"
                .into()
        }
        number => system_error(number),
    };
    Some(format!("{who} could not record at all: {why}"))
}

/// The device ranges that are missing, and those whose lengths may be wrong.
pub(super) fn device_ranges(who: &str, counts: &DeviceCounts, has_exited: bool) -> Vec<String> {
    let pending = if has_exited {
        "the program ended before they were seen to finish: call nvtx::cuda::flush first"
    } else {
        "the recording ended before their times were known"
    };
    let missing = [
        (counts.pending, pending),
        (
            counts.overflowed,
            "they overflowed the limit on pending ranges",
        ),
        (
            counts.captured,
            "their stream was being captured into a graph: time the graph's launch",
        ),
        (
            counts.failed,
            "the CUDA driver failed or could not be used: NVTX_LOG=1 shows why",
        ),
    ];
    let mut notes = Vec::new();
    for (count, why) in missing {
        if count > 0 {
            notes.push(format!(
                "{who} has no GPU time for {count} of its device ranges, because {why}"
            ));
        }
    }
    if counts.backwards > 0 {
        notes.push(format!(
            "the GPU times of {who} are in doubt: {} stamps ran backwards, by up to {}, so any \
             device range may be that much too short or too long",
            counts.backwards,
            time(counts.worst_backwards_ns)
        ));
    }
    notes
}

/// Such ranges have their true lengths, so they do not make a comparison unfair.
pub(super) fn doubtful_device_ranges(who: &str, counts: &DeviceCounts) -> Option<String> {
    (counts.doubtful > 0 && counts.backwards == 0).then(|| {
        format!(
            "the GPU's clock was in doubt for {} device ranges of {who}, which may lie up to {} \
             from their true place",
            counts.doubtful,
            time(counts.worst_doubt_ns)
        )
    })
}
