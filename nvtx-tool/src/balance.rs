//! Knows which ranges are open, so that a stray pop or end never reaches the tool. No lock is
//! shared.

use crate::registry::DomainId;
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const INLINE_DOMAINS: usize = 64;
const ID_BLOCK: u64 = 64;
/// Set in the id of a range that found no room in `OPEN`.
const UNTRACKED: u64 = 1 << 62;

/// The id of each open start/end range, at that id modulo the length.
static OPEN: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];
static NEXT_BLOCK: AtomicU64 = AtomicU64::new(ID_BLOCK);

/// One thread's state.
pub(crate) struct Local {
    /// Whether the thread is in a callback.
    pub(crate) inside: Cell<bool>,
    next_id: Cell<u64>,
    depths: [Cell<i32>; INLINE_DOMAINS],
}

impl Local {
    pub(crate) const fn new() -> Self {
        Self {
            inside: Cell::new(false),
            next_id: Cell::new(0),
            depths: [const { Cell::new(0) }; INLINE_DOMAINS],
        }
    }

    /// The new range's depth, from 0.
    #[inline(always)]
    pub(crate) fn push(&self, domain: DomainId) -> i32 {
        self.change_depth(domain, 1)
    }

    /// The closed range's depth, or `None` if none was open.
    #[inline(always)]
    pub(crate) fn pop(&self, domain: DomainId) -> Option<i32> {
        Some(self.change_depth(domain, -1) - 1).filter(|&depth| depth >= 0)
    }

    /// Gives the depth before the change.
    #[inline(always)]
    fn change_depth(&self, domain: DomainId, change: i32) -> i32 {
        #[cold]
        fn beyond_inline(index: usize, change: i32) -> i32 {
            thread_local!(static MORE: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) });
            let change = |more: &RefCell<Vec<i32>>| {
                let mut more = more.borrow_mut();
                let len = more.len().max(index + 1);
                more.resize(len, 0);
                let before = more[index];
                more[index] = before.saturating_add(change).max(0);
                before
            };
            // In a thread's last destructors there is no telling, so let the pop through.
            MORE.try_with(change).unwrap_or(1)
        }
        match self.depths.get(domain.0 as usize) {
            Some(depth) => depth.replace(depth.get().saturating_add(change).max(0)),
            None => beyond_inline(domain.0 as usize - INLINE_DOMAINS, change),
        }
    }

    /// The id of a new start/end range.
    pub(crate) fn start(&self) -> u64 {
        let fresh = || {
            let next = self.next_id.get();
            let id = if next.is_multiple_of(ID_BLOCK) {
                NEXT_BLOCK.fetch_add(ID_BLOCK, Relaxed)
            } else {
                next
            };
            self.next_id.set(id + 1);
            id
        };
        let mut tries = std::iter::repeat_with(fresh).take(2 * ID_BLOCK as usize);
        tries
            .find(|&id| place(id).compare_exchange(0, id, Relaxed, Relaxed).is_ok())
            .unwrap_or_else(|| fresh() | UNTRACKED)
    }
}

fn place(id: u64) -> &'static AtomicU64 {
    &OPEN[id as usize % OPEN.len()]
}

/// Whether the range was open.
pub(crate) fn end(id: u64) -> bool {
    if id & UNTRACKED != 0 {
        return id & !UNTRACKED < NEXT_BLOCK.load(Relaxed);
    }
    place(id).compare_exchange(id, 0, Relaxed, Relaxed).is_ok()
}
