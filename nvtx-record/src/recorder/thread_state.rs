//! A thread's thread state: its writers and its name. ThreadStates last, and pass from ended threads to new ones.

use super::process::{self, ProcessState};
use super::protocol::Owner;
use super::system;
use super::writer::{Cursor, Writer};
use crate::format::v2::Mode;
use nvtx_sys::__private::{arena, cut_text, os};
use std::cell::Cell;
use std::ptr::from_ref;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};

/// Interrupted calls can nest one less deep than this. Beyond that, the oldest is taken to have
/// been jumped out of.
const WRITERS: usize = 4;
/// An owner that the system never reports as ended, since it is no valid id.
const NEVER_ENDS: u32 = u32::MAX;
const MAX_NAME_LEN: usize = 256;
/// How many thread states a new thread looks at, from each of two places in the list.
const SEARCH_LEN: usize = 16;

/// All zeros is a thread state that has not been used.
#[repr(C)]
pub(super) struct ThreadState {
    owner: Owner,
    next: AtomicPtr<ThreadState>,
    process: AtomicPtr<ProcessState>,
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
pub(super) struct ThreadStates {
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
    pub(super) fn writers(&self) -> impl Iterator<Item = &'static Writer> {
        thread_states_from(&self.first).flat_map(ThreadState::writers)
    }

    fn take_over(&self, process: u32, thread: u32) -> Option<&'static ThreadState> {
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
            thread_state
                .owner
                .take_over(thread, |owner| system::has_thread_ended(process, owner))
        })
    }

    fn add(&self, process: &'static ProcessState, thread: u32) -> Option<&'static ThreadState> {
        // SAFETY: zeros are a valid `ThreadState`.
        let thread_state: &ThreadState =
            unsafe { arena::zeroed::<ThreadState>(1)?[0].assume_init_ref() };
        thread_state.owner.0.store(thread, Relaxed);
        thread_state
            .process
            .store(from_ref(process).cast_mut(), Relaxed);
        let _ = self.first.fetch_update(Release, Relaxed, |first| {
            thread_state.next.store(first, Relaxed);
            Some(from_ref(thread_state).cast_mut())
        });
        Some(thread_state)
    }
}

/// The writer that this thread last used, if any. In a forked child it is a copy of the parent's.
#[inline(always)]
pub(super) fn own_writer() -> Option<&'static Writer> {
    own_writer_slot().map(|slot| &slot.writer)
}

#[inline(always)]
fn own_writer_slot() -> Option<&'static WriterSlot> {
    // SAFETY: the thread-local is null, or was set by `ThreadState::move_to`.
    unsafe { system::thread_pointer().cast::<WriterSlot>().as_ref() }
}

/// Runs in a forked child. If a signal handler forked, the child may go on to finish the event that
/// was interrupted. That must neither reach the parent's chunk nor find the log unmapped.
pub(super) extern "C" fn disown_interrupted_events() {
    // Another thread may have been ending the recording, and not yet have closed the gates.
    if !super::current::is_recording() {
        super::control::tell_clients();
    }
    // SAFETY: `move_to` pointed the writer at its thread state.
    let Some(thread_state) = own_writer_slot().map(|slot| unsafe { &*slot.thread_state.get() })
    else {
        return;
    };
    // In a ring, the child may come to claim the same chunk later, so there the parent's is left
    // exposed.
    let is_private_for_good = |log: &super::log::Log, cursor: Cursor| {
        log.number == cursor.recording && log.layout.mode == Mode::Grow
    };
    for writer in thread_state
        .writers()
        .filter(|writer| writer.is_busy() && !writer.log.load(Relaxed).is_null())
    {
        let cursor = writer.cursor.replace(Cursor {
            holds_chunk: false,
            ..writer.cursor.get()
        });
        if let Some(process) = ProcessState::current() {
            process.readers.fetch_add(1, SeqCst);
        }
        if super::current::with_log(|log| is_private_for_good(log, cursor)) == Some(true)
            && !cursor.chunk.is_none()
        {
            // SAFETY: the chunk is part of the current log, and no thread of this process has it.
            unsafe { system::replace_with_zeros(cursor.chunk.start, cursor.chunk.size as usize) };
        }
    }
}

/// Keeps the name for the beginning of each later chunk, in this recording and any other.
pub(super) fn name_own_thread(name: &str) {
    let _error = os::ErrnoGuard::new();
    if let Some(thread_state) = ProcessState::current().and_then(ThreadState::own) {
        system::without_signals(|| thread_state.set_name(name, true));
    }
}

