//! Tells a profiler when threads wait for, hold and release a lock that it cannot see by itself.
//!
//! Each step is a guard made from the one before, so the steps cannot come out of order:
//!
//! ```
//! static QUEUE: nvtx::sync::SyncObject = nvtx::sync::SyncObject::new("queue");
//!
//! let waiting = QUEUE.acquire_start(); // dropping this reports a failed attempt
//! // ... take the real lock ...
//! let held = waiting.success();
//! drop(held); // just before the real lock is released
//! ```
//!
//! With the `parking_lot` feature, `Mutex` does all this for you.
#![allow(unsafe_code)]

#[cfg(feature = "parking_lot")]
mod mutex;
#[cfg(feature = "parking_lot")]
pub use mutex::{Mutex, MutexGuard};

use crate::Domain;
use crate::registry::{Cached, to_bits, to_handle};
use crate::text::Source;
use core::marker::PhantomData;
use nvtx_sys::__private::Attached;
use nvtx_sys::*;

/// A lock as the profiler knows it, from its first use until it is dropped.
#[derive(Debug)]
pub struct SyncObject {
    name: &'static str,
    domain: &'static Domain,
    handle: Cached,
}

/// A thread's wait for a [`SyncObject`]. Dropping it reports that the attempt failed.
#[derive(Debug)]
#[must_use = "dropping this reports that the attempt failed"]
pub struct Acquiring<'a>(Step<'a>);

/// A thread's hold on a [`SyncObject`]. Drop it just before releasing the real lock.
#[derive(Debug)]
#[must_use = "dropping this reports the release"]
pub struct Held<'a>(Step<'a>);

/// The handle, if a tool saw the start. It borrows the object and stays on its thread.
#[derive(Clone, Copy, Debug)]
struct Step<'a>(Option<nvtxSyncUser_t>, PhantomData<&'a SyncObject>);

impl Step<'_> {
    #[inline(always)]
    fn report(self, function: unsafe fn(nvtxSyncUser_t)) {
        if let Some(handle) = self.0 {
            // SAFETY: the tool gave the handle, and the borrow keeps it from being destroyed.
            unsafe { function(handle) }
        }
    }
}

impl SyncObject {
    /// An object in the global domain.
    pub const fn new(name: &'static str) -> Self {
        Self::in_domain(Domain::global(), name)
    }

    /// An object in the given domain.
    pub const fn in_domain(domain: &'static Domain, name: &'static str) -> Self {
        Self {
            name,
            domain,
            handle: Cached::new(),
        }
    }

    /// Reports that this thread begins to wait for the lock.
    #[inline(always)]
    pub fn acquire_start(&self) -> Acquiring<'_> {
        let step = Step(
            Attached::get().and_then(|tool| self.handle(tool)),
            PhantomData,
        );
        step.report(nvtxDomainSyncUserAcquireStart);
        Acquiring(step)
    }

    #[inline(never)]
    fn handle(&self, tool: Attached) -> Option<nvtxSyncUser_t> {
        let (create, target) = (
            tool.nvtxDomainSyncUserCreate()?,
            self.domain.lasting_target(tool)?,
        );
        let create = |ascii| {
            let attributes = nvtxSyncUserAttributes_t {
                version: NVTX_VERSION,
                size: NVTX_SYNCUSER_ATTRIB_STRUCT_SIZE,
                messageType: NVTX_MESSAGE_TYPE_ASCII,
                message: nvtxMessageValue_t { ascii },
            };
            // SAFETY: the handle is the tool's, and the name lives through the call.
            to_bits(unsafe { create(target.handle, &raw const attributes) })
        };
        self.handle
            .get(tool, || Source::Str(self.name).with_c_string(create))
            .map(to_handle)
    }
}

impl Drop for SyncObject {
    #[inline]
    fn drop(&mut self) {
        let handle = Attached::present().and_then(|tool| self.handle.current(tool));
        Step(handle.map(to_handle), PhantomData).report(nvtxDomainSyncUserDestroy);
    }
}

impl<'a> Acquiring<'a> {
    /// Reports that this thread now holds the lock.
    #[inline(always)]
    pub fn success(self) -> Held<'a> {
        let step = core::mem::ManuallyDrop::new(self).0;
        step.report(nvtxDomainSyncUserAcquireSuccess);
        Held(step)
    }
}

impl Drop for Acquiring<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.report(nvtxDomainSyncUserAcquireFailed);
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.report(nvtxDomainSyncUserReleasing);
    }
}
