//! How a chunk begins: with its thread, the ranges that are open, and the time. The thread's CPU
//! time follows at intervals.

use super::labels;
use super::record::Record;
use crate::thread::{Opening, ProcessState, Session, ThreadState};
use crate::{identity, system};
use nvtx_record_format::v3::{kind, long_head};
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
    let stack = session.stack();
    let (undisturbed, has_dropped) = (
        stack.undisturbed().min(depth),
        stack.undisturbed() != usize::MAX,
    );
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
                .text(name)
                .words([stack.beyond_capacity(), has_dropped.into()]);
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

/// Repeats the open scopes from the `old` chunk's words, outermost first, in a third of the chunk.
pub(crate) fn write_open_scopes(session: Session<'_>, old: &[u32]) {
    let end = session.state().used() + session.cursor().chunk_size() as usize / 4 / 3;
    let scopes = session.stack().scopes().iter();
    // A recursion has one label, or a few in turn.
    let mut copied = [(0, 0); 8];
    for (position, place) in (0..).zip(scopes.take(session.state().depth())) {
        let mut scope = place.get();
        let lost = Opening::new(scope.opening.time, 0, 0);
        let known = &mut copied[scope.opening.label() as usize % 8];
        scope.opening = repeat(session, old, end, position, scope.opening, known).unwrap_or(lost);
        place.set(scope);
    }
}

/// Gives the opening's new place. `known` is a label's old place, with its new one.
fn repeat(
    session: Session<'_>,
    old: &[u32],
    end: usize,
    position: u32,
    opening: Opening,
    known: &mut (u32, u32),
) -> Option<Opening> {
    /// A record's head, position, label and time.
    const OWN_WORDS: usize = 5;
    let mut values = opening.values(old);
    if values.len() > MAX_REPEATED_VALUES {
        values = &[];
    }
    let used = session.state().used();
    let (mut definition, mut label) = (labels::definition(old, opening.label())?, used as u32);
    if known.0 == opening.label() {
        (definition, label) = (&[], known.1);
    }
    if used + definition.len() + values.len() + OWN_WORDS > end {
        return None;
    }
    session.append_with(0, |encoder| {
        encoder.copied(definition).record(kind::OPEN_SCOPE, |body| {
            body.words([position, label])
                .long(opening.time)
                .copied(values);
        });
    })?;
    *known = (opening.label(), label);
    let values_at = session.state().used() - values.len();
    Some(Opening::new(
        opening.time,
        label | (values.len() as u32) << 16,
        values_at,
    ))
}

/// Writes the thread's CPU time if that is due. With `renews_time`, what it takes to read is no part
/// of the next event.
pub(crate) fn write_cpu_time(session: Session<'_>, renews_time: bool) -> Option<()> {
    let clock = session.clock();
    if clock.is_cpu_time_due()
        && let Some(nanos) = system::cpu_time()
    {
        if renews_time {
            clock.read();
        }
        if !clock.is_near_zero() {
            write_time(session)?;
        }
        let head = long_head(kind::CPU_TIME, 12);
        session.append(
            [
                head,
                clock.last_reading(),
                nanos as u32,
                (nanos >> 32) as u32,
            ],
            0,
        )?;
        clock.set_has_cpu_time(true);
    }
    Some(())
}
