//! A thread's seat: its desks and its name. Seats last, and pass from ended threads to new ones.

use super::desk::{Desk, Stream};
use super::process::{self, Process};
use super::protocol::Owner;
use super::system;
use crate::format::v2::Mode;
use nvtx_sys::__private::{cut_text, lasting, os};
use std::cell::Cell;
use std::ptr::from_ref;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};

/// Interrupted calls can nest one less deep than this. Beyond that, the oldest is taken to have
/// been jumped out of.
const DESKS: usize = 4;
/// An owner that the system never reports as ended, since it is no valid id.
const NEVER_ENDS: u32 = u32::MAX;
const MAX_NAME_LEN: usize = 256;
/// How many seats a new thread looks at, from each of two places in the list.
const SEARCH_LEN: usize = 16;

/// All zeros is a seat that has not been used.
#[repr(C)]
pub(super) struct Seat {
    owner: Owner,
    next: AtomicPtr<Seat>,
    process: AtomicPtr<Process>,
    thread_id: Cell<u32>,
    current: Cell<usize>,
    /// Counts the moves from desk to desk.
    moves: Cell<u64>,
    /// Whether the name came through NVTX. Otherwise it is the last one that the system had.
    is_name_given: Cell<bool>,
    name_len: Cell<usize>,
    name: Cell<[u8; MAX_NAME_LEN]>,
    desks: [SeatedDesk; DESKS],
}

/// The thread-local points to the desk, and the slow path finds the seat from there.
#[repr(C)]
struct SeatedDesk {
    seat: Cell<*const Seat>,
    /// The seat's count of moves when the thread came to this desk.
    arrival: Cell<u64>,
    desk: Desk,
}

/// A process's seats, newest first. The list only grows.
#[derive(Default)]
pub(super) struct Seats {
    first: AtomicPtr<Seat>,
    /// Where the last search ended.
    bookmark: AtomicPtr<Seat>,
}

fn seats_from(link: &AtomicPtr<Seat>) -> impl Iterator<Item = &'static Seat> {
    // SAFETY: a link is null, or points to a seat, which lasts. Other threads use only its atomics.
    let follow = |link: &AtomicPtr<Seat>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(follow(link), move |seat| follow(&seat.next))
}

impl Seats {
    pub(super) fn desks(&self) -> impl Iterator<Item = &'static Desk> {
        seats_from(&self.first).flat_map(Seat::desks)
    }

    fn take_over(&self, process: u32, thread: u32) -> Option<&'static Seat> {
        let move_bookmark = |seat: &&Seat| self.bookmark.store(seat.next.load(Relaxed), Release);
        let newest = seats_from(&self.first)
            .take(SEARCH_LEN)
            .enumerate()
            .map(|(index, seat)| {
                if index == SEARCH_LEN - 1 && self.bookmark.load(Relaxed).is_null() {
                    move_bookmark(&seat);
                }
                seat
            });
        let older = seats_from(&self.bookmark)
            .take(SEARCH_LEN)
            .inspect(move_bookmark);
        newest.chain(older).find(|seat| {
            seat.owner
                .take_over(thread, |owner| system::has_thread_ended(process, owner))
        })
    }

    fn add(&self, process: &'static Process, thread: u32) -> Option<&'static Seat> {
        // SAFETY: zeros are a valid `Seat`.
        let seat: &Seat = unsafe { lasting::zeroed::<Seat>(1)?[0].assume_init_ref() };
        seat.owner.0.store(thread, Relaxed);
        seat.process.store(from_ref(process).cast_mut(), Relaxed);
        let _ = self.first.fetch_update(Release, Relaxed, |first| {
            seat.next.store(first, Relaxed);
            Some(from_ref(seat).cast_mut())
        });
        Some(seat)
    }
}

/// The desk that this thread last used, if any. In a forked child it is a copy of the parent's.
#[inline(always)]
pub(super) fn own_desk() -> Option<&'static Desk> {
    own_seated_desk().map(|seated| &seated.desk)
}

#[inline(always)]
fn own_seated_desk() -> Option<&'static SeatedDesk> {
    // SAFETY: the thread-local is null, or was set by `Seat::move_to`.
    unsafe { system::thread_pointer().cast::<SeatedDesk>().as_ref() }
}

