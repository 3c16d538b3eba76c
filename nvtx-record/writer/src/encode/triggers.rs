//! Tells whoever watches the log when a range has been too slow.

use super::labels;
use crate::thread::Session;
use nvtx_tool::__private::DomainId;

/// For a range that has just closed.
#[inline(always)]
pub(super) fn check(session: Session<'_>, label: u32, domain: DomainId, duration: u64) {
    if duration > session.shortest_trigger()
        && let Some(trigger) = watching(session, label, domain)
    {
        session.log().fire_if_longer(trigger, duration);
    }
}

/// The number of the trigger with the lowest threshold among those that watch a label.
#[cold]
#[inline(never)]
pub(super) fn watching(session: Session<'_>, label: u32, domain: DomainId) -> Option<u8> {
    session.with_written(|written| {
        let name = labels::name_in(labels::definition(written, label)?)?;
        let (number, _) = (0..=u8::MAX)
            .zip(&session.log().settings().triggers)
            .filter(|(_, trigger)| trigger.watches(name, domain.name()))
            .min_by_key(|(_, trigger)| trigger.nanos)?;
        Some(number)
    })
}
