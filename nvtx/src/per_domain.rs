//! A registration for each domain, since a handle is good in one domain only.

use crate::domain::{Domain, Target};
use crate::registry::Cached;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use nvtx_support::AppendMap;
use nvtx_sys::__private::Attached;

/// The first domain's entry is inline, and that is nearly always the only one.
///
/// It is only ever used in statics and leaked values, so it frees nothing.
#[derive(Debug, Default)]
pub struct PerDomain {
    domain: AtomicPtr<Domain>,
    value: Cached,
    /// By the domain's address.
    others: AppendMap<Cached, 1>,
}

impl PerDomain {
    pub const fn new() -> Self {
        Self {
            domain: AtomicPtr::new(null_mut()),
            value: Cached::new(),
            others: AppendMap::new(),
        }
    }

    /// What `register` answered for this domain, or 0 if that cannot be had just now.
    #[inline(always)]
    pub(crate) fn get(&self, target: Target, register: impl FnOnce(Target) -> u64) -> u64 {
        match self.known(target.tool, target.domain) {
            Some(value) => value,
            None => self.get_slow(target.tool, target.domain, target.handle, register),
        }
    }

    /// The answer of this epoch, if there is one and this is the first domain.
    #[inline(always)]
    fn known(&self, tool: Attached, domain: &'static Domain) -> Option<u64> {
        core::ptr::eq(self.domain.load(Relaxed), domain).then(|| self.value.current(tool))?
    }

    /// The target comes in pieces so that it stays in the caller's registers.
    #[cold]
    #[inline(never)]
    fn get_slow(
        &self,
        tool: Attached,
        domain: &'static Domain,
        handle: nvtx_sys::nvtxDomainHandle_t,
        register: impl FnOnce(Target) -> u64,
    ) -> u64 {
        self.entry(domain)
            .and_then(|entry| {
                entry.get(tool, || {
                    register(Target {
                        tool,
                        domain,
                        handle,
                    })
                })
            })
            .unwrap_or(0)
    }

    fn entry(&self, domain: &'static Domain) -> Option<&Cached> {
        let domain = from_ref(domain).cast_mut();
        let mut first = self.domain.load(Relaxed);
        if first.is_null() {
            first = self
                .domain
                .compare_exchange(first, domain, Relaxed, Relaxed)
                .err()
                .unwrap_or(domain);
        }
        if first == domain {
            return Some(&self.value);
        }
        self.others
            .try_get_or_insert(domain.addr() as u64, |_| true, || Some(Cached::new()))
    }
}
