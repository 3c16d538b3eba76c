//! The recorder's side of NVTX.

use super::fast::record;
use super::{control, current, slow};
use crate::encode::{events, ranges, scopes};
use crate::log::Log;
use crate::system;
use crate::thread::{self, ProcessState};
use nvtx_record_format::v3::header;
use nvtx_support::os::ErrnoGuard;
use nvtx_tool::__private::{Call, DomainId, Reading, Receiver, Values, When};
use nvtx_tool::{Fault, Unsupported};
use std::ffi::c_int;

const _: () = assert!(Fault::ALL.len() <= header::FAULTS.end - header::FAULTS.start);
const _: () =
    assert!(Unsupported::ALL.len() <= header::UNSUPPORTED.end - header::UNSUPPORTED.start);

/// Writes the current log, and does nothing while there is none.
pub(super) struct Recorder;

impl Receiver for Recorder {
    #[inline(always)]
    fn mark(call: &Call<'_>) {
        record(events::Mark(*call));
    }

    #[inline(always)]
    fn push(call: &Call<'_>) -> c_int {
        record(scopes::Push(*call, 0))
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
            keep_own_name(name);
        }
        record(events::ThreadName(thread, name));
    }

    fn wants(domain: DomainId) -> bool {
        if let Some(wants) = wants_by_own_writer(domain) {
            return wants;
        }
        // One that is yet to begin says yes, since Python's client asks only once.
        let will_take =
            |log: &Log| log.is_taking_events() || nvtx_tool::now() < log.settings().from;
        if let Some((true, wants)) = current::with_log(|log| (will_take(log), log.keeps(domain))) {
            return wants;
        }
        // A program that asks before each event makes none that would notice the recording's end.
        control::end_if_over();
        false
    }

    fn fault(fault: Fault) {
        current::with_log(|log| log.count_fault(fault));
    }

    fn unsupported(what: Unsupported) {
        current::with_log(|log| log.word(header::UNSUPPORTED.start + what as usize).add(1));
    }
}

/// `None` if the thread's next event would take the slow path.
fn wants_by_own_writer(domain: DomainId) -> Option<bool> {
    let busy = thread::own_writer()?.occupy()?;
    let wants = match busy.resume() {
        Some(session) if session.clock().now().is_some() => Some(session.log().keeps(domain)),
        _ => None,
    };
    busy.leave(wants)
}

/// Keeps the name for the beginning of each later chunk, in this recording and any other.
fn keep_own_name(name: &str) {
    let _errno = ErrnoGuard::new();
    if let Some(process) = ProcessState::current()
        && let Some(thread) = process.own_thread(slow::settle)
    {
        system::without_signals(|| thread.set_name(name, true));
    }
}
