//! The stream that a span is tied to, and the device range that each entry of it opens.

use crate::fields::Values;
use crate::slots::Slot;
use crate::stack::Look;
use cudarc::driver::CudaStream;
use nvtx::__private::{SharedRange, SharedStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing_subscriber::registry::Extensions;

/// Until some span has a stream, none needs its extensions searched for one.
static ANY_TIED: AtomicBool = AtomicBool::new(false);

pub(crate) type DeviceRange = Option<Box<SharedRange>>;

/// A span's stream, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Tie(Option<SharedStream>);

#[inline(always)]
pub(crate) fn any_tied() -> bool {
    ANY_TIED.load(Relaxed)
}

impl Tie {
    pub(crate) fn to(stream: &Arc<CudaStream>) -> Self {
        ANY_TIED.store(true, Relaxed);
        Self(Some(SharedStream::new(stream)))
    }

    pub(crate) fn of(extensions: &Extensions<'_>) -> Self {
        if any_tied() {
            extensions.get().cloned().unwrap_or_default()
        } else {
            Self(None)
        }
    }

    #[inline(always)]
    pub(crate) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub(crate) fn of_slot(slot: &Slot) -> Self {
        if slot.has_guards.load(Relaxed) {
            slot.with_rest(|rest| rest.tie.clone())
        } else {
            Self(None)
        }
    }

    #[inline(always)]
    pub(crate) fn begin(&self, look: &Look) -> DeviceRange {
        Self::time(self.0.as_ref()?, look)
    }

    #[inline(never)]
    fn time(stream: &SharedStream, look: &Look) -> DeviceRange {
        let time =
            |values: &Values| values.with_event(look.site, look.domain, |event| stream.time(event));
        let slot = look.slot.filter(|slot| slot.has_rest());
        Some(Box::new(slot.map_or_else(
            || time(&Values::default()),
            |slot| slot.with_rest(|rest| time(&rest.values)),
        )))
    }
}
