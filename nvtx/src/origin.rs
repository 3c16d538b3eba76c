//! Where in the source a name is used. Only our recorder is told, once for each site and domain.

use crate::domain::{Domain, Target};
use crate::recorder::register_name;
use crate::registry::{PerDomain, to_bits, to_handle};
use nvtx_sys::__private::Attached;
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

    /// The same without registering anything. It is never null.
    #[inline(always)]
    pub(crate) fn known_handle(
        &self,
        tool: Attached,
        domain: &'static Domain,
    ) -> Option<nvtxStringHandle_t> {
        self.handles
            .known(tool, domain)
            .filter(|&bits| bits != 0)
            .map(to_handle)
    }
}
