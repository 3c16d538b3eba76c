//! The commands that reach into a running program, through `/proc`.
//!
//! The kernel's permission to debug the process is the only key. The process may be another user's
//! and may be hostile, so nothing read from it is trusted. Only `sampler/modules.rs` opens a path
//! that it names.

mod attach;
mod block;
mod client;
mod descendants;
mod discovery;
mod handout;
mod memory_file;
mod sampler;
mod seccomp;
mod session;
mod snapshot;
mod target;
mod trial;
mod unreached;

pub(crate) use attach::attach;
pub(crate) use handout::Handout;
pub(crate) use sampler::{Sampler, Unnamed, name_addresses};
pub(crate) use snapshot::snapshot;
pub(crate) use trial::be_the_program;
pub(crate) use unreached::Unreached;
