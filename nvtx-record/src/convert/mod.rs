//! Turns a log into a trace and a report, a chunk at a time.

mod file;
#[cfg(test)]
mod fuzz;
mod lanes;
mod perfetto;
mod process;
mod records;
mod report;
mod summary;

pub use report::{Kind, OpenRange, Report, Row, Times};

use crate::{Error, format};
use file::LogFile;
use perfetto::Trace;
use process::Process;
use std::fs::File;
use std::path::{Path, PathBuf};
use summary::Summary;

/// Converts a log, which is a folder or one of its files, to a Perfetto trace. The log is left as it is.
///
/// `progress` is told how many of how many bytes have been read. A log that was cut off gives what
/// is whole, and the report says what is missing.
///
/// # Errors
/// If the log is unreadable, damaged or of a newer format, or the trace cannot be written.
pub fn convert(
    log: impl AsRef<Path>,
    trace: impl AsRef<Path>,
    progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let (files, trace) = (files_of(log.as_ref())?, trace.as_ref());
    // Nothing is overwritten for a log that is plainly unusable, least of all the log itself.
    let mut total = 0;
    for path in &files {
        total += LogFile::open(path)?.len;
        if trace.canonicalize().is_ok_and(|trace| path.canonicalize().is_ok_and(|path| path == trace)) {
            return Err(Error::io("write", trace)(std::io::Error::other("that is the log itself")));
        }
    }
    let output = File::create(trace).map_err(Error::io("write", trace))?;
    let report = convert_files(&files, output, trace, total, progress);
    if report.is_err() && trace.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        let _ = std::fs::remove_file(trace);
    }
    report
}

fn files_of(log: &Path) -> Result<Vec<PathBuf>, Error> {
    if !log.is_dir() {
        return Ok(vec![log.into()]);
    }
    let entries =
        log.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut files = entries.map_err(Error::io("read", log))?;
    let was_empty = files.is_empty();
    files.retain(|path| path.extension().is_some_and(|extension| extension == format::EXTENSION));
    files.sort();
    if files.is_empty() && !was_empty { Err(Error::NotALog(log.into())) } else { Ok(files) }
}

fn convert_files(
    files: &[PathBuf],
    output: File,
    path: &Path,
    total: u64,
    mut progress: impl FnMut(u64, u64),
) -> Result<Report, Error> {
    let (mut trace, mut summary, mut report) = (Trace::new(output), Summary::default(), Report::default());
    let (mut done, mut chunk) = (0, Vec::new());
    for file in files {
        let mut file = LogFile::open(file)?;
        let mut process = Process::new(&mut trace, &mut summary, &file);
        while file.read_chunk(&mut chunk)? {
            process.add_chunk(&chunk).ok_or_else(|| file.damaged("a record makes no sense"))?;
            process.flush().map_err(Error::io("write", path))?;
            progress(done + file.position(), total);
        }
        process.finish(&mut report);
        file.finish(&mut report)?;
        done += file.len;
    }
    trace.flush().map_err(Error::io("write", path))?;
    report.rows = summary.into_rows();
    Ok(report)
}
