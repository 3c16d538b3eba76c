//! The NVTX callbacks, and how a recording begins and ends.
//!
//! A call arrives in `receiver` or `extension`, and goes through `fast`, or else `slow`.

mod control;
mod current;
pub mod entry_points;
mod extension;
mod fast;
#[cfg(target_os = "linux")]
mod full_disk;
#[cfg(target_os = "linux")]
mod handout;
mod receiver;
mod slow;
mod start;

pub use control::DEVICE_TIMEOUT_MS;
#[cfg(target_os = "linux")]
pub use handout::handout_variable;
pub use start::{check_folder, create_file};
