//! The commands that reach into a running program, through `/proc`.
//!
//! The kernel's permission to debug the process is the only key. The process may be another user's
//! and may be hostile, so no path that it names is ever opened, and nothing read from it is
//! trusted.

mod attach;
mod client;
mod memory_file;
mod process;
mod snapshot;

pub(crate) use attach::attach;
pub(crate) use snapshot::snapshot;
