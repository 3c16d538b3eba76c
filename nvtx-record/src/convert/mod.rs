//! Turns a log into a trace and a report, a chunk at a time, in three stages that know nothing of
//! the next: a reader for each format (`read`), a replay that pairs ranges up (`replay`), and the
//! sinks that make something of them (`sink`).

#[cfg(test)]
mod fuzz;
mod model;
#[doc(hidden)]
pub(crate) mod read;
mod replay;
mod report;
mod sink;

pub use report::{Kind, OpenRange, Report, Row, Times};

use crate::Error;
use crate::output::{Destination, Output};
use read::LogFile;
use replay::Replay;
use sink::{StillOpen, Summary, Timeline};
use std::fs::File;
use std::path::Path;

/// Converts a log, which is a folder or one of its files, to a Perfetto trace. The log is left as it is,
/// and an older trace is replaced only by a whole one.
///
/// `progress` is told how many of how many bytes have been read. A log that is still growing is read
/// as it stood at the start. One that was cut off or damaged gives what is whole, and the report says
/// what is missing.
///
/// # Errors
/// If none of the log's files can be used, or the trace cannot be written.
pub fn convert(
    log: impl AsRef<Path>,
    trace: impl AsRef<Path>,
    progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let ((paths, notes), trace) = (read::files_of(log.as_ref())?, trace.as_ref());
    let destination = Destination::of(trace).map_err(Error::io("write", trace))?;
    destination.refuse_if_in(log.as_ref())?;
    paths.iter().try_for_each(|path| destination.refuse_if_in(path))?;
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    for path in &paths {
        LogFile::open(path).map_or_else(|error| errors.push(error), |file| files.push(file));
    }
    if files.is_empty() && !errors.is_empty() {
        return Err(errors.swap_remove(0));
    }
    let mut report = Report { notes, ..Report::default() };
    report.notes.extend(errors.iter().map(unusable_file));
    let output = Output::open(&destination).map_err(Error::io("write", trace))?;
    let file = output.file().try_clone().map_err(Error::io("write", trace))?;
    convert_files(files, file, trace, &mut report, progress)?;
    output.finish().map_err(Error::io("write", trace)).map(|()| report)
}

fn unusable_file(error: &Error) -> String {
    format!("a file's events are missing: {error}")
}

fn convert_files(
    files: Vec<LogFile>,
    output: File,
    trace: &Path,
    report: &mut Report,
    mut progress: impl FnMut(u64, u64),
) -> Result<(), Error> {
    let mut replay = Replay::new((Timeline::new(output), (Summary::default(), StillOpen::default())));
    let (total, mut done) = (files.iter().map(LogFile::size).sum(), 0);
    for file in files {
        let size = file.size();
        replay.program = file.program();
        let read = file.read(&mut replay, report, &mut |replay, position| {
            progress(done + position, total);
            replay.sink.0.flush().map_err(Error::io("write", trace))
        });
        match read {
            Err(error @ Error::Io { action: "read", .. }) => {
                model::Events::end_of_file(&mut replay, &|_, _, _| false);
                report.notes.push(unusable_file(&error));
            }
            read => read?,
        }
        done += size;
    }
    let (mut timeline, (summary, still_open)) = replay.sink;
    (report.rows, report.open) = (summary.into_rows(), still_open.into_ranges());
    timeline.flush().map_err(Error::io("write", trace))
}
