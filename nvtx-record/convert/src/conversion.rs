//! Joins the three stages.

use crate::device_ranges::DeviceRanges;
use crate::process_table::Metadata;
use crate::read::{self, LogFile, Logs, OpenLogs};
use crate::replay::Replay;
use crate::report::{CallTree, Report};
use crate::row_names::RowNames;
use crate::samples::Sampled;
use crate::selection::{FirstEvent, Selection};
use crate::sink::{
    Calls, Sinks, Split, StillOpen, Streams, Summary, Timeline, TraceFile, TraceSize,
};
use crate::{Error, clocks, model};
use nvtx_record_format::settings::Domains;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// A conversion with all of the command's choices.
#[derive(Debug, Default)]
pub struct Conversion {
    /// Each is a folder or one file.
    pub logs: Vec<PathBuf>,
    /// The start of the window to keep, in nanoseconds from the first event.
    pub from: Option<u64>,
    /// Its end.
    pub to: Option<u64>,
    /// The domains to keep.
    pub domains: Domains,
    /// What gets rows and a tree of its own.
    pub split: Option<Split>,
    /// Whether names that differ only in their numbers, and log messages, stay apart.
    pub by_name: bool,
    /// The fields whose values get rows of their own.
    pub by_fields: Vec<String>,
    /// Whether to build the call tree.
    pub wants_tree: bool,
    /// Whether a second thread may write the trace. A program that records itself gets none.
    pub may_start_thread: bool,
}

/// What a [`Conversion`] made.
#[derive(Debug)]
pub struct Converted {
    /// The summary.
    pub report: Report,
    /// Empty unless it was asked for.
    pub tree: CallTree,
    /// How large the trace is.
    pub size: TraceSize,
    /// The nanoseconds from the first event of the logs to their last, whatever was selected.
    pub whole_length: Option<u64>,
    /// Whether any process left a file, or word that it could not record.
    pub has_files: bool,
    /// Whether there was only such word.
    pub have_all_failed: bool,
}

impl Conversion {
    /// Of all that one log holds.
    pub fn of(log: &Path) -> Self {
        Self {
            logs: vec![log.into()],
            ..Self::default()
        }
    }

    /// Lists the logs' files.
    pub fn find_logs(&self) -> Result<Logs, Error> {
        Logs::find(&self.logs)
    }

