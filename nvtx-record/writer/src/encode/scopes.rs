//! Push/pop ranges.

use super::events::append_short;
use super::labels::{self, Found};
use super::record::Record;
use super::{triggers, values};
use crate::thread::Session;
use crate::thread::{Opening, Scope};
use nvtx_record_format::v2::{DEEP, header, kind, short};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;
use std::cell::Cell;
use std::ffi::c_int;

#[derive(Clone, Copy)]
pub(crate) struct Push<'a>(pub(crate) Call<'a>);

impl Record for Push<'_> {
    type Answer = c_int;
    const UNRECORDED: c_int = -1;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied())
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<c_int> {
        let Self(call @ Call { domain, .. }) = self;
        let Found::At(label) = labels::find(session, &call)? else {
            return Some(Self::UNRECORDED);
        };
        let state = session.state();
        let Some(top) = session.stack().scopes().get(state.depth()) else {
            return push_deep(session, call.copied(), time, label);
        };
        let depth = session.stack().next_depth(domain, state.depth());
        // The entry is above the top until the commit.
        let keep = |label| {
            top.set(Scope {
                opening: Opening::new(session.clock().absolute(time), label, state.used() + 2),
                domain,
                depth,
            })
        };
        append_short(
            session,
            [short::PUSH | time << 2, label],
            call.values,
            1,
            keep,
        )?;
        Some(depth)
    }

    fn skip(self, session: Session<'_>) -> c_int {
        let (state, domain) = (session.state(), self.0.domain);
        let Some(top) = session.stack().scopes().get(state.depth()) else {
            return session.stack().push_beyond(domain);
        };
        let depth = session.stack().next_depth(domain, state.depth());
        session.stack().disturb(state.depth());
        top.set(Scope {
            opening: Opening::default(),
            domain,
            depth,
        });
        session.change_depth(1);
        depth
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

#[cold]
#[inline(never)]
fn push_deep(session: Session<'_>, call: Call<'_>, time: u32, label: u32) -> Option<c_int> {
    session.append_with(0, |encoder| {
        encoder.record(kind::DEEP_PUSH, |body| {
            values::write(session, body.words([time, label]), call.values)
        })
    })?;
    Some(session.stack().push_beyond(call.domain))
}

#[derive(Clone, Copy)]
pub(crate) struct Pop<'a>(pub(crate) DomainId, pub(crate) Values<'a>);

impl Record for Pop<'_> {
    type Answer = c_int;
    const UNRECORDED: c_int = -1;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0, self.1.copied())
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<c_int> {
        let top = session
            .stack()
            .scopes()
            .get(session.state().depth().wrapping_sub(1))
            .map(Cell::get);
        match (top, self.1) {
            (Some(scope), Values::None)
                if scope.domain == self.0 && !session.stack().is_beyond_capacity() =>
            {
                session.append([short::POP | time << 2], -1)?;
                Some(closed(session, scope, time))
            }
            _ => pop_elsewhere(session, self.copied(), time),
        }
    }

    fn skip(self, session: Session<'_>) -> c_int {
        let (state, stack) = (session.state(), session.stack());
        if stack.is_beyond_capacity() {
            return stack.pop_beyond(self.0, state.depth());
        }
        let Some(position) = stack.innermost(self.0, state.depth()) else {
            return Self::UNRECORDED;
        };
        let depth = stack.scopes()[position].get().depth;
        if stack.scopes()[position].get().opening.time != 0 {
            session.log().word(header::DROPPED_CLOSINGS).add(1);
        }
        stack.disturb(position);
        stack.remove(position, state.depth());
        session.change_depth(-1);
        depth
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0)
    }
}

#[inline(always)]
fn closed(
    session: Session<'_>,
    Scope {
        opening,
        domain,
        depth,
    }: Scope,
    time: u32,
) -> c_int {
    triggers::check(
        session,
        opening.label(),
        domain,
        session.clock().absolute(time).saturating_sub(opening.time),
    );
    depth
}

/// A pop that has values, or is not for the range at the top of the stack.
#[inline(never)]
fn pop_elsewhere(session: Session<'_>, Pop(domain, values): Pop<'_>, time: u32) -> Option<c_int> {
    if !session.log().keeps(domain) {
        return Some(Pop::UNRECORDED);
    }
    let (stack, depth) = (session.stack(), session.state().depth());
    let write = |position: u32, deeper| {
        session.append_with(deeper, |encoder| {
            encoder.record(kind::POP_AT, |body| {
                values::write(session, body.words([time, domain.0, position]), values)
            });
        })
    };
    let position = if stack.is_beyond_capacity() {
        None
    } else {
        stack.innermost(domain, depth)
    };
    let Some(position) = position else {
        if stack.has_overflowed() {
            return write(DEEP, 0).map(|()| stack.pop_beyond(domain, depth));
        }
        session.log().count_fault_unless_late(Fault::UnbalancedPop);
        return Some(Pop::UNRECORDED);
    };
    let scope = stack.scopes()[position].get();
    let remove = || write(position as u32, -1).map(|()| stack.remove(position, depth));
    // A signal handler must not see the stack half moved.
    if position + 1 == depth {
        remove()
    } else {
        session.undisturbed(remove)?
    }?;
    Some(closed(session, scope, time))
}
