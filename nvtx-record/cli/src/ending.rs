//! Ends logs that are being written.

use crate::system;
use crate::terminal::warn;
use nvtx_record_convert::LiveLog;
use nvtx_record_writer::DEVICE_TIMEOUT_MS;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Every thread looks at the log's header within this time, if it makes an event at all.
const NOTICE_TIME: Duration = Duration::from_millis(25);

/// Stops the taking of new events, and waits for the device ranges that have closed. `keep_alive`
/// is called meanwhile, and says whether the program is still there to send them.
pub(crate) fn finish(logs: &[&LiveLog], mut keep_alive: impl FnMut() -> bool) {
    for log in logs {
        log.begin_finishing();
    }
    let began = Instant::now();
    let is_awaited = || began.elapsed() < NOTICE_TIME || logs.iter().any(|log| log.has_pending());
    while keep_alive() && is_awaited() && began.elapsed().as_millis() < DEVICE_TIMEOUT_MS.into() {
        std::thread::sleep(Duration::from_millis(2));
    }
    if logs.iter().any(|log| log.has_pending()) {
        warn("device ranges are missing, because the GPU had not finished them at the end");
    }
}

/// Finds out when the logs of `run` end. A process that is killed cannot say so itself, and the ages
/// of its open ranges depend on it.
#[derive(Default)]
pub(crate) struct Unended {
    /// The logs that no process writes to any more.
    ended: HashSet<PathBuf>,
}

impl Unended {
    /// The logs that have not ended, and those that have since the last turn. They are opened one at
    /// a time, since there may be thousands.
    pub(crate) fn take_turn(&mut self, folder: &Path) -> impl Iterator<Item = (PathBuf, LiveLog)> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let path = Some(entry.path()).filter(|path| !self.ended.contains(path))?;
            let log = LiveLog::open(&path).ok()?;
            if !log.is_shared() && system::has_ended(log.process()) {
                log.note_end();
                self.ended.insert(path.clone());
            }
            Some((path, log))
        })
    }
}
