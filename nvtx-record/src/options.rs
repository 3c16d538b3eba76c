//! What a program's own recording is to keep.

use crate::settings::{Domains, SMALLEST_SIZE, Settings};
use crate::{Error, Recording};
use std::path::Path;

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
        let max_bytes = self
            .max_size
            .map_or_else(|| from_env().map(|settings| settings.max_bytes), Ok)?;
        let Self { ring, domains, .. } = self;
        Recording::begin(
            trace,
            &Settings {
                max_bytes,
                ring,
                domains,
                is_late: true,
                ..Settings::default()
            },
        )
    }
}
