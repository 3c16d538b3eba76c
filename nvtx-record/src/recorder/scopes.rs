//! Push/pop ranges, and the stack of those that a thread has open.
//!
//! One stack serves all domains, so the usual pop need not name its own. The stack's depth is part
//! of the commit word, so that a record and its effect on the stack happen in one store.

use super::events::append_short;
use super::labels::{self, Found};
use super::prologue::Opening;
use super::writer::Writer;
use super::{Record, values};
use crate::format::v2::{DEEP, STACK_CAPACITY, kind, short};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;
use std::cell::Cell;
use std::ffi::c_int;

#[repr(C)]
pub(super) struct Scopes {
    /// How many ranges are open beyond the capacity.
    beyond: Cell<u32>,
    /// Once any were, the stack may disagree with the client's, and no pop is refused.
    has_overflowed: Cell<bool>,
    /// How many of the outermost ranges have stayed open while events were dropped.
    pub(super) undisturbed: Cell<usize>,
    pub(super) stack: [Cell<Scope>; STACK_CAPACITY],
}

#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) opening: Opening,
    pub(super) domain: DomainId,
    /// How many ranges of its domain are around it.
    depth: c_int,
}

impl Scopes {
    pub(super) fn clear(&self) {
        self.beyond.set(0);
        self.has_overflowed.set(false);
        self.undisturbed.set(usize::MAX);
    }

    pub(super) fn copy_from(&self, other: &Self, depth: usize) {
        self.beyond.set(other.beyond.get());
        self.has_overflowed.set(other.has_overflowed.get());
        self.undisturbed.set(other.undisturbed.get());
        for (ours, theirs) in self.stack.iter().zip(&other.stack).take(depth) {
            ours.set(theirs.get());
        }
    }

    /// The position of the domain's innermost range among the first `depth`.
    #[inline(always)]
    fn innermost(&self, domain: DomainId, depth: usize) -> Option<usize> {
        self.stack
            .get(..depth)?
            .iter()
            .rposition(|scope| scope.get().domain == domain)
    }

    /// The depth in its domain that a new range has.
    #[inline(always)]
    fn next_depth(&self, domain: DomainId, depth: usize) -> c_int {
        self.innermost(domain, depth)
            .map_or(0, |position| self.stack[position].get().depth + 1)
    }

    /// Counts a range that the stack has no room for, and gives its depth.
    fn push_beyond(&self, domain: DomainId) -> c_int {
        self.has_overflowed.set(true);
        let beyond = self.beyond.replace(self.beyond.get().saturating_add(1));
        self.next_depth(domain, STACK_CAPACITY)
            .saturating_add_unsigned(beyond)
    }

    fn pop_beyond(&self, domain: DomainId, depth: usize) -> c_int {
        self.beyond.set(self.beyond.get().saturating_sub(1));
        self.next_depth(domain, depth)
            .saturating_add_unsigned(self.beyond.get())
    }

    /// Takes a range out, and moves those above it down.
    fn remove(&self, position: usize, depth: usize) {
        for pair in self.stack[position..depth].windows(2) {
            pair[0].set(pair[1].get());
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Push<'a>(pub(super) Call<'a>);

impl Record for Push<'_> {
    type Answer = c_int;
    const UNRECORDED: c_int = -1;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied())
    }

    #[inline(always)]
    fn write(self, writer: &Writer, time: u32) -> Option<c_int> {
        let Self(call @ Call { domain, .. }) = self;
        let Found::At(label) = labels::find(writer, &call)? else {
            return Some(Self::UNRECORDED);
        };
        let state = writer.state.get();
        let Some(top) = writer.scopes.stack.get(state.depth()) else {
            return push_deep(writer, call.copied(), time, label);
        };
        let depth = writer.scopes.next_depth(domain, state.depth());
        // The entry is above the top until the commit.
        let keep = |label| {
            top.set(Scope {
                opening: Opening::new(writer.clock.absolute(time), label, state.used() + 2),
                domain,
                depth,
            })
        };
        append_short(
            writer,
            [short::PUSH | time << 2, label],
            call.values,
            1,
            keep,
        )?;
        Some(depth)
    }

    fn skip(self, writer: &Writer) -> c_int {
        let (state, domain) = (writer.state.get(), self.0.domain);
        let Some(top) = writer.scopes.stack.get(state.depth()) else {
            return writer.scopes.push_beyond(domain);
        };
        let depth = writer.scopes.next_depth(domain, state.depth());
        writer
            .scopes
            .undisturbed
            .set(writer.scopes.undisturbed.get().min(state.depth()));
        top.set(Scope {
            opening: Opening::NOTHING,
            domain,
            depth,
        });
        writer.state.set(state.with(0, 0, 1));
        depth
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

#[cold]
#[inline(never)]
fn push_deep(writer: &Writer, call: Call<'_>, time: u32, label: u32) -> Option<c_int> {
    writer.append_with(0, |encoder| {
        encoder.record(kind::DEEP_PUSH, |body| {
            values::write(writer, body.words([time, label]), call.values)
        })
    })?;
    Some(writer.scopes.push_beyond(call.domain))
}

#[derive(Clone, Copy)]
pub(super) struct Pop<'a>(pub(super) DomainId, pub(super) Values<'a>);

