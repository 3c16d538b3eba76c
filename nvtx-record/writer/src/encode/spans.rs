//! The entries of spans.

use super::record::Record;
use crate::thread::{Scope, Session};
use nvtx_record_format::v3::{kind, long_head};
use nvtx_tool::__private::DomainId;

/// The link of each entry of a span, which takes its time from the push before it.
#[derive(Clone, Copy)]
pub(crate) struct PollLink {
    pub(crate) kind: u32,
    pub(crate) domain: DomainId,
    pub(crate) span: u64,
}

impl Record for PollLink {
    type Answer = ();
    const UNRECORDED: () = ();
    const IS_TIMED: bool = false;

    #[inline(always)]
    fn write(self, session: Session<'_>, _: u32) -> Option<()> {
        let Self { kind, domain, span } = self;
        // If the push was left out, its domain has no open range for the reader to tie this to.
        session.append(
            [
                long_head(kind::LINK, 16),
                kind,
                domain.0,
                span as u32,
                (span >> 32) as u32,
            ],
            0,
        )
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.domain)
    }
}

/// An entry of the span that this thread has just made, with the same label and values. The answer
/// is whether it could be written so. If not, it has to be pushed as any other.
#[derive(Clone, Copy)]
pub(crate) struct FirstPoll(pub(crate) u64);

impl Record for FirstPoll {
    type Answer = bool;
    const UNRECORDED: bool = false;
    const OPENS: bool = true;
    const IS_COUNTED: bool = false;

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<bool> {
        let (last, depth) = (session.last_start().get(), session.state().depth());
        let start = session.clock().absolute(time);
        let (Some(since), Some(top)) = (
            last.brief_time(self.0, start),
            session.stack().scopes().get(depth),
        ) else {
            return Some(false);
        };
        if session.has_triggers() {
            return Some(false);
        }
        let mut opening = last.opening;
        opening.time = start;
        // The entry is above the top until the commit.
        top.set(Scope {
            opening,
            domain: last.domain,
            depth: session.stack().next_depth(last.domain, depth),
            watched: 0,
        });
        session.append([long_head(kind::FIRST_POLL, since)], 1)?;
        Some(true)
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}
