//! `nvtx-record snapshot`. It reads the ring out of the program's memory, wherever its file is.

use super::descendants::Descendants;
use super::sampler::{Sampler, ask_recorder};
use super::target::Target;
use crate::arguments::Outputs;
use crate::output::{self, Origin};
use crate::targets::Targets;
use crate::{FAILED, Result};
use nvtx_record::__private::LogFolder;
use nvtx_record_convert::LiveLog;
use std::collections::BTreeMap;

/// By their inodes, since forked children share their parent's. `None` for a log that is no ring.
type Logs = BTreeMap<u64, Option<LiveLog>>;

pub(crate) fn snapshot(id: u32, outputs: &Outputs, wants_sampling: bool) -> Result<()> {
    let targets = Targets::new(outputs, id)?;
    let mut logs = Logs::new();
    add_logs(&Target::open(id)?, &mut logs)?;
    let children: Vec<_> = Descendants::default()
        .find_new([id])
        .iter()
        .map(|child| child.id)
        .collect();
    for &child in &children {
        // One that we may not read, or that has just ended, is passed over.
        let _ = Target::open(child).and_then(|child| add_logs(&child, &mut logs));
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
    let answer = wants_sampling
        .then(|| ask_recorder(id, &children))
        .flatten();
    // With no command that has been sampling, there is still the present moment.
    let own = (wants_sampling && answer.is_none()).then(|| Sampler::start(id, 0, false).take());
    for (index, ring) in rings.iter().enumerate() {
        ring.copy_to(&folder.path().join(format!("{id}-{index}.log")))?;
    }
    let samples = answer
        .and_then(|answer| answer())
        .or(own.map(|own| own.named()));
    if let Some(samples) = &samples {
        output::save_samples(samples, &folder);
    }
    let stands = samples
        .map(|samples| samples.where_threads_stand())
        .unwrap_or_default();
    if !output::convert_own(folder, &targets, &Origin::Live { stands }, &[], false) {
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
        if !first.is_log() || first.offset != 0 {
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
            Err(_) if !first.is_leased_log() => {}
            _ => _ = logs.entry(first.inode).or_default(),
        }
    }
    Ok(())
}
