//! Start/end ranges.

use super::ids::{self, WATCHED};
use super::labels::{self, Found};
use super::record::Record;
use super::{triggers, values};
use crate::thread::Session;
use nvtx_record_format::v3::{SPAN, header, kind, long_head};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;

/// For a span, it has the tag and the parent's id that follow its values.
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
        let Found::At(label) = labels::find(session, &self.0)? else {
            return Some(Self::UNRECORDED);
        };
        let trigger = triggers::watching(session, label, self.0.domain);
        let span = if self.1.is_some() { SPAN } else { 0 };
        let id = ids::open(session, trigger.map_or(span, |_| WATCHED | span));

        session.note_start();
        let written = append_start(session, [time, label, id as u32, (id >> 32) as u32], self);
        // If the record does not count, the event is written again, and takes a new id then.
        if written.is_none() || !session.was_seen() {
            ids::close(session, id, None);
            return None;
        }
        if let Some(trigger) = trigger
            && id & WATCHED != 0
        {
            session
                .log()
                .watch(id, session.clock().absolute(time), trigger);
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

/// The commonest kinds of start have a fixed size, and are written without a loop.
#[inline(always)]
fn append_start(session: Session<'_>, body: [u32; 4], Start(call, span): Start<'_>) -> Option<()> {
    let [time, label, id_low, id_high] = body;
    let scalar = match (call.values, span) {
        (Values::None, None) => {
            let head = long_head(kind::START, size_of_val(&body));
            return session.append([head, time, label, id_low, id_high], 0);
        }
        (Values::None, Some(span)) => span,
        (Values::Number(number), None) => values::encode(number),
        (values, _) => {
            return session.append_with(0, |encoder| {
                encoder.record(kind::START, |encoder| {
                    values::write(session, encoder.words(body), values);
                    if let Some(span) = span {
                        encoder.words(values::scalar(span));
                    }
                })
            });
        }
    };
    let scalar @ [tag, low, high] = values::scalar(scalar);
    let head = long_head(kind::START, size_of_val(&body) + size_of_val(&scalar));
    session.append([head, time, label, id_low, id_high, tag, low, high], 0)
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
        match values {
            Values::None => {
                let head = long_head(kind::END, size_of_val(&body));
                session.append([head, body[0], body[1], body[2]], 0)?
            }
            _ => session.append_with(0, |encoder| {
                encoder.record(kind::END, |encoder| {
                    values::write(session, encoder.words(body), values)
                })
            })?,
        }
        // An end that is to be written again must find its range still open.
        if session.was_seen() {
            ids::close(session, id, Some(session.clock().absolute(time)));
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
