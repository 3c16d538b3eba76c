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
//! With [`Options`] it can be a ring that keeps only the newest events. The `nvtx-record` command
//! (package `nvtx-record-cli`) records any NVTX program this way, and converts a log that was left
//! behind.

#[cfg(feature = "convert")]
mod convert;
#[cfg(feature = "convert")]
mod error;
#[cfg_attr(not(feature = "convert"), allow(dead_code))]
mod format;
#[cfg(feature = "convert")]
mod options;
#[cfg(feature = "convert")]
mod output;
mod recorder;
#[cfg(feature = "convert")]
mod recording;

mod settings;

pub use nvtx_sys::{ToolSource, ToolStatus};
#[cfg(feature = "convert")]
pub use {
    convert::{Kind, OpenRange, Report, Row, Times, convert},
    error::Error,
    options::Options,
    recording::{Recording, Snapshots, start},
};

/// For the command and its library, which are released in step. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::recorder::{
        DEVICE_TIMEOUT_MS, POOL_SIZE, Recorder, host_name, serve_client, start_from_env,
    };
    pub use crate::settings::*;
    #[cfg(feature = "convert")]
    pub use crate::{
        convert::read::{Drain, LiveLog, copy_log},
        convert::report::CallTree,
        convert::report::text::{duration, printable, title},
        convert::{Conversion, Converted, Split, TraceSize},
        output::{Claim, Destination, Output, with_tag},
        recording::{LogCopy, prepare},
    };
}
