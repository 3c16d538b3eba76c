//! How a chunk begins: with its thread, the ranges that are open, and the time.

use super::record::Record;
use super::{labels, ranges};
use crate::identity;
use crate::thread::{Encoder, Opening, ProcessState, Session, ThreadState};
use nvtx_record_format::v2::{kind, long_head};
use nvtx_tool::__private::DomainId;

/// An open range's values are repeated with it only up to this many words.
const MAX_REPEATED_VALUES: usize = 128;

/// Says whose the next records are.
pub(crate) fn write_thread(
    session: Session<'_>,
    thread: &ThreadState,
    process: &ProcessState,
) -> Option<()> {
    let (cursor, depth) = (session.cursor(), session.state().depth());
    let undisturbed = session.stack().undisturbed().min(depth);
    thread.with_name(|name, is_given| {
        session.append_with(0, |encoder| {
            encoder.record(kind::THREAD, |body| {
                body.words([
                    cursor.process_serial,
                    process.member().id(),
                    process.parent(),
                ])
                .words([cursor.thread_serial, thread.id()])
                .words([depth as u32, undisturbed as u32, is_given.into()])
                .text(name);
            });
        })
    })?;
    session.stack().forget_disturbance();
    Some(())
}

/// Gives the title that the process has set for itself, if any.
#[inline(never)]
pub(crate) fn write_title(session: Session<'_>) {
    if let Some(title) = identity::title(&mut [0; 128], session.log().program()) {
        session.append_with(0, |encoder| {
            encoder.record(kind::TITLE, |body| _ = body.text(title));
        });
    }
}

/// The process's title, at its exit.
#[derive(Clone, Copy)]
pub(crate) struct Title;

impl Record for Title {
    type Answer = ();
    const UNRECORDED: () = ();

    fn write(self, session: Session<'_>, _: u32) -> Option<()> {
        write_title(session);
        Some(())
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}

/// Makes the next records count from the clock's last reading.
pub(crate) fn write_time(session: Session<'_>) -> Option<()> {
    let time = session.clock().restart();
    session.append(
        [long_head(kind::TIME, 8), time as u32, (time >> 32) as u32],
        0,
    )
}

/// Repeats the open ranges from the `old` chunk's words, oldest first, in a third of the chunk.
pub(crate) fn write_open_ranges(session: Session<'_>, old: &[u32]) {
    let end = session.state().used() + session.cursor().chunk_size() as usize / 4 / 3;
    let scopes = session.stack().scopes().iter();
    for (position, place) in (0..).zip(scopes.take(session.state().depth())) {
        let mut scope = place.get();
        scope.opening = repeat(session, old, end, scope.opening, kind::OPEN_SCOPE, |body| {
            body.words([position]);
        });
        place.set(scope);
    }
    ranges::prune(session);
    for place in session.ranges().listed() {
        let (id, opening) = place.get();
        let opening = repeat(session, old, end, opening, kind::OPEN_RANGE, |body| {
            body.long(id);
        });
        place.set((id, opening));
    }
}

/// Gives the opening's new place.
fn repeat(
    session: Session<'_>,
    old: &[u32],
    end: usize,
    opening: Opening,
    kind: u32,
    identify: impl FnOnce(&mut Encoder<'_>),
) -> Opening {
    /// A record's head, id, label and time.
    const OWN_WORDS: usize = 6;
    let lost = Opening::new(opening.time, 0, 0);
    let mut values = opening.values(old);
    if values.len() > MAX_REPEATED_VALUES {
        values = &[];
    }
    let label = session.state().used();
    let Some(definition) = labels::definition(old, opening.label()) else {
        return lost;
    };
    if label + definition.len() + values.len() + OWN_WORDS > end {
        return lost;
    }
    let written = session.append_with(0, |encoder| {
        encoder.copied(definition).record(kind, |body| {
            identify(body);
            body.words([label as u32]).long(opening.time).copied(values);
        });
    });
    if written.is_none() {
        return lost;
    }
    let values_at = session.state().used() - values.len();
    Opening::new(opening.time, (label | values.len() << 16) as u32, values_at)
}
