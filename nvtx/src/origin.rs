//! Where in the source a name is used. Only our recorder is told, once for each site and domain.

use crate::domain::{Domain, Target};
use crate::registry::{PerDomain, to_bits, to_handle};
use crate::text::Source;
use nvtx_sys::__private::{Attached, offer};
use nvtx_sys::nvtxStringHandle_t;

/// The handles of one site's name, and its origin as `offer::ORIGIN_FOLLOWS` describes that.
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
            to_bits(register(target, name, self.origin))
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

pub(crate) fn register(target: Target, name: &str, origin: &str) -> nvtxStringHandle_t {
    let fits = name.len() + offer::ORIGIN_FOLLOWS.len() + origin.len() <= crate::MAX_NAME_LEN;
    if offer::recorder().is_some() && !origin.is_empty() && fits {
        target.register(Source::Format(format_args!(
            "{name}{}{origin}",
            offer::ORIGIN_FOLLOWS
        )))
    } else {
        target.register(Source::Str(name))
    }
}
