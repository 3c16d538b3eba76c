//! A map that only grows and takes no lock, so it is whole in a forked child.

use crate::arena;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::*};

/// A trie on the bits of a hash that the caller supplies. Entries never move and are never dropped.
#[derive(Debug)]
pub struct AppendMap<T: 'static, const ROOTS: usize = 64> {
    roots: [Link<T>; ROOTS],
}

struct Node<T: 'static> {
    hash: u64,
    value: T,
    children: [Link<T>; 4],
}

/// Null, or a node that lasts. It is set once.
#[derive(Debug)]
struct Link<T: 'static>(AtomicPtr<Node<T>>, PhantomData<&'static T>);

impl<T> Link<T> {
    const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[allow(unsafe_code)]
    #[inline(always)]
    fn get(&self) -> Option<&'static Node<T>> {
        // SAFETY: a node is never freed, and is not written after it has been linked.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

impl<T, const ROOTS: usize> Default for AppendMap<T, ROOTS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const ROOTS: usize> AppendMap<T, ROOTS> {
    /// An empty map.
    pub const fn new() -> Self {
        Self {
            roots: [const { Link::new() }; ROOTS],
        }
    }

    /// The entry with this hash that `matches`, or else the empty place where it belongs.
    #[inline(always)]
    fn locate(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Result<&'static T, &Link<T>> {
        let mut bits = hash
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            .rotate_left(ROOTS.ilog2());
        let mut place = &self.roots[bits as usize % ROOTS];
        while let Some(node) = place.get() {
            if node.hash == hash && matches(&node.value) {
                return Ok(&node.value);
            }
            bits = bits.rotate_left(2);
            place = &node.children[bits as usize % 4];
        }
        Err(place)
    }

    /// The value with this hash that `matches`, if there is one.
    #[inline(always)]
    pub fn get(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&'static T> {
        self.locate(hash, matches).ok()
    }

    /// Racing threads may each run `make`; all get the one value that went in, which must match.
    /// `None` if `make` gives that, or there is no memory. It never calls the program's allocator.
    pub fn try_get_or_insert(
        &self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&'static T> {
        self.get(hash, &matches)
            .or_else(|| Some(self.insert(arena::keep(Node::new(hash, make()?))?, matches)))
    }

    /// The same for a caller that has no way to fail: the global allocator is the last resort.
    pub fn get_or_insert(
        &self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
        make: impl Fn() -> T,
    ) -> &'static T {
        self.try_get_or_insert(hash, &matches, || Some(make()))
            .unwrap_or_else(|| self.insert(Box::leak(Box::new(Node::new(hash, make()))), matches))
    }

    fn insert(&self, node: &'static Node<T>, matches: impl Fn(&T) -> bool) -> &'static T {
        let address = core::ptr::from_ref(node).cast_mut();
        loop {
            match self.locate(node.hash, &matches) {
                Ok(value) => return value,
                Err(place) => {
                    _ = place
                        .0
                        .compare_exchange(null_mut(), address, Release, Relaxed)
                }
            }
        }
    }
}

impl<T> Node<T> {
    fn new(hash: u64, value: T) -> Self {
        Self {
            hash,
            value,
            children: [const { Link::new() }; 4],
        }
    }
}

/// A hash for keys that are not numbers already. std's would add 2 KB to every program.
pub fn hash_of(key: impl core::hash::Hash) -> u64 {
    let mut hasher = Folding(0);
    key.hash(&mut hasher);
    hasher.0
}

/// Adds a word to a hash.
#[inline(always)]
pub fn fold_hash(hash: u64, word: u64) -> u64 {
    const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;
    let product = u128::from(hash ^ MIXER) * u128::from(word ^ MIXER.rotate_left(32));
    product as u64 ^ (product >> 64) as u64
}

struct Folding(u64);

impl core::hash::Hasher for Folding {
    #[inline(never)]
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let product = u128::from(self.0 ^ 0x100 ^ u64::from(byte)) * 0x9E37_79B9_7F4A_7C15;
            self.0 = product as u64 ^ (product >> 64) as u64;
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
