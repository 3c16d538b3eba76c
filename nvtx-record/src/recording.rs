//! A program recording itself.

use crate::recorder::{self, Recorder};
use crate::settings::Settings;
use crate::{Error, Report, convert};
use std::fs::File;
use std::path::{Path, PathBuf};

/// Starts to record this process, for a Perfetto trace at `trace`.
///
/// It sees the Rust code that shares this copy of `nvtx-sys`, in forked children too. For C
/// libraries and for programs that this one starts, use `nvtx-record run`. A process can record once.
///
/// The log lies beside the trace, as `NAME-PID.nvtxlog`, until it has been converted.
///
/// # Errors
/// [`Error::Unavailable`] if another tool is attached, as under Nsight: that tool then gets the
/// events, and no file is touched. [`Error::Io`] if the trace cannot be written.
pub fn start(trace: impl AsRef<Path>) -> Result<Recording, Error> {
    use nvtx_tool::ToolStatus;
    let status = nvtx_sys::status();
    if !matches!(status, ToolStatus::NotFound | ToolStatus::Ignored(_)) {
        return Err(Error::Unavailable(status));
    }
    let trace = std::path::absolute(&trace).map_err(Error::io("write", trace.as_ref()))?;
    let log = prepare(&trace)?;
    let settings =
        Settings::from_env().map_err(std::io::Error::other).map(|settings| Settings { is_late: true, ..settings });
    let begun = settings.and_then(|settings| {
        let (file, path) = recorder::create_file(&log)?;
        recorder::start_in(&file, Some(&path), settings)
    });
    let attach = |()| nvtx_sys::attach("nvtx-record", nvtx_tool::__private::handshake::injection::<Recorder>());
    match begun.map_err(Error::io("record in", &log)).and_then(|()| attach(()).map_err(Error::Unavailable)) {
        Ok(()) => Ok(Recording(Some(Running { process: std::process::id(), log, trace }))),
        Err(error) => {
            recorder::current::stop();
            let _ = std::fs::remove_dir_all(log);
            Err(error)
        }
    }
}

/// Checks that the trace can be written, without changing it, and makes an empty folder for its log.
#[doc(hidden)]
pub fn prepare(trace: &Path) -> Result<PathBuf, Error> {
    let existed = trace.symlink_metadata().is_ok();
    let file = File::options().append(true).create(true).open(trace).map_err(Error::io("write", trace))?;
    let is_device = file.metadata().is_ok_and(|metadata| !metadata.is_file());
    drop(file);
    if !existed {
        let _ = std::fs::remove_file(trace);
    }
    let mut number = std::process::id();
    loop {
        let mut name = trace.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{number}.nvtxlog"));
        let log = if is_device { std::env::temp_dir().join(name) } else { trace.with_file_name(name) };
        match std::fs::create_dir(&log) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            made => return made.and_then(|()| std::path::absolute(&log)).map_err(Error::io("create", &log)),
        }
    }
}

/// A recording in progress. Dropping it writes the trace too, but silently.
#[derive(Debug)]
#[must_use = "the recording ends when this is dropped"]
pub struct Recording(Option<Running>);

#[derive(Debug)]
struct Running {
    process: u32,
    log: PathBuf,
    trace: PathBuf,
}

impl Recording {
    /// Stops, writes the trace and removes the log. In a forked child it gives an empty report and
    /// leaves all that to the parent. On Windows the log stays if another thread that made events is
    /// still running.
    ///
    /// # Errors
    /// If the trace cannot be written. The log is then kept, for `nvtx-record report`.
    pub fn finish(mut self) -> Result<Report, Error> {
        self.stop()
    }

    fn stop(&mut self) -> Result<Report, Error> {
        let Some(running) = self.0.take().filter(|running| running.process == std::process::id()) else {
            return Ok(Report::default());
        };
        recorder::current::stop();
        let report = convert(&running.log, &running.trace, |_, _| ())?;
        let _ = std::fs::remove_dir_all(running.log);
        Ok(report)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            nvtx_sys::log(&error);
        }
    }
}
