//! What the `nvtx` crates need on the event path, and that knows nothing of NVTX.
//!
//! An event may come from a signal handler, an allocator or a forked child. So the containers here
//! take no lock and never call the program's allocator.
//!
//! This crate is released in step with the others, and has no stable API.

mod append_map;
pub mod arena;
mod atomic_ref;
mod once;
mod once_per_epoch;
pub mod os;
mod panic;
pub mod scratch;
pub mod sync;
mod text;
mod texts;
mod types;
mod vec;

pub use append_map::{AppendMap, fold_hash, hash_of};
pub use atomic_ref::AtomicRef;
pub use once::Once;
pub use once_per_epoch::OncePerEpoch;
pub use panic::contain;
pub use text::{cut_text, has_nul};
pub use texts::Texts;
pub use types::is_same_type;
pub use vec::push_in_place;

/// Where this crate's source is, for the command's build script.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
