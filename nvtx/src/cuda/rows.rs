//! The row that each stream's device ranges are shown on.

use super::MAX_ROWS;
use super::driver::{self, Context, Driver, Handle, RawStream};
use crate::Category;
use crate::deferred::Track;
use nvtx_support::os;
use std::collections::HashMap;

/// Rows are also categories, by which Nsight Systems sorts ranges. Their ids are far from users'.
const FIRST_CATEGORY: u32 = 0x7C00_0000;

/// Tells a stream from every other, past and future, as far as the driver allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StreamKey(pub(super) Context, Identity);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Identity {
    Legacy,
    OfThread(u32),
    Id(u64),
    Handle(Handle),
}

impl StreamKey {
    /// The stream must not be capturing.
    pub(super) fn of(driver: &Driver, stream: RawStream) -> driver::Result<Self> {
        let identity = match stream.handle {
            Handle::PER_THREAD_STREAM => Identity::OfThread(os::thread_id()),
            handle if handle.is_default_stream() => Identity::Legacy,
            handle => driver
                .stream_id(handle)?
                .map_or(Identity::Handle(handle), Identity::Id),
        };
        Ok(Self(stream.context, identity))
    }

    pub(super) fn label(self) -> String {
        match self.1 {
            Identity::Legacy => "default stream".into(),
            Identity::OfThread(thread) => format!("stream of thread {thread}"),
            Identity::Id(id) => format!("stream {id}"),
            Identity::Handle(handle) => format!("stream {:#x}", handle.bits()),
        }
    }
}

pub(super) struct Row {
    pub(super) track: Track,
    pub(super) category: Category,
}

#[derive(Default)]
pub(super) struct Rows {
    by_stream: HashMap<StreamKey, &'static Row>,
    /// Renaming a stream makes a new row, and tools keep the old one.
    made: u32,
}

impl Row {
    const fn new(number: u32, label: &'static str) -> Self {
        Self {
            track: Track::new(label),
            category: Category::new(FIRST_CATEGORY + number, label),
        }
    }
}

impl Rows {
    pub(super) fn get(&mut self, stream: StreamKey) -> &'static Row {
        static OTHERS: Row = Row::new(0, "other streams");
        self.by_stream
            .get(&stream)
            .copied()
            .or_else(|| self.make(stream, stream.label()))
            .unwrap_or(&OTHERS)
    }

    pub(super) fn make(&mut self, stream: StreamKey, mut label: String) -> Option<&'static Row> {
        if self
            .by_stream
            .get(&stream)
            .is_some_and(|row| row.track.name == label)
        {
            return self.by_stream.get(&stream).copied();
        }
        self.made = (self.made < MAX_ROWS as u32).then_some(self.made + 1)?;
        // Each GPU has a default stream, for one.
        if self.by_stream.values().any(|row| row.track.name == label) {
            label += &format!(" #{}", self.made);
        }
        let row = Box::leak(Box::new(Row::new(self.made, label.leak())));
        self.by_stream.insert(stream, row);
        Some(row)
    }
}
