//! Guards that close the range they opened.
#![allow(unsafe_code)]

use crate::Domain;
use core::ffi::c_int;
use core::marker::PhantomData;
use nvtx_sys::__private::Attached;
use nvtx_sys::{NVTX_NO_PUSH_POP_TRACKING, nvtxRangeId_t};

/// Ends a start/end range when dropped, on whichever thread that is. The default ends nothing.
#[must_use = "the range ends when this guard is dropped: bind it with `let _guard = ...`, or use \
              `nvtx::scope!`"]
#[derive(Debug, Default)]
pub struct RangeGuard {
    /// Where the range opened, if it did. The id cannot tell: tools also answer 0.
    domain: Option<&'static Domain>,
    id: nvtxRangeId_t,
}

/// Pops a push/pop range when dropped. The default pops nothing.
///
/// A pop closes the thread's innermost range in the domain, so drop these in the reverse order of
/// their making. [`scope!`](crate::scope!) and [`scope`](crate::plain::scope) see to that.
#[must_use = "the range ends when this guard is dropped: bind it with `let _guard = ...`, or use \
              `nvtx::scope!`"]
#[derive(Debug, Default)]
pub struct ScopeGuard {
    domain: Option<&'static Domain>,
    on_one_thread: PhantomData<*const ()>,
}

impl RangeGuard {
    #[inline(always)]
    pub(crate) fn opened(domain: &'static Domain, id: nvtxRangeId_t) -> Self {
        Self {
            domain: Some(domain),
            id,
        }
    }
}

impl ScopeGuard {
    #[inline(always)]
    pub(crate) fn opened(domain: &'static Domain) -> Self {
        Self {
            domain: Some(domain),
            on_one_thread: PhantomData,
        }
    }
}

impl Drop for RangeGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(domain) = self.domain
            && !cfg!(nvtx_disable)
        {
            // SAFETY: a tool opened this range.
            end(unsafe { Attached::assume() }, domain, self.id);
        }
    }
}

impl Drop for ScopeGuard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(domain) = self.domain
            && !cfg!(nvtx_disable)
        {
            // SAFETY: a tool opened this range.
            pop(unsafe { Attached::assume() }, domain);
        }
    }
}

/// Ids are numbers to a tool, so any is safe to send. `domain` must be one that an event went to.
#[inline(always)]
pub(crate) fn end(tool: Attached, domain: &'static Domain, id: nvtxRangeId_t) {
    /// It takes no `tool`, so that each site has one argument less to set up.
    #[inline(never)]
    fn in_domain(domain: &'static Domain, id: nvtxRangeId_t) {
        // SAFETY: the caller had the tool, and the handle is null or one that it gave.
        unsafe {
            Attached::assume()
                .nvtxDomainRangeEnd()
                .map_or((), |end| end(domain.last_handle(), id))
        }
    }
    if domain.is_global()
        && let Some(end) = tool.nvtxRangeEnd()
    {
        // SAFETY: the function takes only a number.
        return unsafe { end(id) };
    }
    in_domain(domain, id);
}

#[inline(always)]
pub(crate) fn pop(tool: Attached, domain: &'static Domain) -> c_int {
    #[inline(never)]
    fn in_domain(domain: &'static Domain) -> c_int {
        // SAFETY: the caller had the tool, and the handle is null or one that it gave.
        unsafe {
            Attached::assume()
                .nvtxDomainRangePop()
                .map_or(NVTX_NO_PUSH_POP_TRACKING, |pop| pop(domain.last_handle()))
        }
    }
    if domain.is_global()
        && let Some(pop) = tool.nvtxRangePop()
    {
        // SAFETY: the function takes nothing.
        return unsafe { pop() };
    }
    in_domain(domain)
}
