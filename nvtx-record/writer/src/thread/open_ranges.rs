//! The push/pop ranges that a thread has open. Each new chunk repeats them, so that it can be read alone.

use nvtx_record_format::v3::{BRIEF_LIMIT, STACK_CAPACITY};
use nvtx_tool::__private::DomainId;
use std::cell::Cell;
use std::ffi::c_int;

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

/// The last start in the writer's chunk, which brief records refer to. Its id is 0 if there is none.
#[derive(Clone, Copy)]
pub(crate) struct LastStart {
    pub(crate) id: u64,
    pub(crate) opening: Opening,
    pub(crate) domain: DomainId,
}

impl LastStart {
    /// The time as a brief record about this range has it, if there can be one.
    #[inline(always)]
    pub(crate) fn brief_time(self, id: u64, time: u64) -> Option<usize> {
        let since = time.wrapping_sub(self.opening.time);
        (self.id == id && since < BRIEF_LIMIT).then_some(since as usize)
    }
}

/// An open push/pop range.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub(crate) opening: Opening,
    pub(crate) domain: DomainId,
    /// How many ranges of its domain are around it.
    pub(crate) depth: c_int,
    /// The id under which a trigger watches it, or 0.
    pub(crate) watched: u64,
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

    pub(crate) fn beyond_capacity(&self) -> u32 {
        self.beyond.get()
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