    /// Writes the trace, which messages call `name`. `progress` is told how many of how many bytes
    /// have been read, and an error from it ends the conversion.
    pub fn run(
        &self,
        logs: OpenLogs,
        trace: File,
        name: &Path,
        progress: &mut dyn FnMut(u64, u64) -> io::Result<()>,
    ) -> Result<Converted, Error> {
        let cannot_write = || Error::io("write", name);
        let OpenLogs {
            files,
            notes,
            has_failures,
            samples,
        } = logs;
        let (has_files, have_all_failed) = (
            has_failures || !files.is_empty(),
            has_failures && files.is_empty(),
        );
        let (files, metadata): (Vec<LogFile>, Vec<Metadata>) = files.into_iter().unzip();
        let clocks = clocks::align(&metadata);
        let mut report = Report {
            notes: [clocks.notes, notes].concat(),
            ..Report::default()
        };
        let selection = self.selection(&files, &clocks.shifts);

        let on_timeline = |(index, samples): (usize, crate::samples::Samples)| {
            let (file, shift) = metadata
                .iter()
                .zip(&clocks.shifts)
                .find(|(file, _)| file.samples == Some(index))?;
            let shift = (*shift as i64)
                .saturating_add(file.clock_offset.saturating_sub(samples.clock_offset));
            Some(Rc::new(Sampled::new(samples, shift)))
        };
        let sampled: Vec<_> = samples.into_iter().enumerate().map(on_timeline).collect();
        let window = (selection.from, selection.to);

        let timeline = Timeline::new(if self.may_start_thread {
            TraceFile::threaded(trace).map_err(cannot_write())?
        } else {
            TraceFile::Direct(trace)
        });
        let calls = self.wants_tree.then(|| Calls::new(self.split));
        let sinks = Sinks {
            timeline,
            summary: Summary::new(self.split, self.by_fields.clone()),
            still_open: StillOpen::default(),
            streams: Streams::default(),
            calls,
        };
        let mut replay = Replay::new(sinks, selection, RowNames::new(self.by_name));
        let (total, mut done) = (files.iter().map(LogFile::size).sum(), 0);
        for ((file, metadata), shift) in files.into_iter().zip(metadata).zip(clocks.shifts) {
            let sampled = metadata.samples.and_then(|index| sampled[index].clone());
            let mut device_ranges = DeviceRanges::default();
            if metadata.may_have_device_ranges {
                // The pass that follows reports what is wrong with the file.
                let _ = file.read(&mut device_ranges, &mut Report::default(), &mut |_, _| {
                    progress(done, total).map_err(cannot_write())
                });
            }
            replay.begin_file(metadata, shift, sampled, device_ranges.finish());
            let read = file.read(&mut replay, &mut report, &mut |replay, position| {
                progress(done + position, total).map_err(cannot_write())?;
                replay.sink.timeline.flush().map_err(cannot_write())
            });
            match read {
                Err(error @ Error::Io { action: "read", .. }) => {
                    let none_is_open = |_, _, _| false;
                    model::Events::end_of_file(&mut replay, &none_is_open, false);
                    report.notes.push(read::unusable_file(&error));
                }
                read => read?,
            }
            report.notes.extend(replay.take_note());
            done += file.size();
        }

        let (sinks, names, titles, extent) = replay.finish();
        let Sinks {
            timeline,
            summary,
            still_open,
            streams,
            calls,
        } = sinks;
        let size = timeline
            .finish(&names, extent.first, extent.last)
            .map_err(cannot_write())?;
        let rows = summary.into_rows(&names, &titles, extent.first);
        (report.rows, report.only_open) = (rows.closed, rows.only_open);
        report.open = still_open.into_ranges(&names, extent.first);
        report.streams = streams.into_rows(&names, extent.selected_length);
        report.processes = names
            .order
            .iter()
            .map(|&place| names.processes[place].clone())
            .collect();
        report.length = extent.selected_length;
        let tree = calls
            .map(|calls| calls.into_tree(&names, &titles))
            .unwrap_or_default();
        for sampled in sampled
            .iter()
            .flatten()
            .filter(|_| extent.whole_length.is_some())
        {
            let (from, to) = (window.0.max(extent.first), window.1);
            let findings = sampled.samples.shortage(from, to).into_iter();
            let findings = findings.chain(sampled.blocked_workers(from, to));
            for finding in findings.chain(sampled.samples.notes.clone()) {
                if !report.findings.contains(&finding) {
                    report.findings.push(finding);
                }
            }
        }
        report.has_events = extent.whole_length.is_some();
        Ok(Converted {
            report,
            tree,
            size,
            whole_length: extent.whole_length,
            has_files,
            have_all_failed,
        })
    }

    /// A window is counted from the first event, which takes a pass of its own to find.
    fn selection(&self, files: &[LogFile], shifts: &[u64]) -> Selection {
        let first_of = |(file, shift): (&LogFile, &u64)| {
            let mut first = FirstEvent::default();
            // The pass that follows reports what is wrong with the file.
            let _ = file.read(&mut first, &mut Report::default(), &mut |_, _| Ok(()));
            first.0.map(|time| time.saturating_add(*shift))
        };
        let has_window = self.from.is_some() || self.to.is_some();
        let first = has_window
            .then(|| files.iter().zip(shifts).filter_map(first_of).min())
            .flatten()
            .unwrap_or(0);
        Selection {
            from: self.from.map_or(0, |from| first.saturating_add(from)),
            to: self.to.map_or(u64::MAX, |to| first.saturating_add(to)),
            domains: self.domains.clone(),
        }
    }
}
