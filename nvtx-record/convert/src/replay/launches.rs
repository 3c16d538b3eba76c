//! Joins each device range to its launch. They come from different threads, so either may be read
//! first.

use std::collections::HashMap;

/// Launches whose device ranges never come must not fill the memory.
const MAX_WAITING: usize = 1 << 20;

/// A process, and the id of a launch there.
type Key = (usize, u64);

pub(super) enum Side {
    Launch { time: u64 },
    Device { start: u64, track: String },
}

/// How long after its launch a device range started.
pub(super) struct Wait {
    pub(super) start: u64,
    pub(super) track: String,
    pub(super) nanos: u64,
}

#[derive(Default)]
pub(super) struct Launches {
    waiting: HashMap<Key, Side>,
}

impl Launches {
    /// Gives the wait once both sides have come.
    pub(super) fn pair(&mut self, key: Key, side: Side) -> Option<Wait> {
        match (self.waiting.remove(&key), side) {
            (Some(Side::Launch { time }), Side::Device { start, track })
            | (Some(Side::Device { start, track }), Side::Launch { time }) => Some(Wait {
                start,
                track,
                nanos: start.saturating_sub(time),
            }),
            (_, side) => {
                if self.waiting.len() < MAX_WAITING {
                    self.waiting.insert(key, side);
                }
                None
            }
        }
    }

    pub(super) fn forget(&mut self, key: Key) {
        self.waiting.remove(&key);
    }
}
