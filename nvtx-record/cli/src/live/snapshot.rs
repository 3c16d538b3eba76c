//! `nvtx-record snapshot`. It reads the ring out of the program's memory, wherever its file is.

use super::process::{Mapping, Target};
use crate::arguments::Outputs;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::{FAILED, Result};
use nvtx_record::__private::{LiveLog, prepare};
use std::collections::HashSet;

pub(crate) fn snapshot(id: u32, outputs: &Outputs) -> Result<()> {
    let targets = Targets::new(outputs, id)?;
    let (mut logs, mut seen) = (Vec::new(), HashSet::new());
    add_logs(&Target::open(id)?, &mut logs, &mut seen)?;
    let is_recorded = !logs.is_empty();
    logs.retain(LiveLog::is_ring);
    if logs.is_empty() {
        let state = if is_recorded {
            "is being recorded, but not into a ring"
        } else {
            "is not being recorded"
        };
        return Err(format!(
            "process {id} {state}: give --ring to `nvtx-record run` or `nvtx-record attach` first"
        )
        .into());
    }
    let folder = prepare(targets.trace.path())?;
    let copy =
        |(index, log): (usize, &LiveLog)| log.copy_to(&folder.join(format!("{id}-{index}.log")));
    logs.iter()
        .enumerate()
        .try_for_each(copy)
        .inspect_err(|_| _ = std::fs::remove_dir_all(&folder))?;
    if !output::convert_own(&folder, &targets, &Origin::Live, false) {
        std::process::exit(FAILED);
    }
    Ok(())
}

/// Adds the logs that the process is writing. If it has none it may be a launcher, such as
/// `nvtx-record run`, and then those of its descendants count. Forked children share their
/// parent's.
fn add_logs(process: &Target, logs: &mut Vec<LiveLog>, seen: &mut HashSet<u64>) -> Result<()> {
    let (mappings, mut has_own) = (process.mappings()?, false);
    let may_be_log = |mapping: &&Mapping| {
        let is_file = mapping
            .name
            .trim_end_matches(" (deleted)")
            .ends_with(".log");
        mapping.permissions == "rw-s" && mapping.offset == 0 && (is_file || mapping.is_leased_log())
    };
    for first in mappings.iter().filter(may_be_log) {
        // The part that has not been used yet is a mapping of its own.
        let parts = mappings.iter().filter(|part| {
            part.inode == first.inode && part.start.checked_sub(first.start) == Some(part.offset)
        });
        let len = parts.map(|part| part.end - first.start).max().unwrap_or(0);
        let name = format!("the memory of process {}", process.id);
        if let Some(log) =
            LiveLog::inside(process.memory.try_clone()?, name.as_ref(), first.start, len)
                .ok()
                .filter(|log| !log.is_over())
        {
            has_own = true;
            logs.extend(seen.insert(first.inode).then_some(log));
        }
    }
    for child in if has_own {
        Vec::new()
    } else {
        process.children()
    } {
        // One that we may not read, or that has just ended, is passed over.
        let _ = Target::open(child).and_then(|child| add_logs(&child, logs, seen));
    }
    Ok(())
}
