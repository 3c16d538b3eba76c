//! Stands in for `perf` on the processors whose stacks we cannot unwind.

use nvtx_record_stacks::Registers;

pub(super) struct Perf;

pub(super) enum Event {}

impl Perf {
    pub(super) fn new(_: u32) -> Self {
        Self
    }

    pub(super) fn open(&mut self, _: u32) -> Option<Event> {
        None
    }

    pub(super) fn note(&self) -> Option<String> {
        Some("stacks are sampled only on x86-64".into())
    }
}

impl Event {
    pub(super) fn take_turn(&mut self, _: bool) {
        match *self {}
    }

    pub(super) fn drain(&mut self, _: impl FnMut(u64, u64, Registers, &[u8])) {
        match *self {}
    }
}
