//! Start/end ranges.

use super::ids::{self, WATCHED};
use super::labels::{self, Found};
use super::record::Record;
use super::shapes::{self, Shape};
use super::{triggers, values};
use crate::thread::{Encoder, LastStart, Opening, Session};
use nvtx_record_format::v3::{NextStart, SPAN, header, kind, long_head, tag};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;

/// The start of a range. For a span, the second field has the tag and the parent's id, which are
/// written after the values.
#[derive(Clone, Copy)]
pub(crate) struct Start<'a>(pub(crate) Call<'a>, pub(crate) Option<(u32, u64)>);

impl Record for Start<'_> {
    type Answer = u64;
    const UNRECORDED: u64 = 0;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied(), self.1)
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<u64> {
        let shape = shapes::of(session, &self.0);
        let Found::At(label) = labels::find(session, &self.0, shape)? else {
            return Some(Self::UNRECORDED);
        };
        let trigger = triggers::watching(session, label, self.0.domain);
        let span = if self.1.is_some() { SPAN } else { 0 };
        let id = ids::open(session, trigger.map_or(span, |_| WATCHED | span));

        // A span with no parent needs no word for that.
        let span = self.1.filter(|&span| span != (tag::SPAN, 0));
        let written = append_start(session, [time, label], id, Rest(self.0.values, shape, span));
        // If the chunk is full or a signal handler took the writer, the id is given back. The slow
        // path then writes the event again, with a new one.
        let Some((values_at, len)) = written.filter(|_| session.was_seen()) else {
            ids::close(session, id, None);
            return None;
        };
        let start = session.clock().absolute(time);
        session.last_start().set(LastStart {
            id,
            opening: Opening::new(start, label | (len as u32) << 16, values_at),
            domain: self.0.domain,
        });
        if let Some(trigger) = trigger
            && id & WATCHED != 0
        {
            session.log().watch(id, start, trigger);
        }
        Some(id)
    }

    fn skip(self, session: Session<'_>) -> u64 {
        ids::of_dropped(session)
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

/// What follows a start's id: its values, and then for a span the tag and the id of its parent.
#[derive(Clone, Copy)]
struct Rest<'a>(Values<'a>, Shape<'a>, Option<(u32, u64)>);

impl Rest<'_> {
    /// Gives the length of the values alone.
    #[inline(always)]
    fn write(self, session: Session<'_>, encoder: &mut Encoder<'_>) -> usize {
        let before = encoder.len();
        values::write(session, encoder, self.0, self.1);
        let len = encoder.len() - before;
        if let Some(span) = self.2 {
            encoder.words(values::scalar(span));
        }
        len
    }
}

/// Gives the place of its values in the chunk, and their length.
#[inline(always)]
fn append_start(
    session: Session<'_>,
    [time, label]: [u32; 2],
    id: u64,
    rest: Rest<'_>,
) -> Option<(usize, usize)> {
    let (used, last) = (session.state().used(), session.last_start().get().id);
    let step = id.wrapping_sub(last);
    let head = move |value_words| {
        NextStart {
            label,
            step,
            value_words,
        }
        .head()
    };
    // The brief form gives the id relative to the last start. A ring copies open starts out of a
    // chunk before it uses that again, so there each needs its whole id.
    if last != 0 && matches!(step, 1 | 2) && !session.log().is_ring() {
        let len = match rest {
            Rest(Values::None, _, None) => session.append([head(0), time], 0).map(|()| 0),
            _ => session.append_with(
                0,
                #[inline(always)]
                |encoder| {
                    let len = rest.write(session, encoder.words([0, time]));
                    match encoder.len().saturating_sub(2) {
                        words @ ..=NextStart::MAX_VALUE_WORDS => encoder.set(0, head(words)),
                        _ => encoder.set_overflowed(),
                    }
                    len
                },
            ),
        };
        if let Some(len) = len {
            return Some((used + 2, len));
        }
    }
    session.note_start();
    let body = [time, label, id as u32, (id >> 32) as u32];
    let len = session.append_with(
        0,
        #[inline(always)]
        |encoder| {
            encoder.record(
                kind::START,
                #[inline(always)]
                |encoder| rest.write(session, encoder.words(body)),
            )
        },
    );
    Some((used + 1 + body.len(), len?))
}

#[derive(Clone, Copy)]
pub(crate) struct End<'a>(pub(crate) u64, pub(crate) Values<'a>);

impl Record for End<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0, self.1.copied())
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<()> {
        let Self(id, values) = self;
        if !ids::is_open(session, id) {
            session.log().count_fault_unless_late(Fault::UnknownEnd);
            return Some(());
        }
        let body = [time, id as u32, (id >> 32) as u32];
        let end = session.clock().absolute(time);
        match (values, session.last_start().get().brief_time(id, end)) {
            (Values::None, Some(since)) => session.append([long_head(kind::LAST_END, since)], 0)?,
            (Values::None, None) => {
                let head = long_head(kind::END, size_of_val(&body));
                session.append([head, body[0], body[1], body[2]], 0)?
            }
            _ => session.append_with(0, |encoder| {
                encoder.record(kind::END, |encoder| {
                    values::write(session, encoder.words(body), values, None)
                })
            })?,
        }
        // An end that is to be written again must find its range still open.
        if session.was_seen() {
            ids::close(session, id, Some(end));
        }
        Some(())
    }

    fn skip(self, session: Session<'_>) {
        if ids::is_open(session, self.0) {
            ids::close(session, self.0, None);
            if !ids::is_of_dropped(self.0) {
                session.log().word(header::DROPPED_CLOSINGS).add(1);
            }
        }
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}
