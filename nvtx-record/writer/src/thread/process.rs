//! What the recorder has for each process, which a forked child starts afresh.

use super::state::{Settle, ThreadState, ThreadStates};
use crate::log::Member;
use crate::protocol::ForkState;
use crate::system;
use nvtx_support::{arena, os};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::*};

pub(crate) struct ProcessState {
    member: Member,
    parent: u32,
    threads: ThreadStates,
    /// How many calls are using the log without a writer.
    readers: AtomicU32,
}

/// All zeros is its first state, and its state after a fork.
static PAGE: AtomicPtr<ForkState<ProcessState>> = AtomicPtr::new(null_mut());
/// Whether the kernel zeroes that page in a child. If not, our fork handlers do.
static IS_WIPED: AtomicBool = AtomicBool::new(false);
static STATES_MADE: AtomicU32 = AtomicU32::new(0);
/// The last process that forked or made a state. In a new child that is its parent.
static LAST_PROCESS: AtomicU32 = AtomicU32::new(0);
static FORKS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);

/// `None` if there is no memory for it.
pub(crate) fn fork_state() -> Option<&'static ForkState<ProcessState>> {
    if PAGE.load(Acquire).is_null() {
        let page = os::map_pages(size_of::<ForkState<ProcessState>>())?;
        let is_wiped = system::wipe_on_fork(page);
        let stored = PAGE.compare_exchange(null_mut(), page.as_ptr().cast(), AcqRel, Acquire);
        if stored.is_ok() {
            IS_WIPED.store(is_wiped, Release);
        }
    }
    // SAFETY: the page is never unmapped, and zeros are a valid `ForkState`.
    Some(unsafe { &*PAGE.load(Acquire) })
}

/// Another library's handler may make events in the child before ours has run. So where the kernel
/// does not help, every event takes the slow path for the length of a fork.
pub(crate) fn before() {
    LAST_PROCESS.store(os::process_id(), Relaxed);
    if !IS_WIPED.load(Acquire) {
        FORKS_UNDER_WAY.fetch_add(1, SeqCst);
        if let Some(state) = fork_state() {
            state.outdate_writers();
        }
    }
}

pub(crate) fn after_in_parent() {
    let _ = FORKS_UNDER_WAY.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// The forking thread's writer is out of date, and the slow path will notice the new process.
pub(crate) fn after_in_child() {
    FORKS_UNDER_WAY.store(0, SeqCst);
}

/// Whether writers must stay out of date.
pub(crate) fn is_under_way() -> bool {
    FORKS_UNDER_WAY.load(SeqCst) > 0
}

impl ProcessState {
    /// `None` if there is no memory for it.
    pub(crate) fn current() -> Option<&'static Self> {
        let is_own = |process: *mut Self| {
            // SAFETY: a `ProcessState` lasts, in a forked child too.
            IS_WIPED.load(Acquire) || unsafe { (*process).member.id() } == os::process_id()
        };
        let make = || arena::keep(Self::new()).map(std::ptr::from_mut);
        let process = fork_state()?.current(&STATES_MADE, is_own, make)?;
        // SAFETY: as above.
        Some(unsafe { &*process })
    }

    fn new() -> Self {
        static PARENT: AtomicU32 = AtomicU32::new(0);
        let id = os::process_id();
        // Only the first asks the system, since a filter may forbid that by the time of a fork.
        match LAST_PROCESS.swap(id, Relaxed) {
            0 => PARENT.store(system::parent_id(), Relaxed),
            last if last != id => PARENT.store(last, Relaxed),
            _ => {}
        }
        Self {
            member: Member::new(id),
            parent: PARENT.load(Relaxed),
            threads: ThreadStates::default(),
            readers: AtomicU32::new(0),
        }
    }

    pub(crate) fn member(&self) -> &Member {
        &self.member
    }

    /// The id of its parent.
    pub(crate) fn parent(&self) -> u32 {
        self.parent
    }

    pub(crate) fn threads(&self) -> &ThreadStates {
        &self.threads
    }

    pub(crate) fn readers(&self) -> &AtomicU32 {
        &self.readers
    }

    /// This thread's state in this process. `None` if there is no memory for one.
    pub(crate) fn own_thread(&'static self, settle: Settle) -> Option<&'static ThreadState> {
        let generation = &fork_state()?.generation;
        self.threads.own(self.member.id(), generation, settle)
    }
}