impl ThreadState {
    /// This thread's thread state in this process. `None` if there is no memory for one.
    pub(super) fn own(process: &'static ProcessState) -> Option<&'static Self> {
        // SAFETY: `move_to` pointed the writer at its thread state.
        let known = || own_writer_slot().map(|slot| unsafe { &*slot.thread_state.get() });
        let is_here =
            |thread_state: &&Self| std::ptr::eq(thread_state.process.load(Relaxed), process);
        known().filter(is_here).or_else(|| {
            system::without_signals(|| known().filter(is_here).or_else(|| Self::claim(process)))
        })
    }

    #[inline(never)]
    fn claim(process: &'static ProcessState) -> Option<&'static Self> {
        let thread = nvtx_tool::thread_id();
        // A child of `vfork` has an id of its own, but its parent thread's thread-local. That thread state
        // must never seem free.
        let thread_state = if os::process_id() == process.id {
            process
                .thread_states
                .take_over(process.id, thread)
                .or_else(|| process.thread_states.add(process, thread))?
        } else {
            process.thread_states.add(process, NEVER_ENDS)?
        };
        // The last owner left the writer with a release, which this look at it pairs with.
        let was_abandoned = thread_state.writers().any(Writer::is_busy);
        thread_state.thread_id.set(thread);
        thread_state.set_name("", false);
        if was_abandoned {
            thread_state.writers().for_each(Writer::vacate);
            thread_state.move_on();
        }
        thread_state.move_to(thread_state.current.get());
        let writer = thread_state.writer();
        writer.cursor.set(Cursor {
            thread_serial: 0,
            filled: 0,
            ..writer.cursor.get()
        });
        Some(thread_state)
    }

    pub(super) fn thread_id(&self) -> u32 {
        self.thread_id.get()
    }

    pub(super) fn writer(&self) -> &Writer {
        &self.writers[self.current.get() % WRITERS].writer
    }

    pub(super) fn writers(&self) -> impl Iterator<Item = &Writer> {
        self.writers.iter().map(|slot| &slot.writer)
    }

    fn move_to(&self, index: usize) {
        let slot = &self.writers[index % WRITERS];
        slot.thread_state.set(self);
        slot.arrival.set(self.moves.replace(self.moves.get() + 1));
        slot.writer.make_ready(generation());
        self.current.set(index);
        system::set_thread_pointer(from_ref(slot).cast());
    }

    /// Leaves the present writer to the call that was interrupted there. Signals must be blocked.
    pub(super) fn move_on(&self) {
        let (old, current) = (self.writer(), self.current.get());
        let others = (0..WRITERS).filter(|&index| index != current);
        let idle_or_oldest = |&index: &usize| {
            self.writers[index]
                .writer
                .is_busy()
                .then(|| self.writers[index].arrival.get())
        };
        self.move_to(others.min_by_key(idle_or_oldest).unwrap_or(0));
        let displaced = self.writer().cursor.get();
        self.writer().take_over(old);
        super::slow::settle_interruption(self.writer(), displaced);
    }

    fn set_name(&self, name: &str, is_given: bool) {
        let (name, mut bytes) = (cut_text(name, MAX_NAME_LEN), [0; MAX_NAME_LEN]);
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        self.name.set(bytes);
        self.name_len.set(name.len());
        self.is_name_given.set(is_given);
    }

    /// Passes on the thread's name, and whether it came through NVTX. Signals must be blocked.
    pub(super) fn with_name<R>(&self, then: impl FnOnce(&str, bool) -> R) -> R {
        if !self.is_name_given.get() {
            self.refresh_name();
        }
        then(self.name(), self.is_name_given.get())
    }

    /// It must not be kept across `set_name`.
    fn name(&self) -> &str {
        // SAFETY: only this thread uses the cell, and see above.
        str::from_utf8(&unsafe { &*self.name.as_ptr() }[..self.name_len.get()]).unwrap_or("")
    }

    #[inline(never)]
    fn refresh_name(&self) {
        let (mut system_name, mut rust_name) = ([0; MAX_NAME_LEN], [0; MAX_NAME_LEN]);
        if let len @ 1.. = nvtx_tool::__private::early_thread_name(&mut rust_name) {
            return self.set_name(str::from_utf8(&rust_name[..len]).unwrap_or(""), true);
        }
        let (system_name, may_be_cut) = system::thread_name(&mut system_name);
        if may_be_cut && self.name().as_bytes().starts_with(system_name) {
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

/// There is a process, so there is an fork_state.
fn generation() -> &'static AtomicU64 {
    static NEVER_READ: AtomicU64 = AtomicU64::new(0);
    process::fork_state().map_or(&NEVER_READ, |fork_state| &fork_state.generation)
}
