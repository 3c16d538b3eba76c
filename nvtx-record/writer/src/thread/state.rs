//! A thread's writers and its name. A state lasts, and passes from an ended thread to a new one.

use super::writer::{Cursor, Writer};
use crate::protocol::Owner;
use crate::system;
use nvtx_support::{arena, cut_text, os};
use std::cell::Cell;
use std::ptr::from_ref;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};

/// Interrupted calls can nest one less deep than this. Beyond that, the oldest is taken to have
/// been jumped out of.
const WRITERS: usize = 4;
/// In place of an owner's id, for a state that is never to be taken over.
const NEVER_ENDS: u32 = u32::MAX;
const MAX_NAME_LEN: usize = 256;
/// How many thread states a new thread looks at, from each of two places in the list.
const SEARCH_LEN: usize = 16;

/// Finishes a thread's move to a writer, given the cursor that was there: see `Writer::settle`.
pub(crate) type Settle = fn(&Writer, Cursor);

/// All zeros is a thread state that has not been used.
#[repr(C)]
pub(crate) struct ThreadState {
    owner: Owner,
    next: AtomicPtr<ThreadState>,
    /// The address of the list that it is in, which tells a forked child from its parent.
    list: AtomicPtr<()>,
    generation: Cell<Option<&'static AtomicU64>>,
    thread_id: Cell<u32>,
    current: Cell<usize>,
    /// Counts the moves from writer to writer.
    moves: Cell<u64>,
    /// Whether the name came through NVTX. Otherwise it is the last one that the system had.
    is_name_given: Cell<bool>,
    name_len: Cell<usize>,
    name: Cell<[u8; MAX_NAME_LEN]>,
    writers: [WriterSlot; WRITERS],
}

/// The thread-local points to the writer, and the slow path finds the thread state from there.
#[repr(C)]
struct WriterSlot {
    thread_state: Cell<*const ThreadState>,
    /// The thread state's count of moves when the thread came to this writer.
    arrival: Cell<u64>,
    writer: Writer,
}

/// A process's thread states, newest first. The list only grows.
#[derive(Default)]
pub(crate) struct ThreadStates {
    first: AtomicPtr<ThreadState>,
    /// Where the last search ended.
    bookmark: AtomicPtr<ThreadState>,
}

fn thread_states_from(link: &AtomicPtr<ThreadState>) -> impl Iterator<Item = &'static ThreadState> {
    // SAFETY: a link is null, or points to a thread state, which lasts. Other threads use only its atomics.
    let follow = |link: &AtomicPtr<ThreadState>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(follow(link), move |thread_state| follow(&thread_state.next))
}

impl ThreadStates {
    pub(crate) fn writers(&self) -> impl Iterator<Item = &'static Writer> {
        thread_states_from(&self.first).flat_map(ThreadState::writers)
    }

    fn take_over(&self, thread: u32) -> Option<&'static ThreadState> {
        let move_bookmark = |thread_state: &&ThreadState| {
            self.bookmark
                .store(thread_state.next.load(Relaxed), Release)
        };
        let newest = thread_states_from(&self.first)
            .take(SEARCH_LEN)
            .enumerate()
            .map(|(index, thread_state)| {
                if index == SEARCH_LEN - 1 && self.bookmark.load(Relaxed).is_null() {
                    move_bookmark(&thread_state);
                }
                thread_state
            });
        let older = thread_states_from(&self.bookmark)
            .take(SEARCH_LEN)
            .inspect(move_bookmark);
        newest.chain(older).find(|thread_state| {
            thread_state.owner.take_over(thread, |owner| {
                owner != NEVER_ENDS && system::has_thread_ended(owner)
            })
        })
    }

    fn add(&self, thread: u32) -> Option<&'static ThreadState> {
        // SAFETY: zeros are a valid `ThreadState`.
        let thread_state: &ThreadState =
            unsafe { arena::zeroed::<ThreadState>(1)?[0].assume_init_ref() };
        thread_state.owner.0.store(thread, Relaxed);
        thread_state.list.store(self.address(), Relaxed);
        let _ = self.first.fetch_update(Release, Relaxed, |first| {
            thread_state.next.store(first, Relaxed);
            Some(from_ref(thread_state).cast_mut())
        });
        Some(thread_state)
    }

    fn address(&self) -> *mut () {
        from_ref(self).cast_mut().cast()
    }

    /// This thread's state in the list of the process with this id and generation.
    pub(super) fn own(
        &self,
        process: u32,
        generation: &'static AtomicU64,
        settle: Settle,
    ) -> Option<&'static ThreadState> {
        let known =
            || ThreadState::last_used().filter(|state| state.list.load(Relaxed) == self.address());
        if let Some(state) = known() {
            return Some(state);
        }
        // A signal handler may have claimed one meanwhile.
        system::without_signals(|| known().or_else(|| self.claim(process, generation, settle)))
    }

    #[inline(never)]
    fn claim(
        &self,
        process: u32,
        generation: &'static AtomicU64,
        settle: Settle,
    ) -> Option<&'static ThreadState> {
        let thread = nvtx_tool::thread_id();
        // A child of `vfork` has an id of its own, but its parent thread's thread-local.
        let state = if os::process_id() == process {
            self.take_over(thread).or_else(|| self.add(thread))?
        } else {
            self.add(NEVER_ENDS)?
        };
        // The last owner left the writer with a release, which this look at it pairs with.
        let was_abandoned = state.writers().any(Writer::is_busy);
        state.thread_id.set(thread);
        state.generation.set(Some(generation));
        state.set_name("", false);
        if was_abandoned {
            state.writers().for_each(Writer::vacate);
            state.move_on(settle);
        }
        state.move_to(state.current.get());
        state.writer().change_thread();
        Some(state)
    }
}

