//! A map that only grows and takes no lock, so it is whole in a forked child.

use once_cell::race::OnceBox;

/// A trie on the bits of a hash that the caller supplies. Entries never move.
#[doc(hidden)]
pub struct AppendMap<T> {
    roots: [OnceBox<Node<T>>; 64],
}

struct Node<T> {
    hash: u64,
    value: T,
    children: [OnceBox<Node<T>>; 4],
}

impl<T> AppendMap<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { roots: [const { OnceBox::new() }; 64] }
    }

    /// The entry with this hash that `matches`, or else the empty place where it belongs.
    #[inline(always)]
    fn locate(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Result<&T, &OnceBox<Node<T>>> {
        let mut bits = hash.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(6);
        let mut place = &self.roots[bits as usize % 64];
        while let Some(node) = place.get() {
            if node.hash == hash && matches(&node.value) {
                return Ok(&node.value);
            }
            bits = bits.rotate_left(2);
            place = &node.children[bits as usize % 4];
        }
        Err(place)
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        self.locate(hash, matches).ok()
    }

    /// Racing threads may each run `make`; all get the one value that went in, which must match.
    pub fn get_or_insert(&self, hash: u64, matches: impl Fn(&T) -> bool, make: impl Fn() -> T) -> &T {
        let mut spare = None;
        loop {
            match self.locate(hash, &matches) {
                Ok(value) => return value,
                Err(place) => {
                    let node =
                        spare.unwrap_or_else(|| Box::new(Node { hash, value: make(), children: Default::default() }));
                    spare = place.set(node).err();
                }
            }
        }
    }
}

/// A hash for keys that are not numbers already.
pub fn hash_of(key: impl core::hash::Hash) -> u64 {
    use core::hash::{BuildHasher, BuildHasherDefault};
    BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one(key)
}
