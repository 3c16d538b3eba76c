//! The fast path, for a thread whose writer is up to date and has room.

use super::slow;
use crate::encode::Record;
use crate::thread::{self, Busy};

#[inline(always)]
pub(super) fn record<E: Record>(event: E) -> E::Answer {
    // A writer that is busy already belongs to a call that this one has interrupted.
    if let Some(writer) = thread::own_writer()
        && let Some(busy) = writer.occupy()
    {
        let written = write(&busy, event);
        // Leaving gives `None` too if a signal handler took the writer before the commit.
        if let Some(answer) = busy.leave(written) {
            return answer;
        }
    }
    slow::record(event.copied())
}

/// `None` if the generation has changed, the clock needs a new reading or the chunk is full.
#[inline(always)]
fn write<E: Record>(busy: &Busy<'_>, event: E) -> Option<E::Answer> {
    let session = busy.resume()?;
    let time = if E::IS_TIMED {
        session.clock().now()?
    } else {
        0
    };
    event.write(session, time)
}
