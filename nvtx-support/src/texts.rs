//! Texts that last for the rest of the process, each with a number.

use super::append_map::{AppendMap, hash_of};
use super::arena;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// It takes no lock and never calls the program's allocator.
pub struct Texts {
    by_text: AppendMap<(u32, &'static str)>,
    by_number: AppendMap<&'static str>,
    count: AtomicU32,
    limit: u32,
}

impl Texts {
    /// It will hold at most `limit` texts.
    pub const fn new(limit: u32) -> Self {
        Self {
            by_text: AppendMap::new(),
            by_number: AppendMap::new(),
            count: AtomicU32::new(0),
            limit,
        }
    }

    /// The text's number, from 1, and its lasting copy. `None` if it is new and there is no buffer.
    pub fn add(&self, text: &str) -> Option<(u32, &'static str)> {
        let make = || {
            let before = self.count.fetch_update(Relaxed, Relaxed, |count| {
                (count < self.limit).then_some(count + 1)
            });
            let number = before.ok()? + 1;
            let text = str::from_utf8(arena::keep_slice(text.len(), |index| {
                Some(text.as_bytes()[index])
            })?)
            .ok()?;
            self.by_number
                .try_get_or_insert(number.into(), |_| true, || Some(text))
                .map(|_| (number, text))
        };
        self.by_text
            .try_get_or_insert(hash_of(text), |known| known.1 == text, make)
            .copied()
    }

    /// The text with this number.
    pub fn get(&self, number: u32) -> Option<&'static str> {
        self.by_number.get(number.into(), |_| true).copied()
    }

    /// No number is higher.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.count.load(Relaxed)
    }
}
