//! Records NVTX events with no profiler, and turns them into a [Perfetto](https://ui.perfetto.dev)
//! trace and a summary.
//!
//! ```no_run
//! # #[cfg(feature = "convert")] {
//! let recording = nvtx_record::start("app.pftrace")?;
//! nvtx::mark!("hello");
//! println!("{}", recording.finish()?);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Threads write to a log of file-backed memory, so every completed call is there after a crash.
//! The `nvtx-record` command (package `nvtx-record-cli`) records any NVTX program this way, and
//! converts a log that was left behind.

#[cfg(feature = "convert")]
mod convert;
#[cfg(feature = "convert")]
mod error;
#[cfg_attr(not(feature = "convert"), allow(dead_code))]
mod format;
mod recorder;
#[cfg(feature = "convert")]
mod recording;

pub use nvtx_sys::{ToolSource, ToolStatus};
// For the command and its library.
#[doc(hidden)]
pub use recorder::{LOG_VARIABLE, MAX_BYTES_VARIABLE, Recorder};
#[cfg(feature = "convert")]
pub use {
    convert::{Kind, OpenRange, Report, Row, Times, convert},
    error::Error,
    recording::{Recording, prepare, start},
};
