//! A copy of a thread's stack of ranges, since a pop does not name its domain.

use crate::model::Events;

#[derive(Default)]
pub(super) struct Thread {
    pub(super) serial: Option<u32>,
    /// Each open range's domain and recorded time. `None` for one whose push is missing.
    pub(super) stack: Vec<Option<(u32, u64)>>,
    /// How many of those were at its top when the thread was put aside.
    unknown_on_top: usize,
    /// The ranges beyond the writer's stack: how many lack their pushes, and above them the domains
    /// of the others.
    pub(super) unknown_deep: u32,
    pub(super) deep: Vec<u32>,
    /// The time of its last event. Its next cannot be earlier, whatever the clock's error.
    pub(super) time: u64,
    pub(super) is_past_cut: bool,
}

impl Thread {
    /// Frees what a forged log could multiply. The thread's next chunk puts it back.
    pub(super) fn put_aside(&mut self) {
        let known = self
            .stack
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |top| top + 1);
        self.unknown_on_top = self.stack.len() - known;
        self.stack.truncate(known);
        self.stack.shrink_to_fit();
    }

    /// How many of its open ranges lack their pushes, once it has been put aside.
    pub(super) fn unknown(&self) -> u64 {
        let below = self.stack.iter().filter(|entry| entry.is_none()).count();
        (below + self.unknown_on_top) as u64 + u64::from(self.unknown_deep)
    }

    /// Keeps the first `kept` of its ranges, and fills up to `depth` with unknown ones.
    pub(super) fn set_stack(&mut self, kept: usize, depth: usize, events: &mut impl Events) {
        let lost = self.stack.drain(kept.min(self.stack.len())..);
        for (domain, _) in lost.rev().flatten() {
            events.lose_pop(domain, self.time);
        }
        self.stack.resize(depth, None);
    }

    /// After a gap, all that is known of the deep ranges is their number.
    pub(super) fn forget_deep(&mut self, count: u32, events: &mut impl Events) {
        for domain in self.deep.drain(..).rev() {
            events.lose_pop(domain, self.time);
        }
        self.unknown_deep = count;
    }

    /// Says whether the innermost deep range has its push.
    pub(super) fn pop_deep(&mut self) -> bool {
        if self.deep.pop().is_some() || self.unknown_deep == 0 {
            return true;
        }
        self.unknown_deep -= 1;
        false
    }
}
