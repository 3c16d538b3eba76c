//! The thread that does what a call site must not: load a library, allocate, or wake `tracing`.
//!
//! A call site starts it, and it ends when the work is done. A program that has called
//! `allow_attach` has one for good, and its call sites start none.

use super::control::{self, CONTROL};
use super::{plugin, request};
use crate::{extension, gate, loader};
use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::sync::atomic::{AtomicU32, Ordering::*};
use core::time::Duration;
use nvtx_support::{contain, os};

const STACK_SIZE: usize = 1 << 20;
/// How often a helper that stays looks for a request.
const IDLE_POLL: Duration = Duration::from_millis(100);
/// How often, and how many times, a helper looks for the request that follows `PREPARE`.
const BUSY_POLL: Duration = Duration::from_micros(500);
const BUSY_POLLS: u32 = 1000;

/// The process that has a helper now, or 0. A forked child has none of its parent's.
static HELPED: AtomicU32 = AtomicU32::new(0);

/// Has a helper carry out any request, and tell the `tracing` layer of any change.
#[inline]
pub(crate) fn hand_over() {
    if request::is_pending() || gate::has_news() {
        start_helper();
    }
}

#[cold]
#[inline(never)]
fn start_helper() {
    let process = os::process_id();
    if HELPED.load(Acquire) == process {
        return;
    }
    // The thread inherits this mask, so it takes none of the program's signals.
    // SAFETY: a set may be zeros, and the calls only use the two sets.
    let mask = unsafe {
        let (mut all, mut before) = zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        before
    };
    if !may_be_in_signal_handler(&mask) && HELPED.swap(process, Acquire) != process {
        let started = match plugin::keep_loaded() {
            Ok(true) => spawn(work_and_end, core::ptr::null_mut()).map(detach),
            // The command asks again.
            Ok(false) => {
                HELPED.store(0, Release);
                Ok(())
            }
            Err(error) => Err(error),
        };
        if let Err(error) = started {
            request::refuse(control::NO_THREAD, error);
            HELPED.store(0, Release);
        }
    }
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const mask, core::ptr::null_mut()) };
}

/// Starting a thread calls `malloc`, which the handler may have interrupted. A handler runs with
/// its signal blocked, but so do many threads all the time. The command can tell those from outside.
fn may_be_in_signal_handler(blocked: &libc::sigset_t) -> bool {
    // SAFETY: on Linux a set begins with the kernel's 64 bits.
    let [low, high] = unsafe { core::ptr::from_ref(blocked).cast::<[u32; 2]>().read() };
    if low | high == 0 {
        return false;
    }
    let (own, mut is_trusted) = ([os::thread_id(), low, high], true);
    for (index, word) in own.into_iter().enumerate() {
        is_trusted &= CONTROL.trusted[index].load(Relaxed) == word;
        CONTROL.doubtful[index].store(word, Relaxed);
    }
    !is_trusted
}

fn detach(thread: libc::pthread_t) {
    // SAFETY: nobody else knows of the thread.
    unsafe { libc::pthread_detach(thread) };
}

fn spawn(routine: os::ThreadRoutine, argument: *mut c_void) -> Result<libc::pthread_t, c_int> {
    os::spawn_bare_thread(routine, argument, STACK_SIZE)
}

extern "C" fn work_and_end(_: *mut c_void) -> *mut c_void {
    plugin::release_when_thread_ends();
    contain(work);
    HELPED.store(0, Release);
    // A call site may have found us still here.
    if gate::has_news() {
        gate::gate().ask();
    }
    core::ptr::null_mut()
}

fn work() {
    for _ in 0..BUSY_POLLS {
        request::serve();
        loader::refresh();
        if !request::is_prepared() {
            return;
        }
        std::thread::sleep(BUSY_POLL);
    }
}

/// Makes the calling thread the program's helper.
pub fn serve_for_ever() -> ! {
    os::pin_this_library();
    let process = os::process_id();
    while HELPED.swap(process, Acquire) == process {
        std::thread::sleep(BUSY_POLL);
    }
    loop {
        // A program that makes no events has not noticed that its recording is over.
        if let Some(recorder) = extension::recorder() {
            (recorder.is_recording)();
        }
        if request::is_pending() || gate::has_news() {
            contain(work);
        }
        std::thread::sleep(IDLE_POLL);
    }
}
