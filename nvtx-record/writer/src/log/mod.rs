//! One recording's log, as the processes that write it share it.

mod carry;
mod chunks;
mod create;
mod layout;
mod member;
mod watches;

pub(crate) use chunks::{Chunk, Size};
pub(crate) use member::Member;

use crate::clock::Reading;
use crate::mapping::{Mapping, Word};
use crate::system::{self, Filters, Table};
use nvtx_record_format::settings::Settings;
use nvtx_record_format::v3::{Layout, Loss, Mode, header, phase};
use nvtx_support::os;
use nvtx_tool::__private::DomainId;
use nvtx_tool::Fault;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

/// A leased recording ends when the reader has shown no sign of life for this many nanoseconds.
const LEASE: u64 = 2_000_000_000;
/// How long after its window a recording still takes deferred events, if nobody ends it.
const GRACE: u64 = 10_000_000_000;

pub(crate) struct Log {
    number: u32,
    /// The process that began it.
    creator: u32,
    program: String,
    /// A memory file has none.
    path: Option<CString>,
    /// What to make in the log's folder if a copy-on-write disk fills up.
    #[cfg(target_os = "linux")]
    pub(crate) full_disk_entry: Option<CString>,
    /// Those of the thread that began it.
    filters: Filters,
    settings: Settings,
    layout: Layout,
    origin: Option<Reading>,
    notes: Notes,
    /// An event may unmap these two, and must not free the rest.
    is_mapped: bool,
    mapping: ManuallyDrop<Mapping>,
    /// The table of open ranges, unless the file has one.
    own_open_ranges: ManuallyDrop<Table>,
    /// Whichever of the two tables is in use, and its length less one. That is a power of two.
    open_ranges: *const AtomicU64,
    open_ranges_mask: usize,
}

/// What this process remembers about the log.
#[derive(Default)]
struct Notes {
    /// The last failure to get a chunk, and when to try again.
    failure: AtomicU64,
    retry_at: AtomicU64,
    /// The reader's last heartbeat, and when that was first seen.
    heartbeat: AtomicU64,
    heard_at: AtomicU64,
    /// This process's part of the pending device ranges.
    pending: AtomicU64,
    /// How often the part of a pool that we use for small chunks has been doubled.
    doublings: AtomicU64,
    /// Whether the log was stopped by its disk, and not by its size limit.
    is_disk_full: AtomicBool,
}

/// What a recording takes at some moment.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    NotYet,
    Open,
    /// Events are only counted.
    Full,
    /// Only events about the past are taken.
    Finishing,
    Over,
}

impl Drop for Log {
    fn drop(&mut self) {
        // SAFETY: nothing uses a value that is being dropped.
        unsafe { self.unmap() };
    }
}

impl Log {
    /// Says whether it was still mapped.
    ///
    /// # Safety
    /// Afterwards the log may only be dropped, unmapped again or asked `is_mapped`.
    pub(crate) unsafe fn unmap(&mut self) -> bool {
        let was_mapped = std::mem::take(&mut self.is_mapped);
        if was_mapped {
            // SAFETY: the caller's contract, and this happens once.
            unsafe {
                ManuallyDrop::drop(&mut self.mapping);
                ManuallyDrop::drop(&mut self.own_open_ranges);
            }
        }
        was_mapped
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.is_mapped
    }

    /// It counts this process's recordings, from 1.
    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// False in a forked child.
    pub(crate) fn is_creator(&self) -> bool {
        self.creator == os::process_id()
    }

    /// The name of the program's file.
    pub(crate) fn program(&self) -> &str {
        &self.program
    }

    /// Whether the system calls that were safe when the log was made are safe on this thread.
    pub(crate) fn has_same_filters(&self) -> bool {
        Filters::of_this_thread() == self.filters
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn is_ring(&self) -> bool {
        self.layout.mode == Mode::Ring
    }

    pub(crate) fn mode(&self) -> Mode {
        self.layout.mode
    }

    /// The first reading of the cycle counter, if that is used.
    pub(crate) fn origin(&self) -> Option<Reading> {
        self.origin
    }

    /// The most bytes of any one text.
    pub(crate) fn longest_text(&self) -> usize {
        self.layout.block as usize / 8
    }

    /// One of the header's.
    pub(crate) fn word(&self, index: usize) -> Word<'_> {
        Word(&self.mapping.words()[index])
    }

    /// The range's entry in the table of open ranges, whose length is a power of two.
    #[inline(always)]
    pub(crate) fn range_slot(&self, id: u64) -> &AtomicU64 {
        // SAFETY: the index is within the table, which is mapped for as long as the log is used.
        unsafe { &*self.open_ranges.add(id as usize & self.open_ranges_mask) }
    }

