//! Turns logs into a trace and a report, a chunk at a time, in three stages that know nothing of
//! the next: a reader for each format (`read`), a replay that pairs ranges up (`replay`), and the
//! sinks that make something of them (`sink`).
//!
//! Two traits join the stages. A reader speaks to `model::Events`, and the replay to `sink::Sink`.

mod clocks;
#[cfg(test)]
mod fuzz;
mod model;
mod process_table;
pub(crate) mod read;
mod replay;
pub(crate) mod report;
mod selection;
mod sink;

pub use report::{Kind, OpenRange, Report, Row, Times};
pub use sink::{Split, TraceSize};

use crate::Error;
use crate::output::{Claim, Destination, Output};
use crate::settings::Domains;
use process_table::Metadata;
use read::{LogFile, Logs};
use replay::Replay;
use report::CallTree;
use selection::{FirstEvent, Selection};
use sink::{Calls, Sinks, StillOpen, Streams, Summary, Timeline};
use std::path::{Path, PathBuf};

/// Converts a log, which is a folder or one of its files, to a Perfetto trace. The log is left as
/// it is, and an older trace is replaced only by a whole one.
///
/// `progress` is told how many of how many bytes have been read. A log that is still growing is
/// read as it stood at the start. One that was cut off or damaged gives what is whole, and the
/// report says what is missing.
///
/// # Errors
/// If none of the log's files can be used, or the trace cannot be written.
pub fn convert(
    log: impl AsRef<Path>,
    trace: impl AsRef<Path>,
    progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let conversion = Conversion {
        logs: vec![log.as_ref().into()],
        ..Conversion::default()
    };
    Ok(conversion
        .run(&Claim::replacing(trace.as_ref()), progress)?
        .report)
}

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
    /// Whether to build the call tree.
    pub wants_tree: bool,
    /// Whether an older trace stays if the logs have no event at all.
    pub spares_older_trace: bool,
}

/// What a [`Conversion`] made.
#[derive(Debug)]
pub struct Converted {
    /// The summary.
    pub report: Report,
    /// Empty unless it was asked for.
    pub tree: CallTree,
    /// Where the trace is, which is not the name asked for if another run took that.
    pub trace: PathBuf,
    /// Whether that is still the older trace.
    pub is_older_spared: bool,
    /// How large the trace is.
    pub size: TraceSize,
    /// The nanoseconds from the first event of the logs to their last, whatever was selected.
    pub whole_length: Option<u64>,
    /// Whether any process left a file, or word that it could not record.
    pub has_files: bool,
}

impl Conversion {
    /// Writes the trace. `progress` is told how many of how many bytes have been read.
    pub fn run(
        &self,
        trace: &Claim,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Converted, Error> {
        let cannot_write = || Error::io("write", trace.path());
        let logs = Logs::find(&self.logs)?;
        let destination = Destination::of(trace.path()).map_err(cannot_write())?;
        self.logs
            .iter()
            .chain(&logs.paths)
            .try_for_each(|log| destination.refuse_if_in(log))?;
        let (files, notes) = logs.open()?;
        let has_files = !files.is_empty() || !notes.is_empty();
        let metadata: Vec<Metadata> = files.iter().map(LogFile::metadata).collect();
        let clocks = clocks::align(&metadata);
        let mut report = Report {
            notes: [clocks.notes, notes].concat(),
            ..Report::default()
        };
        let selection = self.selection(&files, &clocks.shifts);

        let output = Output::open(&destination).map_err(cannot_write())?;
        let timeline = Timeline::new(output.file().try_clone().map_err(cannot_write())?);
        let calls = self.wants_tree.then(|| Calls::new(self.split));
        let sinks = Sinks {
            timeline,
            summary: Summary::new(self.split),
            still_open: StillOpen::default(),
            streams: Streams::default(),
            calls,
        };
        let mut replay = Replay::new(sinks, selection);
        let (total, mut done) = (files.iter().map(LogFile::size).sum(), 0);
        for ((file, metadata), shift) in files.into_iter().zip(metadata).zip(clocks.shifts) {
            replay.begin_file(metadata, shift);
            let read = file.read(&mut replay, &mut report, &mut |replay, position| {
                progress(done + position, total);
                replay.sink.timeline.flush().map_err(cannot_write())
            });
            match read {
                Err(error @ Error::Io { action: "read", .. }) => {
                    let none_is_open = |_, _, _| false;
                    model::Events::end_of_file(&mut replay, &none_is_open);
                    report.notes.push(read::unusable_file(&error));
                }
                read => read?,
            }
            done += file.size();
        }

        let (sinks, names, extent) = replay.finish();
        let Sinks {
            timeline,
            summary,
            still_open,
            streams,
            calls,
        } = sinks;
        let size = timeline
            .finish(&names, extent.first)
            .map_err(cannot_write())?;
        report.rows = summary.into_rows(&names, extent.first);
        report.open = still_open.into_ranges(&names);
        report.streams = streams.into_rows(&names, extent.selected_length);
        report.processes = names
            .order
            .iter()
            .map(|&place| names.processes[place].clone())
            .collect();
        report.length = extent.selected_length;
        let tree = calls
            .map(|calls| calls.into_tree(&names))
            .unwrap_or_default();
        report.has_events = extent.whole_length.is_some();
        let has_older = matches!(&destination, Destination::File(file) if file.exists());
        let is_older_spared = self.spares_older_trace && has_older && !report.has_events;
        let trace = if is_older_spared {
            trace.path().into()
        } else {
            output.finish(trace).map_err(cannot_write())?
        };
        Ok(Converted {
            report,
            tree,
            trace,
            is_older_spared,
            size,
            whole_length: extent.whole_length,
            has_files,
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
