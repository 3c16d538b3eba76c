//! One of the processes that share a log.

use crate::system;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

pub(crate) struct Member {
    id: u32,
    /// Tells PID namespaces apart, or is 0 if that cannot be done.
    pub(super) namespace: u32,
    /// The number of the recording that it last joined, and below that its serial number there.
    membership: AtomicU64,
    /// How many of its threads hold a large chunk.
    pub(super) large_chunks: AtomicU32,
}

impl Member {
    /// For this process.
    pub(crate) fn new(id: u32) -> Self {
        Self {
            id,
            namespace: system::pid_namespace(),
            membership: AtomicU64::new(0),
            large_chunks: AtomicU32::new(0),
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn serial_in(&self, recording: u32, new_serial: impl FnOnce() -> u32) -> u32 {
        let known = self.membership.load(Acquire);
        if (known >> 32) as u32 == recording {
            return known as u32;
        }
        let new = u64::from(recording) << 32 | u64::from(new_serial());
        match self
            .membership
            .compare_exchange(known, new, AcqRel, Acquire)
        {
            Ok(_) => {
                self.large_chunks.store(0, Relaxed);
                new as u32
            }
            Err(other) => other as u32,
        }
    }
}
