//! Push/pop ranges.

use super::events::append_short;
use super::ids::{self, WATCHED};
use super::labels::{self, Found};
use super::record::Record;
use super::{shapes, triggers, values};
use crate::thread::Session;
use crate::thread::{Opening, Scope};
use nvtx_record_format::v3::{DEEP, WATCHED_SCOPE, header, kind, short};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;
use std::cell::Cell;
use std::ffi::c_int;

/// For a poll, it has the id of the span. Otherwise that is 0.
#[derive(Clone, Copy)]
pub(crate) struct Push<'a>(pub(crate) Call<'a>, pub(crate) u64);

impl Record for Push<'_> {
    type Answer = c_int;
    const UNRECORDED: c_int = -1;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied(), self.1)
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<c_int> {
        let Self(call @ Call { domain, .. }, span) = self;
        let shape = shapes::of(session, &call);
        let Found::At(label) = labels::find(session, &call, shape)? else {
            return Some(Self::UNRECORDED);
        };
        let state = session.state();
        let Some(top) = session.stack().scopes().get(state.depth()) else {
            return push_deep(session, call.copied(), time, label);
        };
        let depth = session.stack().next_depth(domain, state.depth());
        let start = session.clock().absolute(time);
        let watched = match triggers::watching(session, label, domain) {
            Some(trigger) => watch(session, trigger, start, span),
            None => 0,
        };
        // The entry is above the top until the commit.
        let keep = move |label| {
            top.set(Scope {
                opening: Opening::new(start, label, state.used() + 2),
                domain,
                depth,
                watched,
            })
        };
        let written = append_short(
            session,
            [short::PUSH | time << 2, label],
            call.values,
            shape,
            1,
            keep,
        );
        if watched != 0 && (written.is_none() || !session.was_seen()) {
            ids::close(session, watched, None);
        }
        written.map(|()| depth)
    }

    fn skip(self, session: Session<'_>) -> c_int {
        let (state, domain) = (session.state(), self.0.domain);
        let Some(top) = session.stack().scopes().get(state.depth()) else {
            session.stack().disturb(state.depth());
            return session.stack().push_beyond(domain);
        };
        let depth = session.stack().next_depth(domain, state.depth());
        session.stack().disturb(state.depth());
        top.set(Scope {
            opening: Opening::default(),
            domain,
            depth,
            watched: 0,
        });
        session.change_depth(1);
        depth
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

/// Has a trigger watch a scope, and gives the id for that or 0.
#[cold]
#[inline(never)]
fn watch(session: Session<'_>, trigger: u8, start: u64, span: u64) -> u64 {
    /// A span that is so many times older than the limit is no request, but a stored span.
    const STORED_FACTOR: u64 = 10;
    let log = session.log();
    // A request whose poll is too slow fires through its span, and must not fire twice.
    if span & WATCHED != 0
        && ids::is_open(session, span)
        && log.age_of(span, start) / STORED_FACTOR < log.limit_of(trigger)
    {
        return 0;
    }
    let id = ids::open(session, WATCHED_SCOPE | WATCHED);
    if id & WATCHED != 0 {
        log.watch(id, start, trigger);
    }
    id
}

#[cold]
#[inline(never)]
fn push_deep(session: Session<'_>, call: Call<'_>, time: u32, label: u32) -> Option<c_int> {
    let shape = shapes::of(session, &call);
    // A signal handler must not find it written and not yet counted.
    session.undisturbed(|| {
        session.append_with(0, |encoder| {
            encoder.record(kind::DEEP_PUSH, |body| {
                values::write(session, body.words([time, label]), call.values, shape)
            })
        })?;
        Some(session.stack().push_beyond(call.domain))
    })?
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
            stack.disturb(state.depth());
            return stack.pop_beyond(self.0, state.depth());
        }
        let Some(position) = stack.innermost(self.0, state.depth()) else {
            return Self::UNRECORDED;
        };
        let Scope {
            opening,
            depth,
            watched,
            ..
        } = stack.scopes()[position].get();
        if opening.time != 0 {
            session.log().word(header::DROPPED_CLOSINGS).add(1);
        }
        if watched != 0 {
            ids::close(session, watched, None);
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
fn closed(session: Session<'_>, scope: Scope, time: u32) -> c_int {
    if scope.watched != 0 && session.was_seen() {
        ids::close(session, scope.watched, Some(session.clock().absolute(time)));
    }
    scope.depth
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
                values::write(
                    session,
                    body.words([time, domain.0, position]),
                    values,
                    None,
                )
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
            return session
                .undisturbed(|| write(DEEP, 0).map(|()| stack.pop_beyond(domain, depth)))?;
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
