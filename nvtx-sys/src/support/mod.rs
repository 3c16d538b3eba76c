//! Small tools that all of our crates need on the event path, and that know nothing of NVTX. They
//! are here because this is the one crate that all the others depend on.

pub(crate) mod append_map;
pub(crate) mod arena;
pub(crate) mod panic;
pub(crate) mod scratch;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod texts;
