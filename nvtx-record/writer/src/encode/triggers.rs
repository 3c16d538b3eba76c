//! Finds the trigger that watches a label.

use super::labels;
use crate::thread::Session;
use nvtx_tool::__private::DomainId;

#[inline(always)]
pub(super) fn watching(session: Session<'_>, label: u32, domain: DomainId) -> Option<u8> {
    if session.has_triggers() {
        search(session, label, domain)
    } else {
        None
    }
}

#[cold]
#[inline(never)]
fn search(session: Session<'_>, label: u32, domain: DomainId) -> Option<u8> {
    session.with_written(|written| {
        let (name, target) = labels::name_and_target(labels::definition(written, label)?)?;
        session.log().trigger_for(name, target, domain.name())
    })
}
