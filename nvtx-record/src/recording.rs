//! A program recording itself.

use crate::log_folder::LogFolder;
use crate::output::Claim;
use crate::trace::{Older, convert, write_trace};
use crate::{Error, Report, ToolStatus};
use nvtx_record_convert::{Conversion, copy_log};
use nvtx_record_format::settings::Settings;
use nvtx_record_writer::{create_file, entry_points};
use nvtx_sys::__private::extension::{self, Text, unseen};
use nvtx_sys::__private::{Attached, refresh};
use nvtx_sys::Injection;
use std::path::{Path, PathBuf};

fn unavailable() -> Error {
    Error::Unavailable(nvtx_sys::status())
}

/// The process's recorder, which is attached now if there is no tool. It may be the one that
/// `nvtx-record attach` left behind.
#[allow(unsafe_code)]
fn own_recorder() -> Result<&'static extension::RecorderTable, Error> {
    // SAFETY: these are entry points by the protocol, and `attach` pins this library.
    let injection = unsafe {
        Injection::new(
            entry_points::serve_core,
            Some(entry_points::serve_extension),
        )
    };
    let _ = nvtx_sys::attach("nvtx-record", injection);
    Attached::present()
        .and(extension::recorder())
        .ok_or_else(unavailable)
}

#[allow(unsafe_code)]
fn begin_in(log: &Path, settings: &Settings) -> Result<&'static extension::RecorderTable, Error> {
    let (file, path) = create_file(log, std::process::id()).map_err(Error::io("record in", log))?;
    #[cfg(unix)]
    let number = std::os::fd::AsRawFd::as_raw_fd(&file) as usize;
    #[cfg(windows)]
    let number = std::os::windows::io::AsRawHandle::as_raw_handle(&file).addr();
    let (recorder, settings) = (own_recorder()?, settings.to_text());
    // SAFETY: the file is open, and both texts live through the call.
    match unsafe {
        (recorder.begin)(
            number,
            Text::of(path.as_os_str().as_encoded_bytes()),
            Text::of(settings.as_bytes()),
        )
    } {
        0 => Ok(recorder),
        extension::BUSY => Err(unavailable()),
        error => Err(Error::io("record in", log)(
            std::io::Error::from_raw_os_error(error),
        )),
    }
}

/// A recording in progress. Dropping it writes the trace too, but silently.
#[must_use = "the recording ends when this is dropped"]
pub struct Recording {
    /// `None` once it has ended.
    running: Option<(&'static extension::RecorderTable, LogFolder)>,
    process: u32,
    snapshots: Snapshots,
    trace: Claim,
}

/// Takes snapshots of a [`Recording`] from anywhere, such as a request handler or a panic hook.
#[derive(Clone, Debug)]
pub struct Snapshots {
    log: PathBuf,
}

impl Recording {
    pub(crate) fn begin(
        trace: &Path,
        log_dir: Option<&Path>,
        mut settings: Settings,
    ) -> Result<Self, Error> {
        unseen::forget_if_brief();
        let is_free = match (nvtx_sys::status(), extension::recorder()) {
            (_, Some(recorder)) => !(recorder.is_recording)(),
            (status, None) => matches!(status, ToolStatus::NotFound | ToolStatus::Ignored(_)),
        };
        if !is_free {
            return Err(unavailable());
        }
        let trace = std::path::absolute(trace).map_err(Error::io("write", trace))?;
        let log = LogFolder::for_recording(&trace, log_dir, &mut settings)?;
        let trace = Claim::new(&trace, None);
        let recorder = begin_in(log.path(), &settings)?;
        // This opens the gate now, and wakes the `tracing` layer.
        refresh();
        Ok(Self {
            snapshots: Snapshots {
                log: log.path().into(),
            },
            running: Some((recorder, log)),
            process: std::process::id(),
            trace,
        })
    }

    /// Writes what has been recorded so far to another trace: see [`Snapshots::snapshot`].
    ///
    /// # Errors
    /// If that trace cannot be written.
    pub fn snapshot(&self, trace: impl AsRef<Path>) -> Result<Report, Error> {
        self.snapshots.snapshot(trace)
    }

    /// A handle for taking snapshots where this value cannot be borrowed.
    pub fn snapshots(&self) -> Snapshots {
        self.snapshots.clone()
    }

    /// Stops, writes the trace and removes the log. It first waits up to five seconds for device
    /// ranges that have closed. In a forked child it gives an empty report and leaves all that to
    /// the parent.
    ///
    /// # Errors
    /// If the trace cannot be written. The log is then kept, for `nvtx-record report`.
    pub fn finish(mut self) -> Result<Report, Error> {
        unseen::uncounted(|| self.stop())
    }

    fn stop(&mut self) -> Result<Report, Error> {
        let (Some((recorder, log)), true) =
            (self.running.take(), self.process == std::process::id())
        else {
            return Ok(Report::default());
        };
        (recorder.finish)();
        // This closes the gate now, and puts the `tracing` layer to sleep.
        refresh();
        let conversion = Conversion::of(log.path());
        let written = write_trace(&conversion, &self.trace, Older::Replace, |_, _| Ok(()));
        let written = written.inspect_err(|_| _ = log.keep())?;
        let mut report = written.converted.report;
        if written.path != self.trace.path() {
            let (wanted, trace) = (self.trace.path().display(), written.path.display());
            report.notes.push(format!(
                "another run wrote {wanted} meanwhile, so this trace is {trace}"
            ));
        }
        Ok(report)
    }
}

impl Snapshots {
    /// Writes what has been recorded so far, or what the ring holds, to a trace. The recording goes
    /// on.
    ///
    /// It pauses no other thread and takes no lock, so any number may run at once, and one may run
    /// in a panic hook. It does block its own thread while it converts, for about a second with a
    /// full ring of 64 MB. So async code should call it through `spawn_blocking` or the like.
    ///
    /// # Errors
    /// If the trace cannot be written, or the recording has ended.
    pub fn snapshot(&self, trace: impl AsRef<Path>) -> Result<Report, Error> {
        let copy = LogFolder::for_copies(trace.as_ref(), None)?;
        copy_log(&self.log, copy.path())?;
        convert(copy.path(), trace, |_, _| ())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = unseen::uncounted(|| self.stop()) {
            nvtx_sys::__private::log(&error);
        }
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording")
            .field("log", &self.snapshots.log)
            .field("trace", &self.trace.path())
            .finish_non_exhaustive()
    }
}
