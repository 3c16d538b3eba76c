//! One recording's log, as the processes that write it share it.

use super::clock::Reading;
use super::process::{self, ProcessState};
use super::system::Region;
use crate::format::v2::{Layout, Loss, header, phase};
use crate::settings::Settings;
use nvtx_tool::__private::DomainId;
use nvtx_tool::Fault;
use std::sync::atomic::{AtomicU64, Ordering::*};

/// A leased recording ends when the reader has shown no sign of life for this many nanoseconds.
const LEASE: u64 = 2_000_000_000;
/// How long after its window a recording still takes deferred events, if nobody ends it.
const GRACE: u64 = 10_000_000_000;

pub(super) struct Log {
    /// Counts this process's recordings, from 1.
    pub(super) number: u32,
    /// The process that began it.
    pub(super) creator: u32,
    pub(super) settings: Settings,
    pub(super) layout: Layout,
    pub(super) region: Region,
    /// How many blocks a growing log can have.
    pub(super) max_blocks: u64,
    /// The most bytes of any one text.
    pub(super) longest_text: usize,
    pub(super) origin: Option<Reading>,
    /// The table of open ranges, and the start and trigger of each that is watched. Their length is
    /// a power of two, and they last as long as the region.
    pub(super) open_ranges: &'static [AtomicU64],
    pub(super) watches: &'static [AtomicU64],
    pub(super) notes: Notes,
}

/// What this process remembers about the log.
#[derive(Default)]
pub(super) struct Notes {
    /// The last failure to get a chunk, and when to try again.
    failure: AtomicU64,
    retry_at: AtomicU64,
    /// The reader's last heartbeat, and when that was first seen.
    heartbeat: AtomicU64,
    heard_at: AtomicU64,
    /// This process's part of the pending device ranges.
    pending: AtomicU64,
}

/// What a recording takes at some moment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admission {
    NotYet,
    Open,
    /// Events are only counted.
    Full,
    /// Only events about the past are taken.
    Finishing,
    Over,
}

/// A little-endian word that other processes use too.
#[derive(Clone, Copy)]
pub(super) struct Word<'a>(pub(super) &'a AtomicU64);

impl Word<'_> {
    pub(super) fn get(self) -> u64 {
        u64::from_le(self.0.load(Acquire))
    }

    pub(super) fn set(self, value: u64) {
        self.0.store(value.to_le(), Release);
    }

    pub(super) fn replace_if(self, expected: u64, value: u64) -> bool {
        self.0
            .compare_exchange(expected.to_le(), value.to_le(), AcqRel, Acquire)
            .is_ok()
    }

    /// Gives the new value.
    pub(super) fn update(self, change: impl Fn(u64) -> u64) -> u64 {
        let before = self.0.fetch_update(AcqRel, Acquire, |old| {
            Some(change(u64::from_le(old)).to_le())
        });
        change(u64::from_le(before.unwrap_or_default()))
    }

    /// Gives the new value.
    pub(super) fn add(self, amount: u64) -> u64 {
        self.update(|value| value.wrapping_add(amount))
    }
}

impl Log {
    pub(super) fn word(&self, index: usize) -> Word<'_> {
        self.word_at(8 * (index % (header::BYTES / 8)) as u64)
    }

    /// A word of the header or of the tables after it.
    pub(super) fn word_at(&self, offset: u64) -> Word<'_> {
        // SAFETY: all before the first chunk is mapped from the start, and is only used as atomics.
        Word(unsafe { AtomicU64::from_ptr(self.region.start().add(offset as usize).cast()) })
    }

    #[inline(always)]
    pub(super) fn range_slot(&self, id: u64) -> &AtomicU64 {
        &self.open_ranges[id as usize & (self.open_ranges.len() - 1)]
    }

    pub(super) fn watch_slot(&self, id: u64) -> &AtomicU64 {
        &self.watches[id as usize & (self.watches.len() - 1)]
    }

    #[inline(always)]
    pub(super) fn keeps(&self, domain: DomainId) -> bool {
        self.settings.domains.keeps_all() || self.settings.domains.keeps(domain.name())
    }

    pub(super) fn largest_chunk(&self) -> u32 {
        self.layout.block as u32
    }

    pub(super) fn shortest_trigger(&self) -> u64 {
        self.settings
            .triggers
            .iter()
            .map(|trigger| trigger.nanos)
            .min()
            .unwrap_or(u64::MAX)
    }

    #[cold]
    pub(super) fn fire_if_longer(&self, trigger: u8, duration: u64) {
        if self
            .settings
            .triggers
            .get(usize::from(trigger))
            .is_some_and(|trigger| duration > trigger.nanos)
        {
            self.word(header::LAST_TRIGGER)
                .set(duration << 8 | u64::from(trigger));
            self.word(header::TRIGGERED).add(1);
        }
    }

    /// The process's number in this log, from 1. Unlike its id, that is never another's.
    pub(super) fn serial_of(&self, process: &ProcessState) -> u32 {
        let known = process.membership.load(Acquire);
        if (known >> 32) as u32 == self.number {
            return known as u32;
        }
        let serial = (self.word(header::LAST_PROCESS).add(1) as u32).max(1);
        let joined = process.membership.compare_exchange(
            known,
            u64::from(self.number) << 32 | u64::from(serial),
            AcqRel,
            Acquire,
        );
        match joined {
            Ok(_) => {
                process.large_chunks.store(0, Relaxed);
                serial
            }
            Err(other) => other as u32,
        }
    }

    pub(super) fn admission(&self, now: u64) -> Admission {
        let (phase, until) = (
            self.word(header::PHASE).get(),
            self.settings.until.unwrap_or(u64::MAX),
        );
        match () {
            () if phase == phase::OVER
                || now > until.saturating_add(GRACE)
                || self.is_abandoned(now) =>
            {
                Admission::Over
            }
            () if phase == phase::FINISHING || now >= until => Admission::Finishing,
            () if now < self.settings.from => Admission::NotYet,
            () if self.word(header::STOPPED).get() != 0 => Admission::Full,
            () => Admission::Open,
        }
    }

    pub(super) fn is_taking_events(&self) -> bool {
        matches!(
            self.admission(nvtx_tool::now()),
            Admission::Open | Admission::Full
        )
    }

    /// Says whether the recording is waiting for those ranges.
    pub(super) fn set_pending(&self, count: u64) -> bool {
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

    /// Stops every thread of this process now. Other processes notice within milliseconds, and the
    /// reader leaves out what they wrote meanwhile.
    pub(super) fn stop_at_size_limit(&self) {
        self.word(header::STOPPED).replace_if(0, nvtx_tool::now());
        if let Some(fork_state) = process::fork_state() {
            fork_state.outdate_writers();
        }
    }

    /// Puts off the next attempt for long enough that failing takes little of the program's time.
    pub(super) fn note_failure(&self, loss: Loss, began: u64) {
        let now = nvtx_tool::now();
        self.notes.failure.store(loss.0, Relaxed);
        self.notes.retry_at.store(
            now + (20 * now.saturating_sub(began)).min(1_000_000),
            Release,
        );
    }

    pub(super) fn recent_failure(&self, now: u64) -> Option<Loss> {
        (now < self.notes.retry_at.load(Acquire)).then(|| Loss(self.notes.failure.load(Relaxed)))
    }

    /// If there are more kinds of loss than pairs for them, the last pair counts the rest.
    pub(super) fn count_lost(&self, loss: Loss) {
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

    pub(super) fn count_fault(&self, fault: Fault) {
        self.word(header::FAULTS.start + fault as usize).add(1);
    }
}
