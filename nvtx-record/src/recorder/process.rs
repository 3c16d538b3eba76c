//! What the recorder has for each process, which a forked child starts afresh.

use super::protocol::ForkState;
use super::system;
use super::thread_state::ThreadStates;
use nvtx_sys::__private::{arena, os};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*};

pub(super) struct ProcessState {
    pub(super) id: u32,
    pub(super) parent: u32,
    /// Tells PID namespaces apart, or is 0 if that cannot be done.
    pub(super) namespace: u32,
    pub(super) thread_states: ThreadStates,
    /// The number of the recording that this process last joined, and below it its serial number
    /// there.
    pub(super) membership: AtomicU64,
    /// How many threads hold a large chunk.
    pub(super) large_chunks: AtomicU32,
    /// How many calls are using the log without a writer.
    pub(super) readers: AtomicU32,
}

/// All zeros is its first state, and its state after a fork.
type Page = ForkState<ProcessState>;

static PAGE: AtomicPtr<Page> = AtomicPtr::new(null_mut());
static FORK_GENERATION: AtomicU32 = AtomicU32::new(0);
static IS_WIPED: AtomicBool = AtomicBool::new(false);

pub(super) fn fork_state() -> Option<&'static ForkState<ProcessState>> {
    if PAGE.load(Acquire).is_null() {
        let page = os::map_pages(size_of::<Page>())?;
        let is_wiped = system::wipe_on_fork(page);
        if PAGE
            .compare_exchange(null_mut(), page.as_ptr().cast(), AcqRel, Acquire)
            .is_ok()
        {
            IS_WIPED.store(is_wiped, Release);
        }
    }
    // SAFETY: the page is never unmapped, and zeros are a valid `Page`.
    Some(unsafe { &*PAGE.load(Acquire) })
}

/// Whether a fork changes the generation. If not, every event has to ask which process it is in.
pub(super) fn forks_show_in_generation() -> bool {
    IS_WIPED.load(Acquire)
}

impl ProcessState {
    /// `None` if there is no memory for it.
    pub(super) fn current() -> Option<&'static Self> {
        let is_own = |process: *mut Self| {
            // SAFETY: a `ProcessState` lasts, in a forked child too.
            forks_show_in_generation() || unsafe { (*process).id } == os::process_id()
        };
        let process = fork_state()?.current(&FORK_GENERATION, is_own, || {
            arena::keep(Self::new()).map(std::ptr::from_mut)
        })?;
        // SAFETY: as above.
        Some(unsafe { &*process })
    }

    fn new() -> Self {
        Self {
            id: os::process_id(),
            parent: system::parent_id(),
            namespace: system::pid_namespace(),
            thread_states: ThreadStates::default(),
            membership: AtomicU64::new(0),
            large_chunks: AtomicU32::new(0),
            readers: AtomicU32::new(0),
        }
    }
}
