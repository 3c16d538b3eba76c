//! The shortest way to the tool for a `tracing` span.
#![allow(unsafe_code)]

use super::PlainSite;
use crate::call::{CallKind, InDomain, Push};
use crate::domain::Target;
use crate::event::Name;
use crate::payload::point_at;
use crate::payload::set::{FieldSet, INLINE_FIELDS};
use crate::{Color, Domain, ScopeGuard};
use core::ffi::c_int;
use core::mem::MaybeUninit;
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

    /// The push, if it is prepared for this domain and the tool wants events and can take it.
    #[inline(always)]
    pub fn get(&'static self, domain: &'static Domain) -> Option<Pusher> {
        let tool = self.site.ready_tool()?;
        if !core::ptr::eq(self.domain.load(Relaxed), domain) {
            return None;
        }
        Some(Pusher {
            function: Push::in_domain(tool)?,
            site: &self.site,
            target: Target {
                tool,
                domain,
                handle: domain.last_handle(),
            },
        })
    }
}

/// A push that only has to be made. Its site is ready, so the attributes hold a handle of the
/// target's domain.
pub struct Pusher {
    function: InDomain<c_int>,
    site: &'static PlainSite,
    target: Target,
}

impl Pusher {
    /// The tool that it goes to.
    #[inline(always)]
    pub fn tool(&self) -> Attached {
        self.target.tool
    }

    /// Pushes. `keep` is given the guard just before that, and must not drop it. The tool's
    /// function can then be the caller's last call.
    #[inline(always)]
    pub fn push<R>(self, keep: impl FnOnce(ScopeGuard) -> R) -> R {
        let kept = keep(ScopeGuard::opened(self.target.domain));
        // SAFETY: the handles are the tool's.
        unsafe { (self.function)(self.target.handle, self.site.attributes()) };
        kept
    }

    /// Pushes with these fields. `None` if nothing was pushed, because there are many of them or
    /// one is yet to be registered.
    #[inline(always)]
    pub fn push_with(self, fields: &FieldSet) -> Option<ScopeGuard> {
        let mut room = [const { MaybeUninit::uninit() }; INLINE_FIELDS];
        let count = fields.list_if_registered(self.target, &mut room)?;
        // SAFETY: a ready site's attributes are not written.
        let mut attributes = unsafe { *self.site.attributes() };
        point_at(&mut attributes, room.as_ptr().cast(), count);
        // SAFETY: the handles are the tool's, and the list and its data live through the call.
        unsafe { (self.function)(self.target.handle, &raw const attributes) };
        Some(ScopeGuard::opened(self.target.domain))
    }
}
