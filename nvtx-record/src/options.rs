//! What a program's own recording is to keep.

use crate::{Error, Recording};
use nvtx_record_format::settings::{Domains, SMALLEST_SIZE, Settings};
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

/// Options for a recording. [`start`](crate::start) has the defaults.
///
/// ```no_run
/// // A flight recorder: keep the newest 64 MB, and save them when something goes wrong.
/// let recording = nvtx_record::Options::new().ring(64 << 20).start("app.pftrace")?;
/// let snapshots = recording.snapshots();
/// std::panic::set_hook(Box::new(move |_| drop(snapshots.snapshot("panic.pftrace"))));
/// # Ok::<(), nvtx_record::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "options do nothing until `start` is called"]
pub struct Options {
    ring: Option<u64>,
    max_size: Option<u64>,
    domains: Domains,
    keeps_arguments: bool,
    log_dir: Option<PathBuf>,
}

impl Options {
    /// The defaults: every domain, in a log that grows up to its size limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the newest events, in this many bytes of memory and disk, but at least 128 KiB.
    pub fn ring(mut self, bytes: u64) -> Self {
        self.ring = Some(bytes.max(SMALLEST_SIZE));
        self
    }

    /// Stops recording when a log that is no ring has this many bytes, but at least 128 KiB. The
    /// default is `NVTX_RECORD_MAX_BYTES`, or else 8 GiB.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = Some(bytes.max(SMALLEST_SIZE));
        self
    }

    /// Keeps only this domain and the others so named. The global one is called `default`.
    pub fn domain(mut self, name: impl Into<String>) -> Self {
        self.domains.included.push(name.into());
        self
    }

    /// Leaves this domain out.
    pub fn exclude_domain(mut self, name: impl Into<String>) -> Self {
        self.domains.excluded.push(name.into());
        self
    }

    /// Stores the program's command line. By default the recording has no arguments, since they may
    /// hold secrets.
    pub fn arguments(mut self) -> Self {
        self.keeps_arguments = true;
        self
    }

    /// Makes the log inside this folder, and not beside the trace.
    pub fn log_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.log_dir = Some(folder.into());
        self
    }

    /// Starts to record this process, as [`start`](crate::start) does.
    ///
    /// # Errors
    /// As for [`start`](crate::start).
    pub fn start(self, trace: impl AsRef<Path>) -> Result<Recording, Error> {
        let trace = trace.as_ref();
        let from_env = || {
            Settings::from_env()
                .map_err(|message| Error::io("record for", trace)(std::io::Error::other(message)))
        };
        let max_bytes = match self.max_size {
            Some(size) => Some(size),
            None => from_env()?.max_bytes,
        };
        let Self {
            ring,
            domains,
            keeps_arguments,
            log_dir,
            ..
        } = self;
        Recording::begin(
            trace,
            log_dir.as_deref(),
            Settings {
                max_bytes,
                ring,
                domains,
                keeps_arguments,
                is_late: true,
                ..Settings::default()
            },
        )
    }
}
