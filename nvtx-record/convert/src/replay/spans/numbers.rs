//! Finds an open span's number by its key.

use super::Key;
use foldhash::HashMap;

/// Most spans close before another opens, so the newest is kept out of the map.
#[derive(Default)]
pub(super) struct Numbers {
    newest: Option<(Key, usize)>,
    others: HashMap<Key, usize>,
}

impl Numbers {
    #[inline(always)]
    pub(super) fn get(&self, key: Key) -> Option<usize> {
        match self.newest {
            Some((newest, number)) if newest == key => Some(number),
            _ => self.others.get(&key).copied(),
        }
    }

    /// The key must be a new one.
    #[inline(always)]
    pub(super) fn insert(&mut self, key: Key, number: usize) {
        if let Some((key, number)) = self.newest.replace((key, number)) {
            self.others.insert(key, number);
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: Key) {
        if self.newest.take_if(|(newest, _)| *newest == key).is_none() {
            self.others.remove(&key);
        }
    }
}
