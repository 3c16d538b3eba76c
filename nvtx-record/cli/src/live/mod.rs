//! The commands that reach into a running program, through `/proc`.
//!
//! The kernel's permission to debug the process is the only key. The process may be another user's
//! and may be hostile, so no path that it names is ever opened, and nothing read from it is
//! trusted.

mod attach;
mod block;
mod client;
mod discovery;
mod memory_file;
mod seccomp;
mod session;
mod snapshot;
mod target;
mod trial;

pub(crate) use attach::attach;
pub(crate) use snapshot::snapshot;
pub(crate) use trial::be_the_program;
