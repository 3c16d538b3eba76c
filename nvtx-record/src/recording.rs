//! A program recording itself.

use crate::convert::Conversion;
use crate::convert::read::copy_log;
use crate::output::{Claim, Destination};
use crate::recorder::{self, Recorder};
use crate::settings::Settings;
use crate::{Error, Options, Report, ToolStatus, convert};
use nvtx_sys::__private::Attached;
use nvtx_sys::__private::extension::{self, Text};
use nvtx_sys::Injection;
use nvtx_tool::__private::handshake;
use std::path::{Path, PathBuf};

/// Starts to record this process, for a Perfetto trace at `trace`. [`Options`] has more choices.
///
/// It sees the Rust code that shares this copy of `nvtx-sys`, in forked children too. For C
/// libraries and for programs that this one starts, use `nvtx-record run`. A process can have any
/// number of recordings, one after the other. In between, its annotations cost what they do with no
/// tool.
///
/// The log lies beside the trace, as `NAME-PID.nvtxlog`, until it has been converted. If another
/// run writes `trace` meanwhile, this one gets a name with its rank or process id, which the report
/// gives.
///
/// # Errors
/// [`Error::Unavailable`] if another tool or recording has the events, as under Nsight. No file is
/// touched then. [`Error::Io`] if the trace cannot be written.
pub fn start(trace: impl AsRef<Path>) -> Result<Recording, Error> {
    Options::new().start(trace)
}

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
            recorder::serve_client,
            Some(handshake::serve_extension::<Recorder>),
        )
    };
    let _ = nvtx_sys::attach("nvtx-record", injection);
    Attached::present()
        .and(extension::recorder())
        .ok_or_else(unavailable)
}

#[allow(unsafe_code)]
fn begin_in(log: &Path, settings: &Settings) -> Result<&'static extension::RecorderTable, Error> {
    let (file, path) = recorder::create_file(log).map_err(Error::io("record in", log))?;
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

/// Checks that the trace can be written, without changing it, and makes an empty folder for its
/// log.
pub fn prepare(trace: &Path) -> Result<PathBuf, Error> {
    let is_device = !matches!(Destination::checked(trace)?, Destination::File(_));
    /// A longer name would leave no room in a file's name for the rest.
    const LONGEST_STEM: usize = 200;
    let stem = trace.file_stem().filter(|stem| stem.len() <= LONGEST_STEM);
    let stem = stem.unwrap_or("nvtx".as_ref());
    let mut number = std::process::id();
    loop {
        let mut name = stem.to_owned();
        name.push(format!("-{number}.nvtxlog"));
        let log = if is_device {
            std::env::temp_dir().join(name)
        } else {
            trace.with_file_name(name)
        };
        match std::fs::create_dir(&log) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            made => {
                return made
                    .and_then(|()| std::path::absolute(&log))
                    .map_err(Error::io("create", &log));
            }
        }
    }
}

/// A recording in progress. Dropping it writes the trace too, but silently.
#[must_use = "the recording ends when this is dropped"]
pub struct Recording {
    /// `None` once it has ended.
    recorder: Option<&'static extension::RecorderTable>,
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
    pub(crate) fn begin(trace: &Path, settings: &Settings) -> Result<Self, Error> {
        let is_free = match (nvtx_sys::status(), extension::recorder()) {
            (_, Some(recorder)) => !(recorder.is_recording)(),
            (status, None) => matches!(status, ToolStatus::NotFound | ToolStatus::Ignored(_)),
        };
        is_free.then_some(()).ok_or_else(unavailable)?;
        let trace = std::path::absolute(trace).map_err(Error::io("write", trace))?;
        let log = prepare(&trace)?;
        let trace = Claim::new(&trace, None);
        let recorder =
            begin_in(&log, settings).inspect_err(|_| _ = std::fs::remove_dir_all(&log))?;
        // This opens the gate now, and wakes the `tracing` layer.
        Attached::get();
        Ok(Self {
            recorder: Some(recorder),
            process: std::process::id(),
            snapshots: Snapshots { log },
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
        self.stop()
    }

    fn stop(&mut self) -> Result<Report, Error> {
        let Some(recorder) = self
            .recorder
            .take()
            .filter(|_| self.process == std::process::id())
        else {
            return Ok(Report::default());
        };
        (recorder.finish)();
        // This closes the gate now, and puts the `tracing` layer to sleep.
        Attached::get();
        let conversion = Conversion {
            logs: vec![self.snapshots.log.clone()],
            ..Conversion::default()
        };
        let converted = conversion.run(&self.trace, |_, _| ())?;
        let mut report = converted.report;
        if converted.trace != self.trace.path() {
            let (wanted, trace) = (self.trace.path().display(), converted.trace.display());
            report.notes.push(format!(
                "another run wrote {wanted} meanwhile, so this trace is {trace}"
            ));
        }
        let _ = std::fs::remove_dir_all(&self.snapshots.log);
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
        let copy = LogCopy::beside(trace.as_ref())?;
        copy_log(&self.log, copy.folder())?;
        convert(copy.folder(), trace, |_, _| ())
    }
}

/// An empty folder for the copy of a log that is still being written. Dropping this removes it.
#[derive(Debug)]
pub struct LogCopy(PathBuf);

impl LogCopy {
    /// Checks that the trace can be written, and makes the folder.
    pub fn beside(trace: &Path) -> Result<Self, Error> {
        prepare(trace).map(Self)
    }

    /// Where the copy is to go.
    pub fn folder(&self) -> &Path {
        &self.0
    }
}

impl Drop for LogCopy {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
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
