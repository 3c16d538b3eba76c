//! The ranges that a thread has open. Each new chunk repeats them, so that it can be read alone.

use nvtx_record_format::v2::STACK_CAPACITY;
use nvtx_tool::__private::DomainId;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// How many of a thread's start/end ranges its next chunk can repeat.
const LIST_CAPACITY: usize = 1024;

/// Where to find the opening of a range in the writer's chunk.
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub(crate) time: u64,
    /// Its label's place, or 0 if that is lost, and above it the length of its values.
    label_and_len: u32,
    values_at: u32,
}

impl Opening {
    #[inline(always)]
    pub(crate) fn new(time: u64, label_and_len: u32, values_at: usize) -> Self {
        Self {
            time,
            label_and_len,
            values_at: values_at as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn label(self) -> u32 {
        self.label_and_len & 0xFFFF
    }

    /// Its values among the chunk's words.
    pub(crate) fn values(self, words: &[u32]) -> &[u32] {
        let (start, len) = (self.values_at as usize, (self.label_and_len >> 16) as usize);
        words.get(start..start + len).unwrap_or_default()
    }
}

/// An open push/pop range.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub(crate) opening: Opening,
    pub(crate) domain: DomainId,
    /// How many ranges of its domain are around it.
    pub(crate) depth: c_int,
}

/// The push/pop ranges of all domains, so that the usual pop need not name its own. The depth is
/// part of the commit word, so that a record and its effect on the stack happen in one store.
#[repr(C)]
pub(crate) struct Stack {
    /// How many ranges are open beyond the capacity.
    beyond: Cell<u32>,
    has_overflowed: Cell<bool>,
    /// How many of the outermost ranges have stayed open while events were dropped.
    undisturbed: Cell<usize>,
    scopes: [Cell<Scope>; STACK_CAPACITY],
}

impl Stack {
    pub(super) fn clear(&self) {
        self.beyond.set(0);
        self.has_overflowed.set(false);
        self.undisturbed.set(usize::MAX);
    }

    pub(super) fn copy_from(&self, other: &Self, depth: usize) {
        self.beyond.set(other.beyond.get());
        self.has_overflowed.set(other.has_overflowed.get());
        self.undisturbed.set(other.undisturbed.get());
        for (ours, theirs) in self.scopes.iter().zip(&other.scopes).take(depth) {
            ours.set(theirs.get());
        }
    }

    /// The outermost comes first. Those above the depth mean nothing.
    #[inline(always)]
    pub(crate) fn scopes(&self) -> &[Cell<Scope>] {
        &self.scopes
    }

    #[inline(always)]
    pub(crate) fn is_beyond_capacity(&self) -> bool {
        self.beyond.get() > 0
    }

    /// Once it has, it may disagree with the client's, and no pop is refused.
    pub(crate) fn has_overflowed(&self) -> bool {
        self.has_overflowed.get()
    }

    /// Notes that a push or a pop at this position was dropped.
    pub(crate) fn disturb(&self, position: usize) {
        self.undisturbed.set(self.undisturbed.get().min(position));
    }

    pub(crate) fn undisturbed(&self) -> usize {
        self.undisturbed.get()
    }

    pub(crate) fn forget_disturbance(&self) {
        self.undisturbed.set(usize::MAX);
    }

    /// The position of the domain's innermost range among the first `depth`.
    #[inline(always)]
    pub(crate) fn innermost(&self, domain: DomainId, depth: usize) -> Option<usize> {
        let open = self.scopes.get(..depth)?;
        open.iter().rposition(|scope| scope.get().domain == domain)
    }

    /// The depth in its domain that a new range has.
    #[inline(always)]
    pub(crate) fn next_depth(&self, domain: DomainId, depth: usize) -> c_int {
        match self.innermost(domain, depth) {
            Some(position) => self.scopes[position].get().depth + 1,
            None => 0,
        }
    }

    /// Counts a range that the stack has no room for, and gives its depth.
    pub(crate) fn push_beyond(&self, domain: DomainId) -> c_int {
        self.has_overflowed.set(true);
        let beyond = self.beyond.replace(self.beyond.get().saturating_add(1));
        self.next_depth(domain, STACK_CAPACITY)
            .saturating_add_unsigned(beyond)
    }

    pub(crate) fn pop_beyond(&self, domain: DomainId, depth: usize) -> c_int {
        self.beyond.set(self.beyond.get().saturating_sub(1));
        self.next_depth(domain, depth)
            .saturating_add_unsigned(self.beyond.get())
    }

    /// Takes a range out, and moves those above it down.
    pub(crate) fn remove(&self, position: usize, depth: usize) {
        for pair in self.scopes[position..depth].windows(2) {
            pair[0].set(pair[1].get());
        }
    }
}

/// The start/end ranges that were started with one writer, among them all that are still open.
#[repr(C)]
pub(crate) struct RangeList {
    next_number: Cell<u64>,
    len: Cell<usize>,
    /// The starts to let by before the full list is searched again for ranges that have ended.
    backoff: Cell<usize>,
    started: [Cell<(u64, Opening)>; LIST_CAPACITY],
}

impl RangeList {
    pub(super) fn clear(&self) {
        self.next_number.set(0);
        self.len.set(0);
    }

    pub(super) fn copy_from(&self, other: &Self) {
        self.next_number.set(0);
        self.len.set(other.len.get());
        for (ours, theirs) in self.started.iter().zip(other.listed()) {
            ours.set(theirs.get());
        }
    }

    /// A number for a new id. They come from `new_block`, `block` at a time.
    #[inline(always)]
    pub(crate) fn take_number(&self, block: u64, new_block: impl FnOnce() -> u64) -> u64 {
        let mut number = self.next_number.get();
        if number.is_multiple_of(block) {
            number = new_block();
        }
        self.next_number.set(number + 1);
        number
    }

    /// Each with its id.
    pub(crate) fn listed(&self) -> &[Cell<(u64, Opening)>] {
        &self.started[..self.len.get().min(LIST_CAPACITY)]
    }

    /// Signals must be blocked.
    pub(crate) fn retain(&self, is_open: impl Fn(u64) -> bool) {
        let mut len = 0;
        for range in self.listed() {
            if is_open(range.get().0) {
                self.started[len].set(range.get());
                len += 1;
            }
        }
        self.len.set(len);
    }

    /// If the list is full, `prune` may make room. Otherwise the range is left out.
    #[inline(always)]
    pub(crate) fn add(&self, id: u64, opening: Opening, prune: impl FnOnce()) {
        if self.len.get() == LIST_CAPACITY {
            self.make_room(prune);
        }
        if let Some(place) = self.started.get(self.len.get()) {
            place.set((id, opening));
            compiler_fence(SeqCst);
            self.len.set(self.len.get() + 1);
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&self, prune: impl FnOnce()) {
        const BACKOFF: usize = 64;
        if self.backoff.replace(self.backoff.get().saturating_sub(1)) == 0 {
            prune();
            if self.len.get() > LIST_CAPACITY - BACKOFF {
                self.backoff.set(BACKOFF);
            }
        }
    }

    /// Most ranges end on their own thread, in the reverse order of their starts.
    #[inline(always)]
    pub(crate) fn remove_if_last(&self, id: u64) {
        let last = self.started.get(self.len.get().wrapping_sub(1));
        if last.is_some_and(|last| last.get().0 == id) {
            self.len.set(self.len.get() - 1);
        }
    }
}
