//! Records NVTX events with no profiler, and turns them into a [Perfetto](https://ui.perfetto.dev)
//! trace and a summary.
//!
//! ```no_run
//! let recording = nvtx_record::start("app.pftrace")?;
//! nvtx::mark!("hello");
//! println!("{}", recording.finish()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Threads write to a log of file-backed memory, so every completed call is there after a crash.
//! With [`Options`] it can be a ring that keeps only the newest events. The `nvtx-record` command
//! (package `nvtx-record-cli`) records any NVTX program this way, and converts a log that was left
//! behind.

mod log_folder;
mod options;
mod output;
mod recording;
mod trace;

pub use nvtx_record_convert::{Error, Kind, OpenRange, Report, Row, Times};
pub use nvtx_sys::{ToolSource, ToolStatus};
pub use options::{Options, start};
pub use recording::{Recording, Snapshots};
pub use trace::convert;

/// For the command, which is released in step. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::log_folder::LogFolder;
    pub use crate::output::{Claim, Destination, Output, with_tag};
    pub use crate::trace::{Older, Trace, write_trace};
}
