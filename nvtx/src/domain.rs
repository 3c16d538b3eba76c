//! Domains: name spaces for events.
#![allow(unsafe_code)]

use crate::registry::{Cached, Interned, to_bits, to_handle};
use crate::text::Source;
use core::ptr::null_mut;
use nvtx_sys::__private::Attached;
use nvtx_sys::{nvtxDomainHandle_t, nvtxStringHandle_t};

/// A group of events with its own rows, its own push/pop stack and its own categories.
///
/// A library should keep its events in a domain, which a profiler can then show or hide as a
/// whole. The tool learns of a domain at its first use, and it is never destroyed.
///
/// ```
/// static IO: nvtx::Domain = nvtx::Domain::new("io");
/// nvtx::mark!(domain: IO, "opened");
///
/// let plugin = nvtx::Domain::named(&format!("plugin {}", 7));
/// nvtx::mark!(domain: plugin, "loaded");
/// ```
#[derive(Debug)]
pub struct Domain {
    pub(crate) name: &'static str,
    handle: Cached,
}

static GLOBAL: Domain = Domain::new("");

impl Domain {
    /// A domain to keep in a `static`.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            handle: Cached::new(),
        }
    }

    /// The domain with a name known only at run time. Each distinct name is kept for ever.
    pub fn named(name: &str) -> &'static Self {
        static NAMED: Interned<Domain> = Interned::new();
        NAMED.get_or_insert(name, Self::new)
    }

    /// The domain of events that name none.
    #[inline(always)]
    pub const fn global() -> &'static Self {
        &GLOBAL
    }

    /// Whether a tool is attached and wants this domain's events. Ask before costly preparation.
    #[inline(always)]
    pub fn is_enabled(&'static self) -> bool {
        #[inline(never)]
        fn ask(domain: &'static Domain, tool: Attached) -> bool {
            // SAFETY: the handle is null or one that the tool gave.
            tool.nvtxDomainIsEnabled()
                .is_none_or(|ask| unsafe { ask(domain.target(tool).handle) } != 0)
        }
        Attached::get().is_some_and(|tool| ask(self, tool))
    }

    #[inline(always)]
    pub(crate) fn is_global(&self) -> bool {
        core::ptr::eq(self, &GLOBAL)
    }

    /// Where this domain's events go: to the global domain if the tool has no others.
    #[inline(always)]
    pub(crate) fn target(&'static self, tool: Attached) -> Target {
        if !self.is_global()
            && let Some(handle) = self.handle.current(tool).or_else(|| self.create(tool))
        {
            return Target {
                tool,
                domain: self,
                handle: to_handle(handle),
            };
        }
        Target {
            tool,
            domain: &GLOBAL,
            handle: null_mut(),
        }
    }

    /// The same for an object that keeps its domain: `None` while the domain is being created.
    pub(crate) fn lasting_target(&'static self, tool: Attached) -> Option<Target> {
        Some(self.target(tool)).filter(|target| {
            core::ptr::eq(target.domain, self) || tool.nvtxDomainCreateA().is_none()
        })
    }

    #[cold]
    #[inline(never)]
    fn create(&self, tool: Attached) -> Option<u64> {
        let create = tool.nvtxDomainCreateA()?;
        self.handle.get(tool, || {
            // SAFETY: the name is a C string that lives through the call.
            to_bits(Source::Str(self.name).with_c_string(|name| unsafe { create(name) }))
        })
    }

    /// The handle that an event which went to this domain used.
    #[inline(always)]
    pub(crate) fn last_handle(&self) -> nvtxDomainHandle_t {
        to_handle(self.handle.last())
    }
}

/// A domain as the tool knows it. Null is an ordinary handle: Nsight gives it to domains it filters
/// out.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) tool: Attached,
    pub(crate) domain: &'static Domain,
    pub(crate) handle: nvtxDomainHandle_t,
}

impl Target {
    /// Null if the tool keeps no strings, or will not keep this one.
    pub(crate) fn register(self, text: Source<'_>) -> nvtxStringHandle_t {
        let Some(register) = self.tool.nvtxDomainRegisterStringA() else {
            return null_mut();
        };
        // SAFETY: the handle is the tool's, and the text is a C string that lives through the call.
        text.with_c_string(|text| unsafe { register(self.handle, text) })
    }

    pub(crate) fn name_category(self, id: u32, name: Source<'_>) {
        // SAFETY: the handle is the tool's, and the name is a C string that lives through the call.
        name.with_c_string(|name| unsafe {
            match (
                self.tool.nvtxNameCategoryA(),
                self.tool.nvtxDomainNameCategoryA(),
            ) {
                (Some(global), _) if self.domain.is_global() => global(id, name),
                (_, Some(in_domain)) => in_domain(self.handle, id, name),
                _ => {}
            }
        });
    }
}
