//! Checks against tools that are not ours. `scripts/outside-tests` installs those and runs these.
#![allow(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    clippy::redundant_closure
)]

mod against_c;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod c_library;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod in_nsight;
