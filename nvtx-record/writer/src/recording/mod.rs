//! The NVTX callbacks, and how a recording begins and ends.
//!
//! A call arrives in `receiver` or `extension`, and goes through `fast`, or else `slow`.

mod control;
mod current;
pub mod entry_points;
mod extension;
mod fast;
mod receiver;
mod slow;
mod start;

pub use control::DEVICE_TIMEOUT_MS;
pub use start::{check_folder, create_file};
