//! Tells whoever reads a ring of the ranges that triggers watch: those that are open, and those that
//! were too slow when they closed.

use super::Log;
use crate::mapping::Word;
use nvtx_record_format::v3::{Watch, header};

impl Log {
    pub(crate) fn has_triggers(&self) -> bool {
        self.layout.trigger_words > 0
    }

    /// The number of the trigger with the lowest limit among those that watch such ranges.
    pub(crate) fn trigger_for(&self, name: &[u8], target: &[u8], domain: &str) -> Option<u8> {
        let mut lowest: Option<u8> = None;
        for (number, trigger) in (0..=u8::MAX).zip(&self.settings.triggers) {
            if !trigger.watches(name, target, domain) {
                continue;
            }
            let met = self.word(header::TRIGGERS_MET.start + usize::from(number / 64));
            if met.get() & 1 << (number % 64) == 0 {
                met.update(|bits| bits | 1 << (number % 64));
            }
            if lowest.is_none_or(|lowest| trigger.nanos < self.limit_of(lowest)) {
                lowest = Some(number);
            }
        }
        lowest
    }

    pub(crate) fn limit_of(&self, trigger: u8) -> u64 {
        let trigger = self.settings.triggers.get(usize::from(trigger));
        trigger.map_or(u64::MAX, |trigger| trigger.nanos)
    }

    fn watch_slot(&self, id: u64) -> Word<'_> {
        let index = self.layout.watch_table() / 8 + (id & (self.layout.range_slots - 1));
        self.word(index as usize)
    }

    fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.word(header::STARTED).get())
    }

    /// The range must be in the table of open ranges.
    pub(crate) fn watch(&self, id: u64, start: u64, trigger: u8) {
        let watch = Watch::new(self.since_start(start), trigger);
        self.watch_slot(id).set(watch.0);
    }

    /// How long a watched range has been open.
    pub(crate) fn age_of(&self, id: u64, now: u64) -> u64 {
        let watch = Watch(self.watch_slot(id).get());
        self.since_start(now).saturating_sub(watch.start())
    }

    /// Ends the watch, and fires if the range has an `end` and was too slow.
    pub(crate) fn unwatch(&self, id: u64, end: Option<u64>) {
        let watch = Watch(self.watch_slot(id).get());
        self.watch_slot(id).set(0);
        if let Some(end) = end {
            self.fire_if_longer(watch, self.since_start(end).saturating_sub(watch.start()));
        }
    }

    /// For a range that was never watched while it was open.
    pub(crate) fn check_whole(&self, start: u64, end: u64, trigger: u8) {
        let watch = Watch::new(self.since_start(start), trigger);
        self.fire_if_longer(watch, end.saturating_sub(start));
    }

    fn fire_if_longer(&self, watch: Watch, duration: u64) {
        if duration > self.limit_of(watch.trigger()) {
            let number = self.word(header::FIRING).add(1).wrapping_sub(1);
            let index = self.layout.firing(number) as usize / 8;
            self.word(index).set(watch.0);
            self.word(index + 1).set(duration);
            self.word(header::FIRED).add(1);
        }
    }
}
