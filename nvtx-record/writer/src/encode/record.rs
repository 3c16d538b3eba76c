//! What all events have in common.

use crate::thread::Session;
use nvtx_tool::__private::DomainId;

/// Something that a client did, which is to go in the log.
pub(crate) trait Record: Copy {
    type Answer: Copy;
    /// The answer when the event is not recorded.
    const UNRECORDED: Self::Answer;
    /// Whether it opens a range, which the recorder's own delays are then no part of.
    const OPENS: bool = false;
    /// Whether it needs the clock read.
    const IS_TIMED: bool = true;
    /// Whether it counts as lost if there is no room. One that is then sent in another form does not.
    const IS_COUNTED: bool = true;

    /// Writes it with this time, which counts from the writer's. `None` if the chunk lacks the room.
    ///
    /// It may be called again for the same event, so nothing may change until its last commit.
    fn write(self, session: Session<'_>, time: u32) -> Option<Self::Answer>;

    /// A copy for the slow path, so that the fast path can keep the original in registers.
    #[inline(always)]
    fn copied(&self) -> Self {
        *self
    }

    /// Keeps track of what is open, for an event that there is no room for.
    fn skip(self, _: Session<'_>) -> Self::Answer {
        Self::UNRECORDED
    }

    /// The domain, for an event that a filter may leave out.
    fn domain(self) -> Option<DomainId>;

    /// For an event about the past, which is still taken while a recording finishes: when it began.
    fn own_start(self) -> Option<u64> {
        None
    }
}
