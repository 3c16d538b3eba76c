//! A record that is being written straight into a chunk, after its last commit.

use nvtx_record_format::v3::long_head;
use nvtx_support::cut_text;
use std::fmt;

/// Once something has not fitted, nothing more is written, and the encoder cannot be committed.
pub(crate) struct Encoder<'a> {
    words: &'a mut [u32],
    len: usize,
    has_overflowed: bool,
}

impl<'a> Encoder<'a> {
    #[inline(always)]
    pub(crate) fn new(words: &'a mut [u32]) -> Self {
        Self {
            words,
            len: 0,
            has_overflowed: false,
        }
    }

    /// How many words there are, and their sum.
    #[inline(always)]
    pub(crate) fn finish(self) -> Option<(usize, u32)> {
        if self.has_overflowed {
            return None;
        }
        let words = self.words.get(..self.len)?;
        let mut sum = 0_u32;
        for word in words {
            // Records are short, and a vector loop would stall on the words that were just stored.
            // SAFETY: it is a reference.
            sum = sum.wrapping_add(u32::from_le(unsafe { std::ptr::read_volatile(word) }));
        }
        Some((words.len(), sum))
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many more words fit.
    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        if self.has_overflowed {
            0
        } else {
            self.words.len() - self.len
        }
    }

    pub(crate) fn set_overflowed(&mut self) {
        self.has_overflowed = true;
    }

    #[inline(always)]
    fn extend(&mut self, count: usize) -> Option<&mut [u32]> {
        let start = self.len;
        match self.words.get_mut(start..start + count) {
            Some(buffer) => {
                self.len += count;
                Some(buffer)
            }
            None => {
                self.has_overflowed = true;
                None
            }
        }
    }

    #[inline(always)]
    pub(crate) fn words<const N: usize>(&mut self, words: [u32; N]) -> &mut Self {
        if let Some(buffer) = self.extend(N) {
            buffer.copy_from_slice(&words.map(u32::to_le));
        }
        self
    }

    /// Words as they lie in another chunk.
    pub(crate) fn copied(&mut self, words: &[u32]) -> &mut Self {
        if let Some(buffer) = self.extend(words.len()) {
            buffer.copy_from_slice(words);
        }
        self
    }

    #[inline(always)]
    pub(crate) fn long(&mut self, number: u64) -> &mut Self {
        self.words([number as u32, (number >> 32) as u32])
    }

    /// The bytes, padded with zeros.
    #[inline(always)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        if let Some(buffer @ [_, ..]) = self.extend(bytes.len().div_ceil(4)) {
            buffer[buffer.len() - 1] = 0;
            let to = &mut as_bytes_mut(buffer)[..bytes.len()];
            // Names are short, and two copies of a fixed size need no call.
            match bytes.len() {
                4..=8 => copy_ends::<4>(to, bytes),
                9..=16 => copy_ends::<8>(to, bytes),
                _ => to.copy_from_slice(bytes),
            }
        }
        self
    }

    /// Its length, then its bytes.
    #[inline(always)]
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.words([text.len() as u32]).bytes(text.as_bytes())
    }

    /// The same for what `value` displays as, cut to `limit` bytes.
    pub(crate) fn displayed(&mut self, value: &dyn fmt::Display, limit: usize) -> &mut Self {
        let head = self.len;
        let free = self.words([0]).room();
        let mut text = Bounded {
            buffer: &mut as_bytes_mut(&mut self.words[self.len..])[..limit.min(4 * free)],
            len: 0,
        };
        let is_cut = fmt::write(&mut text, format_args!("{value}")).is_err();
        let len = text.len;
        self.has_overflowed |= is_cut && 4 * free < limit;
        if let Some(words) = self.extend(len.div_ceil(4)) {
            as_bytes_mut(words)[len..].fill(0);
        }
        self.set(head, len as u32);
        self
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, index: usize, word: u32) {
        if let Some(place) = self.words.get_mut(index) {
            *place = word.to_le();
        }
    }

    /// A long record of this kind, whose body `fill` writes.
    #[inline(always)]
    pub(crate) fn record<R>(&mut self, kind: u32, fill: impl FnOnce(&mut Self) -> R) -> R {
        let head = self.len;
        let result = fill(self.words([0]));
        self.set(head, long_head(kind, 4 * self.len.saturating_sub(head + 1)));
        result
    }
}

struct Bounded<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl fmt::Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = cut_text(text, self.buffer.len() - self.len);
        self.buffer[self.len..][..fitting.len()].copy_from_slice(fitting.as_bytes());
        self.len += fitting.len();
        if fitting.len() == text.len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

#[inline(always)]
pub(crate) fn as_bytes(words: &[u32]) -> &[u8] {
    // SAFETY: the same memory, and any `u32` is four valid bytes.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

#[inline(always)]
fn as_bytes_mut(words: &mut [u32]) -> &mut [u8] {
    // SAFETY: the same memory, and any four bytes are a valid `u32`.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// Copies from `N` to twice as many bytes.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    let last = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..last + N].copy_from_slice(&from[last..]);
}
