//! Ranges and marks whose times the caller gives: work that was timed elsewhere or earlier.
//!
//! ```
//! use nvtx::deferred::{self, Track};
//! use std::time::{Duration, Instant};
//!
//! static DISK: Track = Track::new("disk 0");
//! let start = Instant::now();
//! let end = start + Duration::from_micros(80);
//!
//! deferred::range("queued", start, end);
//! DISK.range("write", start, end);
//!
//! let mut batch = DISK.batch();
//! batch.range("seek", start, end);
//! batch.mark("synced", end);
//! batch.submit();
//! ```
//!
//! They may overlap and come in any order. An `end` before its `start` gives a range of no length.
//!
//! Tools take only registered names here, and keep those for ever. So after [`MAX_NAMES`] distinct
//! names that are not [registered strings](crate::RegisteredString), further ones are all called
//! `(too many names)`. A payload is allocated for, and Nsight's export may show its strings padded
//! with NULs.
//!
//! Under a tool without deferred events, each arrives at once as a mark. A range's mark has its
//! duration in nanoseconds as the payload.

mod clock;
mod record;
mod submit;

use crate::event::Event;
use crate::payload::IntoPayload;
use crate::per_domain::PerDomain;
use crate::registry::Interned;
use nvtx_sys::__private::Attached;
use record::Times;
use std::time::Instant;
use submit::Queue;

/// How many distinct computed names deferred events can have.
pub const MAX_NAMES: usize = 4096;

/// How many events have been called `(too many names)`.
pub fn unnamed_count() -> u64 {
    record::UNNAMED.load(core::sync::atomic::Ordering::Relaxed)
}

/// Submits a range that ran from `start` to `end`.
#[inline(always)]
pub fn range<'a, P: IntoPayload>(event: impl Into<Event<'a, P>>, start: Instant, end: Instant) {
    send(None, None, event, start, Some(end));
}

/// Submits a mark for the moment `at`.
#[inline(always)]
pub fn mark<'a, P: IntoPayload>(event: impl Into<Event<'a, P>>, at: Instant) {
    send(None, None, event, at, None);
}

#[inline(always)]
fn send<'a, P: IntoPayload, E: Into<Event<'a, P>>>(
    queue: Option<&mut Queue>,
    track: Option<&'static Track>,
    event: E,
    start: Instant,
    end: Option<Instant>,
) {
    let Some(tool) = Attached::get() else { return };
    submit::submit(tool, queue, track, event.into(), Times { start, end });
}

/// Where deferred events happened, such as a device or a queue. NVTX calls this a scope.
#[derive(Debug)]
pub struct Track {
    pub(crate) name: &'static str,
    ids: PerDomain,
}

impl Track {
    /// A track to keep in a `static`.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            ids: PerDomain::new(),
        }
    }

    /// The track with a name known only at run time. Each distinct name is kept for ever.
    pub fn named(name: &str) -> &'static Self {
        static NAMED: Interned<Track> = Interned::new();
        NAMED.get_or_insert(name, Self::new)
    }

    /// Like [`range`], on this track.
    #[inline(always)]
    pub fn range<'a, P: IntoPayload>(
        &'static self,
        event: impl Into<Event<'a, P>>,
        start: Instant,
        end: Instant,
    ) {
        send(None, Some(self), event, start, Some(end));
    }

    /// The same for a range that the tool has seen open, which must arrive even if events are off
    /// by now.
    #[cfg(feature = "cuda")]
    pub(crate) fn finish_range<P: IntoPayload>(
        &'static self,
        tool: Attached,
        event: Event<'_, P>,
        start: Instant,
        end: Instant,
    ) {
        submit::submit(
            tool,
            None,
            Some(self),
            event,
            Times {
                start,
                end: Some(end),
            },
        );
    }

    /// Like [`mark`], on this track.
    #[inline(always)]
    pub fn mark<'a, P: IntoPayload>(&'static self, event: impl Into<Event<'a, P>>, at: Instant) {
        send(None, Some(self), event, at, None);
    }

    /// An empty batch of events on this track.
    #[inline(always)]
    pub fn batch(&'static self) -> Batch {
        Batch {
            track: Some(self),
            queue: Queue::default(),
        }
    }
}

/// Deferred events that reach the tool together, at the latest when this is dropped.
///
/// A run of events that are alike in all but name, times and values takes one call.
#[derive(Debug, Default)]
pub struct Batch {
    track: Option<&'static Track>,
    queue: Queue,
}

impl Batch {
    /// An empty batch of events on no track.
    #[inline(always)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a range that ran from `start` to `end`.
    #[inline(always)]
    pub fn range<'a, P: IntoPayload>(
        &mut self,
        event: impl Into<Event<'a, P>>,
        start: Instant,
        end: Instant,
    ) {
        send(Some(&mut self.queue), self.track, event, start, Some(end));
    }

    /// Adds a mark for the moment `at`.
    #[inline(always)]
    pub fn mark<'a, P: IntoPayload>(&mut self, event: impl Into<Event<'a, P>>, at: Instant) {
        send(Some(&mut self.queue), self.track, event, at, None);
    }

    /// Sends the events now, as dropping the batch does.
    #[inline(always)]
    pub fn submit(self) {}
}
