//! The tool that writes the log.
//!
//! A call arrives at [`Recorder`], and becomes a [`Record`] of `scopes`, `ranges` or `events`.
//! That writes itself, with its name from `labels`, in the layout of `format/v2.rs`.
//!
//! The log is made of *chunks*. A thread's *writer* is its place in the chunk that it is filling. The
//! process's *generation* is a number by which each writer sees whether it is still up to date.
//!
//! # States
//!
//! | Of | Its states | Who changes it |
//! |---|---|---|
//! | A chunk | free, then held by one writer, then full; in a ring or pool, free again | A thread claims it with one atomic operation. Only its holder writes it. The oldest is freed by the next claimant, or by the reader |
//! | A chunk's commit word | how far the chunk is whole | Its holder, with one store after each record |
//! | A writer | idle, busy, or taken from a call that was interrupted | Its own thread, or a signal handler on that thread |
//! | The process's generation | a number that only rises | Whoever begins or ends a recording or finds the log full, and the kernel at a fork |
//!
//! # Why that is safe
//!
//! The log is one file, mapped once when the recording begins. Its descriptor is closed at once,
//! and forked children share the mapping. So an event only ever stores into memory.
//!
//! **Chunks.** A thread claims a chunk with an atomic operation on the file's header, and has the
//! kernel back it with disk first, so that a full disk is an error and not a signal (`space`).
//! Nobody else writes to that chunk. A record becomes part of the log with one store of the chunk's
//! commit word, so a crash at any moment leaves whole records. A chunk begins by saying whose it is
//! and which ranges are open, and defines each name that it uses, so it can be read alone
//! (`prologue`).
//!
//! **Writers.** A thread keeps its place in a writer. It marks the writer busy, compares the writer's generation
//! with the process's, writes, and marks it idle (`record`). Whatever makes writers out of date
//! changes the process's generation: a recording that begins or ends, the size limit, and a fork, after
//! which the kernel has zeroed it (`protocol`). A thread whose generation differs takes the slow path
//! (`slow`).
//!
//! **Interruptions.** A call that finds its writer busy is in a signal handler, or follows a jump out
//! of one. It cannot tell which, and never waits. It fixes the old chunk's length at the last
//! commit, and goes on at another writer in a new chunk. If the interrupted call resumes, it finds
//! its writer taken, and writes its event again unless that had been committed (`thread_state`). Changing
//! chunks takes many steps, so signals are blocked for that.
//!
//! **Threads that end** leave their writers, and a new thread takes those over once the system says
//! that the owner is gone. There is no destructor, because registering one allocates.
//!
//! **The end.** The log is unmapped only when no busy writer refers to it (`current`).
#![allow(unsafe_code)]

mod clock;
mod control;
mod create;
mod current;
mod encoder;
mod events;
mod extension;
mod labels;
mod log;
mod process;
mod prologue;
mod protocol;
mod ranges;
mod scopes;
mod slow;
mod space;
mod system;
mod thread_state;
mod values;
mod writer;

pub use control::{DEVICE_TIMEOUT_MS, serve_client};
#[cfg(feature = "convert")]
pub(crate) use create::create_file;
pub use create::{POOL_SIZE, start_from_env};
pub use system::host_name;

use crate::format::v2::header;
use core::sync::atomic as sync;
use nvtx_tool::__private::{Call, DomainId, Reading, Receiver, Values, When};
use nvtx_tool::{Fault, Unsupported};
use std::ffi::c_int;
use writer::Writer;

/// Something that a client did, which is to go in the log.
trait Record: Copy {
    type Answer: Copy;
    /// The answer when the event is not recorded.
    const UNRECORDED: Self::Answer;
    /// Whether it opens a range, which the recorder's own delays are then no part of.
    const OPENS: bool = false;
    /// Whether it needs the clock read.
    const IS_TIMED: bool = true;

