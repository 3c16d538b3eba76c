//! What each thread keeps between events.

mod encoder;
mod label_table;
mod open_ranges;
mod process;
mod state;
mod writer;

pub(crate) use encoder::{Encoder, as_bytes};
pub(crate) use label_table::CacheKey;
pub(crate) use open_ranges::{LastStart, Opening, Scope};
pub(crate) use process::{ProcessState, fork_state};
pub(crate) use state::{ThreadState, own_writer};
pub(crate) use writer::{Busy, Cursor, Session, Writer};

pub(crate) mod forks {
    pub(crate) use super::process::{after_in_child, after_in_parent, before, is_under_way};
}
