//! The shortest way to the tool for a `tracing` span.
#![allow(unsafe_code)]

use super::PlainSite;
use crate::call::{CallKind, Push};
use crate::domain::Target;
use crate::event::Name;
use crate::payload::Attach;
use crate::{Color, Domain, ScopeGuard};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use nvtx_sys::__private::Attached;

/// A push with a registered name, a domain and a colour, kept ready to hand over. It serves the
/// first domain that it is prepared for.
pub struct ReadyPush {
    site: PlainSite,
    /// It is stored before the site becomes ready.
    domain: AtomicPtr<Domain>,
}

impl ReadyPush {
    /// One that is yet to be prepared.
    pub const fn new(color: Color) -> Self {
        Self {
            site: PlainSite::new(|| "", "").with_color(color),
            domain: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// Takes the handle of `name`, which must always be the same.
    pub fn prepare(&self, tool: Attached, domain: &'static Domain, name: Name<'_>) {
        if !self.site.has_tried(tool)
            && let Some(target) = domain.lasting_target(tool)
        {
            self.site.prepare(tool, || {
                self.domain
                    .store(core::ptr::from_ref(target.domain).cast_mut(), Relaxed);
                name.handle(target)
            });
        }
    }

    #[inline(always)]
    fn tool_for(&self, domain: &'static Domain) -> Option<Attached> {
        self.site
            .ready_tool()
            .filter(|_| core::ptr::eq(self.domain.load(Relaxed), domain))
    }

    /// `None` if nothing was pushed, because this is not prepared or the tool lacks something.
    #[inline(always)]
    pub fn push(&self, domain: &'static Domain) -> Option<ScopeGuard> {
        let mut guard = None;
        self.push_then(domain, |opened| guard = Some(opened));
        guard
    }

    /// The same, but `keep` is given the guard just before the push, and must not drop it. Says
    /// whether it pushed.
    #[inline(always)]
    pub fn push_then(&self, domain: &'static Domain, keep: impl FnOnce(ScopeGuard)) -> bool {
        let Some(push) = self.tool_for(domain).and_then(Push::in_domain) else {
            return false;
        };
        keep(ScopeGuard::opened(domain));
        // SAFETY: the site is ready, so its attributes hold a handle of this domain's.
        unsafe { push(domain.last_handle(), self.site.attributes()) };
        true
    }

    /// Like `push`, with a payload.
    #[inline(always)]
    pub fn push_with(&self, domain: &'static Domain, payload: impl Attach) -> Option<ScopeGuard> {
        let tool = self.tool_for(domain)?;
        let (push, handle) = (Push::in_domain(tool)?, domain.last_handle());
        // SAFETY: as in `push_then`, and `attach` keeps the payload alive.
        unsafe {
            let mut attributes = *self.site.attributes();
            payload.attach(
                Target {
                    tool,
                    domain,
                    handle,
                },
                &mut attributes,
                |attributes| push(handle, attributes),
            );
        }
        Some(ScopeGuard::opened(domain))
    }
}