impl Record for Pop<'_> {
    type Answer = c_int;
    const UNRECORDED: c_int = -1;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0, self.1.copied())
    }

    #[inline(always)]
    fn write(self, writer: &Writer, time: u32) -> Option<c_int> {
        let top = writer
            .scopes
            .stack
            .get(writer.state.get().depth().wrapping_sub(1))
            .map(Cell::get);
        match (top, self.1) {
            (Some(scope), Values::None)
                if scope.domain == self.0 && writer.scopes.beyond.get() == 0 =>
            {
                writer.append([short::POP | time << 2], -1)?;
                Some(closed(writer, scope, time))
            }
            _ => pop_elsewhere(writer, self.copied(), time),
        }
    }

    fn skip(self, writer: &Writer) -> c_int {
        let (state, scopes) = (writer.state.get(), &writer.scopes);
        if scopes.beyond.get() > 0 {
            return scopes.pop_beyond(self.0, state.depth());
        }
        let Some(position) = scopes.innermost(self.0, state.depth()) else {
            return Self::UNRECORDED;
        };
        let depth = scopes.stack[position].get().depth;
        scopes
            .undisturbed
            .set(scopes.undisturbed.get().min(position));
        scopes.remove(position, state.depth());
        writer.state.set(state.with(0, 0, -1));
        depth
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0)
    }
}

#[inline(always)]
fn closed(
    writer: &Writer,
    Scope {
        opening,
        domain,
        depth,
    }: Scope,
    time: u32,
) -> c_int {
    writer.check_triggers(
        opening.label(),
        domain,
        writer.clock.absolute(time).saturating_sub(opening.time),
    );
    depth
}

/// A pop that has values, or is not for the range at the top of the stack.
#[inline(never)]
fn pop_elsewhere(writer: &Writer, Pop(domain, values): Pop<'_>, time: u32) -> Option<c_int> {
    if !writer.log().keeps(domain) {
        return Some(Pop::UNRECORDED);
    }
    let (scopes, depth) = (&writer.scopes, writer.state.get().depth());
    let write = |position: u32, deeper| {
        writer.append_with(deeper, |encoder| {
            encoder.record(kind::POP_AT, |body| {
                values::write(writer, body.words([time, domain.0, position]), values)
            });
        })
    };
    let position = (scopes.beyond.get() == 0)
        .then(|| scopes.innermost(domain, depth))
        .flatten();
    let Some(position) = position else {
        if scopes.has_overflowed.get() {
            return write(DEEP, 0).map(|()| scopes.pop_beyond(domain, depth));
        }
        writer.count_fault_unless_late(Fault::UnbalancedPop);
        return Some(Pop::UNRECORDED);
    };
    let scope = scopes.stack[position].get();
    let remove = || write(position as u32, -1).map(|()| scopes.remove(position, depth));
    // A signal handler must not see the stack half moved.
    if position + 1 == depth {
        remove()
    } else {
        writer.undisturbed(remove)?
    }?;
    Some(closed(writer, scope, time))
}
