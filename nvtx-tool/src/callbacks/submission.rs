//! What deferred events and counter samples share when they come in one call.

use crate::Unsupported;
use crate::clock::Converter;
use crate::decode::roles::Timestamp;
use crate::registry::DomainId;
use crate::scope::Scope;

/// What the events of one call share.
pub(super) struct Submission {
    pub(super) domain: DomainId,
    pub(super) converter: Converter,
    /// The scope of the batch.
    pub(super) scope: Option<Scope>,
    pub(super) is_batch: bool,
}

impl Submission {
    pub(super) fn new(domain: DomainId) -> Self {
        Self {
            domain,
            converter: Converter::new(domain),
            scope: None,
            is_batch: false,
        }
    }

    /// A time on our clock. If it names no clock itself, that of its scope counts.
    pub(super) fn convert(&mut self, timestamp: Timestamp, scope: Option<Scope>) -> Option<u64> {
        let Some(ticks) = timestamp.ticks else {
            Unsupported::TimestampType.report();
            return None;
        };
        self.converter
            .convert(timestamp.clock.or_else(|| scope?.clock(self.domain)), ticks)
    }
}
