//! `nvtx-record snapshot`. It reads the ring out of the program's memory, wherever its file is.

use super::target::Target;
use crate::arguments::Outputs;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::{FAILED, Result, procfs};
use nvtx_record::__private::LogFolder;
use nvtx_record_convert::LiveLog;
use std::collections::BTreeMap;

/// By their inodes, since forked children share their parent's. `None` for a log that is no ring.
type Logs = BTreeMap<u64, Option<LiveLog>>;

pub(crate) fn snapshot(id: u32, outputs: &Outputs) -> Result<()> {
    let targets = Targets::new(outputs, id)?;
    let mut logs = Logs::new();
    add_logs(&Target::open(id)?, &mut logs)?;
    for child in procfs::descendants(vec![id]) {
        // One that we may not read, or that has just ended, is passed over.
        let _ = Target::open(child.id).and_then(|child| add_logs(&child, &mut logs));
    }
    let rings: Vec<_> = logs.values().flatten().collect();
    if rings.is_empty() {
        let state = if logs.is_empty() {
            "is not being recorded"
        } else {
            "is being recorded, but not into a ring"
        };
        return Err(format!(
            "process {id} {state}: give --ring to `nvtx-record run` or `nvtx-record attach` first"
        )
        .into());
    }
    let folder = LogFolder::for_copies(targets.trace.path(), None)?;
    for (index, ring) in rings.iter().enumerate() {
        ring.copy_to(&folder.path().join(format!("{id}-{index}.log")))?;
    }
    if !output::convert_own(folder, &targets, &Origin::Live, &[], false) {
        std::process::exit(FAILED);
    }
    Ok(())
}

/// Adds the logs that the process is writing. Only a ring is mapped whole.
fn add_logs(process: &Target, logs: &mut Logs) -> Result<()> {
    let (mappings, name) = (
        process.mappings()?,
        format!("the memory of process {}", process.id),
    );
    for first in &mappings {
        let is_file = first.name.trim_end_matches(" (deleted)").ends_with(".log");
        if first.permissions != "rw-s" || first.offset != 0 || !is_file && !first.is_leased_log() {
            continue;
        }
        // An earlier release keeps the part that it has not used yet as a mapping of its own.
        let parts = mappings.iter().filter(|part| {
            part.inode == first.inode && part.start.checked_sub(first.start) == Some(part.offset)
        });
        let len = parts.map(|part| part.end - first.start).max().unwrap_or(0);
        match LiveLog::inside(process.memory.try_clone()?, name.as_ref(), first.start, len) {
            Ok(log) if log.is_over() => {}
            Ok(log) if log.is_ring() => _ = logs.insert(first.inode, Some(log)),
            Err(_) if is_file => {}
            _ => _ = logs.entry(first.inode).or_default(),
        }
    }
    Ok(())
}
