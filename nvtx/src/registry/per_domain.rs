//! A registration for each domain, since a handle is good in one domain only.
#![allow(unsafe_code)]

use super::Cached;
use crate::domain::{Domain, Target};
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::*};
use std::alloc::{GlobalAlloc, Layout, System};

/// A list that only grows. Its first entry is inline, and that is nearly always the only one.
///
/// It is only ever used in statics and leaked values, so it frees nothing.
#[derive(Debug, Default)]
pub struct PerDomain {
    domain: AtomicPtr<Domain>,
    value: Cached,
    next: AtomicPtr<PerDomain>,
}

impl PerDomain {
    pub const fn new() -> Self {
        Self { domain: AtomicPtr::new(null_mut()), value: Cached::new(), next: AtomicPtr::new(null_mut()) }
    }

    /// What `register` answered for this domain, or 0 if that cannot be had just now.
    #[inline(always)]
    pub(crate) fn get(&self, target: Target, register: impl FnOnce(Target) -> u64) -> u64 {
        if core::ptr::eq(self.domain.load(Relaxed), target.domain)
            && let Some(value) = self.value.current(target.tool)
        {
            return value;
        }
        self.get_slowly(target.tool, target.domain, target.handle, register)
    }

    /// The target comes in pieces so that it stays in the caller's registers.
    #[cold]
    #[inline(never)]
    fn get_slowly(
        &self,
        tool: nvtx_sys::Attached,
        domain: &'static Domain,
        handle: nvtx_sys::nvtxDomainHandle_t,
        register: impl FnOnce(Target) -> u64,
    ) -> u64 {
        self.entry(domain).and_then(|entry| entry.get(tool, || register(Target { tool, domain, handle }))).unwrap_or(0)
    }

    fn entry(&self, domain: &'static Domain) -> Option<&Cached> {
        let domain = from_ref(domain).cast_mut();
        let mut node = self;
        loop {
            let mut owner = node.domain.load(Relaxed);
            if owner.is_null() {
                owner = node.domain.compare_exchange(owner, domain, Relaxed, Relaxed).err().unwrap_or(domain);
            }
            if owner == domain {
                return Some(&node.value);
            }
            node = node.next()?;
        }
    }

    /// Grows through the system's allocator, because the global one may be what is calling us.
    fn next(&self) -> Option<&Self> {
        let layout = Layout::new::<Self>();
        // SAFETY: zeroed memory is an empty node. A node is freed only if it was never published.
        unsafe {
            if self.next.load(Relaxed).is_null() {
                let node = System.alloc_zeroed(layout);
                if !node.is_null() && self.next.compare_exchange(null_mut(), node.cast(), Release, Relaxed).is_err() {
                    System.dealloc(node, layout);
                }
            }
            self.next.load(Acquire).as_ref()
        }
    }
}