/// Runs in a forked child. If a signal handler forked, the child may go on to finish the event that
/// was interrupted. That must neither reach the parent's chunk nor find the log unmapped.
pub(super) extern "C" fn disown_interrupted_events() {
    // Another thread may have been ending the recording, and not yet have closed the gates.
    if !super::current::is_recording() {
        super::control::tell_clients();
    }
    // SAFETY: `move_to` pointed the desk at its seat.
    let Some(seat) = own_seated_desk().map(|seated| unsafe { &*seated.seat.get() }) else {
        return;
    };
    // In a ring, the child may come to claim the same chunk later, so there the parent's is left
    // exposed.
    let is_private_for_good = |log: &super::log::Log, stream: Stream| {
        log.number == stream.recording && log.layout.mode == Mode::Grow
    };
    for desk in seat
        .desks()
        .filter(|desk| desk.is_busy() && !desk.log.load(Relaxed).is_null())
    {
        let stream = desk.stream.replace(Stream {
            holds_chunk: false,
            ..desk.stream.get()
        });
        if let Some(process) = Process::current() {
            process.visitors.fetch_add(1, SeqCst);
        }
        if super::current::with_log(|log| is_private_for_good(log, stream)) == Some(true)
            && !stream.chunk.is_none()
        {
            // SAFETY: the chunk is part of the current log, and no thread of this process has it.
            unsafe { system::replace_with_zeros(stream.chunk.start, stream.chunk.size as usize) };
        }
    }
}

/// Keeps the name for the beginning of each later chunk, in this recording and any other.
pub(super) fn name_own_thread(name: &str) {
    let _error = os::KeptError::new();
    if let Some(seat) = Process::current().and_then(Seat::own) {
        system::without_signals(|| seat.set_name(name, true));
    }
}

impl Seat {
    /// This thread's seat in this process. `None` if there is no memory for one.
    pub(super) fn own(process: &'static Process) -> Option<&'static Self> {
        // SAFETY: `move_to` pointed the desk at its seat.
        let known = || own_seated_desk().map(|seated| unsafe { &*seated.seat.get() });
        let is_here = |seat: &&Self| std::ptr::eq(seat.process.load(Relaxed), process);
        known().filter(is_here).or_else(|| {
            system::without_signals(|| known().filter(is_here).or_else(|| Self::claim(process)))
        })
    }

    #[inline(never)]
    fn claim(process: &'static Process) -> Option<&'static Self> {
        let thread = nvtx_tool::thread_id();
        // A child of `vfork` has an id of its own, but its parent thread's thread-local. That seat
        // must never seem free.
        let seat = if os::process_id() == process.id {
            process
                .seats
                .take_over(process.id, thread)
                .or_else(|| process.seats.add(process, thread))?
        } else {
            process.seats.add(process, NEVER_ENDS)?
        };
        // The last owner left the desk with a release, which this look at it pairs with.
        let was_abandoned = seat.desks().any(Desk::is_busy);
        seat.thread_id.set(thread);
        seat.set_name("", false);
        if was_abandoned {
            seat.desks().for_each(Desk::vacate);
            seat.move_on();
        }
        seat.move_to(seat.current.get());
        let desk = seat.desk();
        desk.stream.set(Stream {
            thread_serial: 0,
            filled: 0,
            ..desk.stream.get()
        });
        Some(seat)
    }

    pub(super) fn thread_id(&self) -> u32 {
        self.thread_id.get()
    }

    pub(super) fn desk(&self) -> &Desk {
        &self.desks[self.current.get() % DESKS].desk
    }

    pub(super) fn desks(&self) -> impl Iterator<Item = &Desk> {
        self.desks.iter().map(|seated| &seated.desk)
    }

    fn move_to(&self, index: usize) {
        let seated = &self.desks[index % DESKS];
        seated.seat.set(self);
        seated.arrival.set(self.moves.replace(self.moves.get() + 1));
        seated.desk.make_ready(stamp());
        self.current.set(index);
        system::set_thread_pointer(from_ref(seated).cast());
    }

    /// Leaves the present desk to the call that was interrupted there. Signals must be blocked.
    pub(super) fn move_on(&self) {
        let (old, current) = (self.desk(), self.current.get());
        let others = (0..DESKS).filter(|&index| index != current);
        let idle_or_oldest = |&index: &usize| {
            self.desks[index]
                .desk
                .is_busy()
                .then(|| self.desks[index].arrival.get())
        };
        self.move_to(others.min_by_key(idle_or_oldest).unwrap_or(0));
        let displaced = self.desk().stream.get();
        self.desk().take_over(old);
        super::slow::settle_interruption(self.desk(), displaced);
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

/// There is a process, so there is an identity.
fn stamp() -> &'static AtomicU64 {
    static NEVER_READ: AtomicU64 = AtomicU64::new(0);
    process::identity().map_or(&NEVER_READ, |identity| &identity.stamp)
}
