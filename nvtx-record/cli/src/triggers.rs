//! Saves a ring when a range has lasted too long, whether or not it has closed.

use crate::Result;
use crate::arguments::{Outputs, Recording};
use crate::output::{save_samples, summary_text};
use crate::targets::Text;
use crate::terminal::{say, tell, warn};
use nvtx_record::__private::{Claim, Destination, LogFolder, Older, write_trace};
use nvtx_record_convert::samples::Samples;
use nvtx_record_convert::text::time;
use nvtx_record_convert::{Conversion, LiveLog, Overdue};
use nvtx_record_format::v3::Watch;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How often the logs are looked at. Ranges that become too slow within this time share a trace.
pub(crate) const PERIOD: Duration = Duration::from_millis(20);

/// Saves a trace each time that triggers have fired, up to a limit.
pub(crate) struct Triggers<'a> {
    options: &'a Recording,
    outputs: &'a Outputs,
    trace: &'a Path,
    /// By the names of the logs.
    logs: HashMap<PathBuf, Seen>,
    /// For each trigger, whether its range has occurred.
    is_met: Vec<bool>,
    /// The ranges that have fired since the last save, each with whether it is still open.
    fired: Vec<(Overdue, bool)>,
    saved: u32,
    /// The number in the name of the last trace.
    number: u32,
    unsaved: u64,
    conversions: Vec<JoinHandle<()>>,
}

/// What is known of one log.
#[derive(Default)]
struct Seen {
    firings: u64,
    /// The ranges that have fired while they were open.
    spent: HashSet<Watch>,
    /// No open range can be too slow before this.
    next_scan: Option<Instant>,
}

impl<'a> Triggers<'a> {
    pub(crate) fn new(options: &'a Recording, outputs: &'a Outputs, trace: &'a Path) -> Self {
        let (logs, fired, saved, number, unsaved, conversions) = Default::default();
        let is_met = vec![false; options.trigger.len()];
        Self {
            options,
            outputs,
            trace,
            logs,
            is_met,
            fired,
            saved,
            number,
            unsaved,
            conversions,
        }
    }

    /// Notes the ranges that have become too slow in this log since the last look.
    pub(crate) fn look_at(&mut self, name: &Path, log: &LiveLog) {
        for (trigger, is_met) in self.is_met.iter_mut().enumerate() {
            *is_met = *is_met || log.has_met(trigger);
        }
        let (seen, triggers) = (
            self.logs.entry(name.into()).or_default(),
            &self.options.trigger,
        );
        let now = Instant::now();
        let is_due = seen.next_scan.is_none_or(|due| due <= now);
        let open = if is_due { log.watches() } else { Vec::new() };
        let (count, closed) = log.firings(seen.firings);
        seen.firings = count;
        for range in closed {
            // The table may still have had it.
            if seen.spent.insert(range.watch) {
                self.fired.push((range, false));
            }
        }
        if !is_due {
            return;
        }
        let time_left = |range: &Overdue| {
            let trigger = triggers.get(usize::from(range.watch.trigger()));
            trigger.map_or(u64::MAX, |trigger| {
                trigger.nanos.saturating_sub(range.nanos)
            })
        };
        let unspent: Vec<_> = open
            .iter()
            .filter(|range| !seen.spent.contains(&range.watch))
            .collect();
        let has_fired = unspent.iter().any(|range| time_left(range) == 0);
        let mut soonest = triggers
            .iter()
            .map(|trigger| trigger.nanos)
            .min()
            .unwrap_or(0);
        for range in unspent {
            // One that lies directly inside another of its name is a moment younger.
            if has_fired && time_left(range) <= PERIOD.as_nanos() as u64 / 10 {
                seen.spent.insert(range.watch);
                self.fired.push((*range, true));
            } else {
                soonest = soonest.min(time_left(range));
            }
        }
        seen.next_scan = Some(now + Duration::from_nanos(soonest.min(u32::MAX.into())));
        if seen.spent.len() > 2 * open.len() + 4096 {
            seen.spent = open
                .iter()
                .map(|range| range.watch)
                .filter(|watch| seen.spent.contains(watch))
                .collect();
        }
    }

