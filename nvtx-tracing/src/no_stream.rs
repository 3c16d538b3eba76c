//! Stands in for `stream` without the `cudarc` feature: no span has a stream.

use crate::slots::Slot;
use crate::stack::Look;
use tracing_subscriber::registry::Extensions;

pub(crate) type DeviceRange = Option<std::convert::Infallible>;

#[derive(Default)]
pub(crate) struct Tie {}

pub(crate) fn any_tied() -> bool {
    false
}

impl Tie {
    pub(crate) fn of(_: &Extensions<'_>) -> Self {
        Self {}
    }

    pub(crate) fn is_none(&self) -> bool {
        true
    }

    pub(crate) fn of_slot(_: &Slot) -> Self {
        Self {}
    }

    pub(crate) fn begin(&self, _: &Look) -> DeviceRange {
        None
    }
}
