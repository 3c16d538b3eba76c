//! What the lock-free code builds on. The model checks replace this module with loom's.

pub use crate::os::{process_id, thread_id};
pub use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
pub use std::thread_local;

/// Gives way to another thread. Returns false once about `limit_ms` have gone by in such pauses.
pub fn pause(attempts: &mut u32, limit_ms: u32) -> bool {
    const YIELDS: u32 = 64;
    *attempts += 1;
    if *attempts <= YIELDS {
        std::thread::yield_now();
    } else {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    *attempts < YIELDS + limit_ms
}