    /// Writes it with this time, which counts from the writer's. `None` if the chunk lacks the room.
    ///
    /// It may be called again for the same event, so all that matters must hang on its last commit.
    fn write(self, writer: &Writer, time: u32) -> Option<Self::Answer>;

    /// A copy for the slow path. The commonest events make it with [`Call::copied`].
    #[inline(always)]
    fn copied(&self) -> Self {
        *self
    }

    /// Keeps the writer's books for an event that there is no room for.
    fn skip(self, _: &Writer) -> Self::Answer {
        Self::UNRECORDED
    }

    /// The domain, for an event that a filter may leave out.
    fn domain(self) -> Option<DomainId>;

    /// For an event about the past, which is still taken while a recording finishes: when it began.
    fn own_start(self) -> Option<u64> {
        None
    }
}

/// The short way, for a thread whose writer is up to date and has room.
#[inline(always)]
fn record<E: Record>(event: E) -> E::Answer {
    // A writer that is busy already belongs to a call that this one has interrupted.
    if let Some(writer) = thread_state::own_writer().filter(|writer| writer.occupy()) {
        let written = write_if_current(writer, event);
        // Leaving gives `None` too if a signal handler took the writer before the commit.
        if let Some(answer) = writer.leave(written) {
            return answer;
        }
    }
    slow::record(event.copied())
}

/// `None` if the generation has changed, the writer's clock needs setting or the chunk is full.
#[inline(always)]
fn write_if_current<E: Record>(writer: &Writer, event: E) -> Option<E::Answer> {
    if !writer.is_current() {
        return None;
    }
    let time = if E::IS_TIMED { writer.clock.now()? } else { 0 };
    event.write(writer, time)
}

/// The [`Receiver`] that writes the current log, and does nothing while there is none.
pub struct Recorder;

impl Receiver for Recorder {
    #[inline(always)]
    fn mark(call: &Call<'_>) {
        record(events::Mark(*call));
    }

    #[inline(always)]
    fn push(call: &Call<'_>) -> c_int {
        record(scopes::Push(*call))
    }

    #[inline(always)]
    fn pop(domain: DomainId, values: Values<'_>) -> c_int {
        record(scopes::Pop(domain, values))
    }

    #[inline(always)]
    fn start(call: &Call<'_>) -> u64 {
        record(ranges::Start(*call, None))
    }

    #[inline(always)]
    fn end(id: u64, values: Values<'_>) {
        record(ranges::End(id, values));
    }

    fn deferred(call: &Call<'_>, when: When) {
        record(events::Deferred(call, when));
    }

    fn sample(reading: Reading, values: Values<'_>) {
        record(events::Sample(reading, values));
    }

    fn name_thread(thread: u32, name: &str) {
        if thread == nvtx_tool::thread_id() {
            thread_state::name_own_thread(name);
        }
        record(events::ThreadName(thread, name));
    }

    fn wants(domain: DomainId) -> bool {
        let at_writer = |writer: &Writer| {
            writer.leave(
                (writer.is_current() && writer.clock.now().is_some())
                    .then(|| writer.log().keeps(domain)),
            )
        };
        let known = thread_state::own_writer()
            .filter(|writer| writer.occupy())
            .and_then(at_writer);
        // A program that asks before each event makes none that would notice the recording's end.
        // One that is yet to begin says yes, since Python's client asks only once.
        let will_take =
            |log: &log::Log| log.is_taking_events() || nvtx_tool::now() < log.settings.from;
        let look = || current::with_log(|log| will_take(log).then(|| log.keeps(domain))).flatten();
        known.or_else(look).unwrap_or_else(|| {
            control::end_if_over();
            false
        })
    }

    fn fault(fault: Fault) {
        current::with_log(|log| log.count_fault(fault));
    }

    fn unsupported(what: Unsupported) {
        current::with_log(|log| log.word(header::UNSUPPORTED.start + what as usize).add(1));
    }
}
