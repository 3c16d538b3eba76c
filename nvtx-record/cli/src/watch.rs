//! What the command does for logs that are being written: saves them when a trigger fires, and ends
//! them.

use crate::Result;
use crate::arguments::Recording;
use crate::terminal::{say, warn};
use nvtx_record::__private::{Claim, Destination, LogFolder, Older, write_trace};
use nvtx_record_convert::{Conversion, LiveLog};
use nvtx_record_writer::DEVICE_TIMEOUT_MS;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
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

/// Saves a trace each time that triggers have fired, up to a limit.
pub(crate) struct Triggers<'a> {
    options: &'a Recording,
    output: &'a Path,
    /// How often each log had fired when it was last looked at, by its name.
    seen: std::collections::HashMap<PathBuf, u64>,
    saved: u32,
    /// The number in the name of the last trace.
    number: u32,
    unsaved: u64,
    conversions: Vec<JoinHandle<()>>,
}

impl<'a> Triggers<'a> {
    pub(crate) fn new(options: &'a Recording, output: &'a Path) -> Self {
        let (seen, saved, number, unsaved, conversions) = Default::default();
        Self {
            options,
            output,
            seen,
            saved,
            number,
            unsaved,
            conversions,
        }
    }

    /// Gives a description of the latest range that fired in this log since the last look, if any.
    pub(crate) fn look_at(&mut self, name: &Path, log: &LiveLog) -> Option<String> {
        let (count, number, nanos) = log.triggered();
        let new = count.saturating_sub(self.seen.insert(name.into(), count).unwrap_or(0));
        if new == 0 {
            return None;
        }
        let trigger = self.options.trigger.get(number)?;
        if self.saved >= self.options.max_triggers {
            self.unsaved = self.unsaved.saturating_add(new);
            return None;
        }
        let others = if new > 1 {
            format!(" (and {} more fired just before)", new - 1)
        } else {
            String::new()
        };
        Some(format!(
            "{} took {:.1?}{others}",
            trigger.range,
            Duration::from_nanos(nanos)
        ))
    }

    /// Has `copy` put the logs in a folder now, before a ring moves on, and converts that
    /// meanwhile.
    pub(crate) fn save(&mut self, what: String, copy: impl FnOnce(&Path) -> Result<()>) {
        let trace = Claim::new(&self.next_name(), None);
        self.saved += 1;
        let limit = match self.options.max_triggers {
            most if self.saved == most => {
                format!("; that is the last of {most}, which --max-triggers sets")
            }
            _ => String::new(),
        };
        let copied = LogFolder::for_copies(trace.path(), self.options.log_dir.as_deref())
            .map_err(Into::into)
            .and_then(|log| copy(log.path()).map(|()| log));
        self.conversions.push(std::thread::spawn(move || {
            let converted = copied.and_then(|log| {
                let conversion = Conversion::of(log.path());
                Ok(write_trace(&conversion, &trace, Older::Replace, |_, _| {
                    Ok(())
                })?)
            });
            match converted {
                Ok(converted) => say(format_args!(
                    "{what}: saved {}{limit}",
                    converted.path.display()
                )),
                Err(error) => warn(format_args!("{what}, but its trace is lost: {error}")),
            }
        }));
    }

    /// `NAME-trigger-N.pftrace` beside the output, with the first number that no file has.
    fn next_name(&mut self) -> PathBuf {
        let is_file = matches!(Destination::of(self.output), Ok(Destination::File(_)));
        let output = if is_file {
            self.output
        } else {
            Path::new("nvtx")
        };
        loop {
            self.number += 1;
            let mut name = output.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-trigger-{}.pftrace", self.number));
            let path = output.with_file_name(name);
            if path.symlink_metadata().is_err() {
                return path;
            }
        }
    }

    /// Waits for the traces that are still being written, and says what was not saved.
    pub(crate) fn finish(self) {
        for conversion in self.conversions {
            let _ = conversion.join();
        }
        if self.unsaved > 0 {
            let (count, most) = (self.unsaved, self.options.max_triggers);
            warn(format_args!(
                "triggers fired {count} more times, but --max-triggers allows only {most} traces"
            ));
        } else if self.saved == 0 && !self.options.trigger.is_empty() {
            say("no trigger fired");
        }
    }
}
