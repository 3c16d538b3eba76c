//! Where in the source a name is used. Only our recorder is told, once for each site and domain.

use crate::domain::Target;
use crate::per_domain::PerDomain;
use crate::recorder::register_name;
use crate::registry::{to_bits, to_handle};
use nvtx_sys::nvtxStringHandle_t;

/// The handles of one site's name, and its origin: `file:line`, and for `tracing` a tab, the
/// target, a tab and the level.
#[derive(Debug)]
pub struct NameSite {
    handles: PerDomain,
    origin: &'static str,
}

impl NameSite {
    /// The origin may be empty.
    pub const fn new(origin: &'static str) -> Self {
        Self {
            handles: PerDomain::new(),
            origin,
        }
    }

    /// A site must always be given the same name.
    #[inline(always)]
    pub(crate) fn handle(&'static self, target: Target, name: &'static str) -> nvtxStringHandle_t {
        to_handle(self.handles.get(target, move |target| {
            to_bits(register_name(target, name, self.origin))
        }))
    }
}