    /// Says which ranges have fired since the last call, if a trace is to be saved for them.
    fn take_fired(&mut self) -> Option<String> {
        let fired = std::mem::take(&mut self.fired);
        let (slowest, is_open) = fired.iter().max_by_key(|(range, _)| range.nanos)?;
        let range = &self
            .options
            .trigger
            .get(usize::from(slowest.watch.trigger()))?
            .range;
        if self.saved >= self.options.max_triggers {
            self.unsaved += fired.len() as u64;
            return None;
        }
        let others = match fired.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more fired with it)"),
        };
        let verb = if *is_open {
            "has been open for"
        } else {
            "took"
        };
        Some(format!("{range} {verb} {}{others}", time(slowest.nanos)))
    }

    /// If any range has fired, has `copy` put the logs in a folder now, before a ring moves on, and
    /// converts that meanwhile.
    pub(crate) fn save<S: Into<Samples> + Send + 'static>(
        &mut self,
        take_samples: impl FnOnce() -> Option<S>,
        copy: impl FnOnce(&Path) -> Result<()>,
    ) {
        let Some(what) = self.take_fired() else {
            return;
        };
        let name = self.next_name();
        let (trace, json) = (
            Claim::new(&name, None),
            Claim::new(&name.with_extension("json"), None),
        );
        self.saved += 1;
        let limit = match self.options.max_triggers {
            most if self.saved == most => {
                format!("; that is the last of {most}, which --max-triggers sets")
            }
            _ => String::new(),
        };
        let samples = take_samples();
        let copied = LogFolder::for_copies(trace.path(), self.options.log_dir.as_deref())
            .map_err(Into::into)
            .and_then(|log| copy(log.path()).map(|()| log));
        let (mut conversion, with_tree) = (Conversion::default(), self.outputs.tree);
        self.outputs.apply_to(&mut conversion);
        self.conversions.push(std::thread::spawn(move || {
            let written = copied.and_then(|log| {
                if let Some(samples) = samples {
                    save_samples(&samples.into(), &log);
                }
                conversion.logs.push(log.path().into());
                Ok(write_trace(&conversion, &trace, Older::Replace, |_, _| {
                    Ok(())
                })?)
            });
            match written {
                Ok(mut written) => {
                    tell(summary_text(&written.converted, with_tree));
                    let report = &mut written.converted.report;
                    report.notes.push(format!("this was saved because {what}"));
                    if let Err(error) = Text::File(json).write(|output| report.write_json(output)) {
                        warn(error);
                    }
                    say(format_args!(
                        "{what}: saved {}{limit}",
                        written.path.display()
                    ));
                }
                Err(error) => warn(format_args!("{what}, but its trace is lost: {error}")),
            }
        }));
    }

    /// `NAME-trigger-N.pftrace` beside the output, with the first number that no trace and no summary
    /// has.
    fn next_name(&mut self) -> PathBuf {
        let is_file = matches!(Destination::of(self.trace), Ok(Destination::File(_)));
        let output = if is_file {
            self.trace
        } else {
            Path::new("nvtx")
        };
        loop {
            self.number += 1;
            let mut name = output.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-trigger-{}.pftrace", self.number));
            let path = output.with_file_name(name);
            if path.symlink_metadata().is_err()
                && path.with_extension("json").symlink_metadata().is_err()
            {
                return path;
            }
        }
    }

    /// Waits for the traces that are still being written, and says what was not saved. Gives the
    /// triggers' ranges that never occurred.
    pub(crate) fn finish(self) -> Vec<String> {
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
        let triggers = self.options.trigger.iter().zip(self.is_met);
        triggers
            .filter(|(_, is_met)| !is_met)
            .map(|(trigger, _)| trigger.range.clone())
            .collect()
    }
}
