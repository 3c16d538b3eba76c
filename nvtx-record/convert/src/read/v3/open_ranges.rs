//! A ring's table of open ranges, which tells an end that was overwritten from one that never came.

use nvtx_record_format::v3::{UNTRACKED, WATCHED_SCOPE};
use std::collections::HashSet;

pub(super) struct OpenRanges<'a> {
    /// Empty if the log is no ring.
    table: &'a [u64],
    /// For each entry, whether the log has its range's start or end.
    is_seen: Vec<bool>,
    /// The ranges that have started and not ended, and that the table had no room for.
    untracked: HashSet<u64>,
}

impl<'a> OpenRanges<'a> {
    pub(super) fn new(table: &'a [u64]) -> Self {
        Self {
            table,
            is_seen: vec![false; table.len()],
            untracked: HashSet::new(),
        }
    }

    fn slot_of(&self, id: u64) -> Option<usize> {
        let slot = id as usize & self.table.len().checked_sub(1)?;
        (self.table[slot] == id).then_some(slot)
    }

    pub(super) fn has(&self, id: u64) -> bool {
        id & UNTRACKED == 0 && self.slot_of(id).is_some()
    }

    /// Notes a range's start or end. `is_whole` says that all later events are in the log.
    #[inline(always)]
    pub(super) fn see(&mut self, id: u64, is_start: bool, is_whole: bool) {
        if self.table.is_empty() {
            return;
        }
        if let Some(slot) = self.slot_of(id) {
            self.is_seen[slot] = true;
        } else if id & UNTRACKED != 0 && is_start && is_whole {
            self.untracked.insert(id);
        } else if id & UNTRACKED != 0 {
            self.untracked.remove(&id);
        }
    }

    /// How many ranges are open and have no start in the log. The writers counted `untracked` open
    /// ranges that the table had no room for.
    pub(super) fn missing(&self, untracked: u64) -> u64 {
        let entries = self.table.iter().zip(&self.is_seen);
        let unseen =
            entries.filter(|&(&id, is_seen)| id != 0 && id & WATCHED_SCOPE == 0 && !is_seen);
        let missing_untracked = untracked.saturating_sub(self.untracked.len() as u64);
        missing_untracked.saturating_add(unseen.count() as u64)
    }
}