/// The writer that this thread last used, if any. In a forked child it is a copy of the parent's.
#[inline(always)]
pub(crate) fn own_writer() -> Option<&'static Writer> {
    own_writer_slot().map(|slot| &slot.writer)
}

#[inline(always)]
fn own_writer_slot() -> Option<&'static WriterSlot> {
    // SAFETY: the thread-local is null, or was set by `ThreadState::move_to`.
    unsafe { system::thread_pointer().cast::<WriterSlot>().as_ref() }
}

impl ThreadState {
    /// The one that this thread last used, if any. In a forked child it is a copy of the parent's.
    pub(crate) fn last_used() -> Option<&'static Self> {
        // SAFETY: `move_to` pointed the slot at its thread state.
        own_writer_slot().map(|slot| unsafe { &*slot.thread_state.get() })
    }

    /// The system's id for the thread.
    pub(crate) fn id(&self) -> u32 {
        self.thread_id.get()
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.writers[self.current.get() % WRITERS].writer
    }

    pub(crate) fn writers(&self) -> impl Iterator<Item = &Writer> {
        self.writers.iter().map(|slot| &slot.writer)
    }

    fn move_to(&self, index: usize) {
        let slot = &self.writers[index % WRITERS];
        slot.thread_state.set(self);
        slot.arrival.set(self.moves.replace(self.moves.get() + 1));
        let Some(generation) = self.generation.get() else {
            return;
        };
        slot.writer.make_ready(generation);
        self.current.set(index);
        system::set_thread_pointer(from_ref(slot).cast());
    }

    /// Leaves the present writer to the call that was interrupted there. Signals must be blocked.
    pub(crate) fn move_on(&self, settle: Settle) {
        let (old, current) = (self.writer(), self.current.get());
        let others = (0..WRITERS).filter(|&index| index != current);
        let idle_or_oldest = |&index: &usize| {
            self.writers[index]
                .writer
                .is_busy()
                .then(|| self.writers[index].arrival.get())
        };
        let next = others.min_by_key(idle_or_oldest).unwrap_or(0);
        let was_busy = self.writers[next].writer.is_busy();
        self.move_to(next);
        settle(self.writer(), self.writer().take_over(old, was_busy));
    }

    /// Signals must be blocked.
    pub(crate) fn set_name(&self, name: &str, is_given: bool) {
        let (name, mut bytes) = (cut_text(name, MAX_NAME_LEN), [0; MAX_NAME_LEN]);
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        self.name.set(bytes);
        self.name_len.set(name.len());
        self.is_name_given.set(is_given);
    }

    /// Passes on the thread's name, and whether it came through NVTX. Signals must be blocked.
    pub(crate) fn with_name<R>(&self, then: impl FnOnce(&str, bool) -> R) -> R {
        let name = self.name.get();
        let name = str::from_utf8(&name[..self.name_len.get()]).unwrap_or("");
        then(name, self.is_name_given.get())
    }

    /// Asks for the thread's name, unless it came through NVTX. Signals must be blocked.
    #[inline(never)]
    pub(crate) fn refresh_name(&self) {
        if self.is_name_given.get() {
            return;
        }
        let (mut system_name, mut rust_name) = ([0; MAX_NAME_LEN], [0; MAX_NAME_LEN]);
        if let len @ 1.. = nvtx_tool::__private::early_thread_name(&mut rust_name) {
            return self.set_name(str::from_utf8(&rust_name[..len]).unwrap_or(""), true);
        }
        let (system_name, may_be_cut) = system::thread_name(&mut system_name);
        let is_known = |name: &str, _| !name.is_empty() && name.as_bytes().starts_with(system_name);
        if may_be_cut && self.with_name(is_known) {
            return;
        }
        let len = if may_be_cut {
            nvtx_tool::__private::rust_thread_name(&mut rust_name)
        } else {
            0
        };
        let whole = rust_name
            .get(..len)
            .filter(|name| name.starts_with(system_name))
            .unwrap_or(system_name);
        self.set_name(
            whole.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
            false,
        );
    }
}
