//! Remembers what the tool answered to a registration, without locks and across `fork`.

mod once;
mod per_domain;

use nvtx_sys::{AppendMap, Attached, hash_of};
pub use per_domain::PerDomain;

/// One answer of the tool's, asked for once in each epoch.
#[derive(Debug, Default)]
pub struct Cached(once::OncePerEpoch);

impl Cached {
    pub const fn new() -> Self {
        Self(once::OncePerEpoch::new())
    }

    /// `None` when called from inside `register`, or if another thread's registration hangs.
    #[inline(always)]
    pub(crate) fn get(&self, tool: Attached, register: impl FnOnce() -> u64) -> Option<u64> {
        self.0.get(tool.epoch(), register)
    }

    /// The answer, if there is one in this epoch.
    #[inline(always)]
    pub(crate) fn current(&self, tool: Attached) -> Option<u64> {
        self.0.current(tool.epoch())
    }

    /// The latest answer of any epoch, or 0.
    #[inline(always)]
    pub(crate) fn last(&self) -> u64 {
        self.0.last()
    }
}

/// A handle as a number to cache.
#[inline(always)]
pub(crate) fn to_bits(handle: *mut core::ffi::c_void) -> u64 {
    handle.expose_provenance() as u64
}

/// The reverse of [`to_bits`].
#[inline(always)]
pub(crate) fn to_handle(bits: u64) -> *mut core::ffi::c_void {
    core::ptr::with_exposed_provenance_mut(bits as usize)
}

/// Values named at run time: one for each name, kept for the rest of the process.
pub(crate) struct Interned<T: 'static>(AppendMap<(&'static str, T)>);

impl<T> Interned<T> {
    pub(crate) const fn new() -> Self {
        Self(AppendMap::new())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&T> {
        self.0.get(hash_of(name), |entry| entry.0 == name).map(|entry| &entry.1)
    }

    pub(crate) fn get_or_insert(&self, name: &str, make: fn(&'static str) -> T) -> &T {
        let entry = || {
            let name: &'static str = String::leak(name.into());
            (name, make(name))
        };
        &self.0.get_or_insert(hash_of(name), |entry| entry.0 == name, entry).1
    }
}
