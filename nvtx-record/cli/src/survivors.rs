//! The processes that outlive the program of `nvtx-record run`.

use crate::procfs::{self, Process};
use crate::system::Interruptions;
use crate::terminal::{short_list, show_status, warn};
use nvtx_record_format::settings::LOG_VARIABLE;
use std::path::Path;
use std::time::{Duration, Instant};

/// Many helpers end by themselves as soon as they notice that the program has.
const GRACE: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(20);

/// Those that write to the log, or would at their first NVTX call.
fn find(log: &Path) -> Vec<Process> {
    let Some(own) = Process::of(std::process::id()) else {
        return Vec::new();
    };
    let mapped_as = log.canonicalize().unwrap_or_default().join("");
    let is_survivor = |process: &Process| {
        // A process that sets its title writes over its environment.
        process
            .variable(LOG_VARIABLE)
            .is_some_and(|folder| folder == log.to_string_lossy())
            || procfs::read_text(format!("/proc/{}/maps", process.id))
                .is_ok_and(|maps| maps.contains(&*mapped_as.to_string_lossy()))
    };
    Process::all()
        .filter(|process| process.start >= own.start && process.id != own.id)
        .filter(is_survivor)
        .collect()
}

/// Waits for them if `waits` says so, and names those that are left.
pub(crate) fn wait_or_name(log: &Path, waits: bool) {
    let (began, interruptions) = (Instant::now(), Interruptions::catch());
    let mut left = find(log);
    while !left.is_empty() && (waits || began.elapsed() < GRACE) && !interruptions.has_come() {
        if waits {
            show_status(format_args!(
                "waiting for {} processes, or Ctrl-C",
                left.len()
            ));
        }
        std::thread::sleep(POLL);
        left = find(log);
    }
    if left.is_empty() {
        return;
    }
    let name = |process: &Process| format!("process {} ({})", process.id, process.name);
    let remedy = if waits {
        ""
    } else {
        ": use --wait-for-children to record them"
    };
    warn(format_args!(
        "{} outlived the recording, so any later events are missing{remedy}",
        short_list(left.iter().map(name).collect())
    ));
}
