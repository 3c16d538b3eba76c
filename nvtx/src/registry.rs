//! Remembers what the tool answered to a registration, without locks and across `fork`.

use nvtx_support::AppendMap;
use nvtx_sys::__private::Attached;

/// One answer of the tool's, asked for once in each epoch.
#[derive(Debug, Default)]
pub struct Cached(nvtx_support::OncePerEpoch);

impl Cached {
    pub const fn new() -> Self {
        Self(nvtx_support::OncePerEpoch::new())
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

/// A hash that takes a few instructions for a short name, where std's takes over a hundred.
#[inline]
fn hash_name(name: &str) -> u64 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9E37_79B9_7F4A_7C15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = name.as_bytes().as_chunks();
    let last = match (rest.first_chunk(), rest.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        _ => rest
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    mix(
        words
            .iter()
            .map(|&word| u64::from_le_bytes(word))
            .fold(name.len() as u64, mix),
        last,
    )
}

/// Most names are short enough to be compared by their two ends, which needs no call.
#[inline(always)]
fn is_same_name(a: &str, b: &str) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(name: &str) -> Option<([u8; N], [u8; N])> {
        Some((
            *name.as_bytes().first_chunk()?,
            *name.as_bytes().last_chunk()?,
        ))
    }
    match a.len() {
        len if len != b.len() => false,
        4..8 => ends::<4>(a) == ends::<4>(b),
        8..=16 => ends::<8>(a) == ends::<8>(b),
        _ => a == b,
    }
}

/// Values named at run time: one for each name, kept for the rest of the process.
pub(crate) struct Interned<T: 'static>(AppendMap<(&'static str, T)>);

impl<T> Interned<T> {
    pub(crate) const fn new() -> Self {
        Self(AppendMap::new())
    }

    #[inline]
    pub(crate) fn get(&self, name: &str) -> Option<&T> {
        self.0
            .get(hash_name(name), |entry| is_same_name(entry.0, name))
            .map(|entry| &entry.1)
    }

    pub(crate) fn get_or_insert(&self, name: &str, make: fn(&'static str) -> T) -> &T {
        let entry = || {
            let name: &'static str = String::leak(name.into());
            (name, make(name))
        };
        &self
            .0
            .get_or_insert(hash_name(name), |entry| entry.0 == name, entry)
            .1
    }
}