    /// Whether the table has this range.
    #[inline(always)]
    pub(crate) fn has_open(&self, id: u64) -> bool {
        self.range_slot(id).load(Relaxed) == id
    }

    #[inline(always)]
    pub(crate) fn keeps(&self, domain: DomainId) -> bool {
        self.settings.domains.keeps_all() || self.settings.domains.keeps(domain.name())
    }

    pub(crate) fn largest_chunk(&self) -> u32 {
        self.layout.block as u32
    }

    /// The process's number in this log, from 1. Unlike its id, that is never another's.
    pub(crate) fn serial_of(&self, member: &Member) -> u32 {
        let new_serial = || (self.word(header::LAST_PROCESS).add(1) as u32).max(1);
        member.serial_in(self.number, new_serial)
    }

    pub(crate) fn admission(&self, now: u64) -> Admission {
        let phase = self.word(header::PHASE).get();
        let until = self.settings.until.unwrap_or(u64::MAX);
        if phase == phase::OVER || now > until.saturating_add(GRACE) || self.is_abandoned(now) {
            Admission::Over
        } else if phase == phase::FINISHING || now >= until {
            Admission::Finishing
        } else if now < self.settings.from {
            Admission::NotYet
        } else if self.notes.is_disk_full.load(Relaxed) {
            self.word(header::STOPPED).replace_if(0, now);
            Admission::Full
        } else if self.word(header::STOPPED).get() != 0 {
            Admission::Full
        } else {
            Admission::Open
        }
    }

    /// Why events are only counted, once the log is [`Admission::Full`].
    pub(crate) fn cause_of_stop(&self) -> Loss {
        if self.notes.is_disk_full.load(Relaxed) {
            Loss::CANNOT_GROW.with_error(system::DISK_FULL)
        } else {
            Loss::SIZE_LIMIT
        }
    }

    /// Says whether this is the first time. It does not touch the file.
    #[cfg(target_os = "linux")]
    pub(crate) fn stop_for_full_disk(&self) -> bool {
        !self.notes.is_disk_full.swap(true, Relaxed)
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn part_with(&self, address: *mut u8) -> Option<(*mut u8, usize)> {
        self.mapping.part_with(address)
    }

    pub(crate) fn is_taking_events(&self) -> bool {
        matches!(
            self.admission(nvtx_tool::now()),
            Admission::Open | Admission::Full
        )
    }

    /// Says whether the recording is waiting for those ranges.
    pub(crate) fn set_pending(&self, count: u64) -> bool {
        let before = self.notes.pending.swap(count, Relaxed);
        if count != before {
            self.word(header::PENDING).add(count.wrapping_sub(before));
        }
        self.admission(nvtx_tool::now()) == Admission::Finishing
    }

    /// The reader may be in another time namespace, so it counts, and we time the count.
    fn is_abandoned(&self, now: u64) -> bool {
        if !self.settings.is_leased {
            return false;
        }
        let (heartbeat, notes) = (self.word(header::HEARTBEAT).get(), &self.notes);
        if notes.heartbeat.load(Acquire) != heartbeat || notes.heard_at.load(Relaxed) == 0 {
            notes.heard_at.store(now, Relaxed);
            notes.heartbeat.store(heartbeat, Release);
        }
        now.saturating_sub(notes.heard_at.load(Relaxed)) > LEASE
    }

    /// Puts off the next attempt for long enough that failing takes little of the program's time.
    fn note_failure(&self, loss: Loss, began: u64) {
        let now = nvtx_tool::now();
        self.notes.failure.store(loss.0, Relaxed);
        self.notes.retry_at.store(
            now + (20 * now.saturating_sub(began)).min(1_000_000),
            Release,
        );
    }

    pub(crate) fn recent_failure(&self, now: u64) -> Option<Loss> {
        (now < self.notes.retry_at.load(Acquire)).then(|| Loss(self.notes.failure.load(Relaxed)))
    }

    /// If there are more kinds of loss than pairs for them, the last pair counts the rest.
    pub(crate) fn count_lost(&self, loss: Loss) {
        let is_for_it = |&index: &usize| {
            self.word(index).get() == loss.0
                || self.word(index).replace_if(0, loss.0)
                || self.word(index).get() == loss.0
        };
        let pair = header::LOSSES
            .step_by(2)
            .find(is_for_it)
            .unwrap_or(header::LOSSES.end - 2);
        self.word(pair + 1).add(1);
    }

    pub(crate) fn count_fault(&self, fault: Fault) {
        self.word(header::FAULTS.start + fault as usize).add(1);
    }

    /// Counts the closing of a range that is not open, unless it may have opened unrecorded.
    #[cold]
    pub(crate) fn count_fault_unless_late(&self, fault: Fault) {
        if !self.settings.is_late && self.is_creator() {
            self.count_fault(fault);
        }
    }
}
