//! Turns any text into a C string that every tool can take. Short text stays on the stack.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::fmt::{self, Arguments, Write};
use core::mem::MaybeUninit;
pub use nvtx_sys::contain;
use nvtx_sys::scratch::Scratch;

/// The most bytes of a name that reach a tool. A longer one is cut on a character boundary.
///
/// The cap is there because Nsight Systems drops a push with a very long name, and its pop then
/// closes the parent.
pub const MAX_NAME_LEN: usize = 4000;

/// The most bytes of a payload's string field that reach a tool.
pub const MAX_FIELD_LEN: usize = 1000;

/// A `Display` is told to stop only after this much has been cut, since some unwrap what `write!` returns.
const MAX_CUT: usize = 1 << 20;

/// Stands in for a NUL, and for bytes that are not UTF-8.
const REPLACEMENT: &str = "\u{FFFD}";

/// Text in any of the forms that the API takes.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Source<'a> {
    Str(&'a str),
    C(&'a CStr),
    Format(Arguments<'a>),
}

/// Text up to this many bytes stays on the stack.
const INLINE: usize = 255;

/// Valid UTF-8 with no NUL, of at most `LIMIT` bytes, with room for a terminator.
pub(crate) struct Text<const LIMIT: usize> {
    len: usize,
    /// Roughly how many bytes have been cut. Once any have, nothing more is appended.
    cut: usize,
    /// Holds all of the text once it has outgrown `inline`, which leaves `len` above `INLINE`.
    long: Option<Scratch>,
    inline: [MaybeUninit<u8>; INLINE + 1],
}

impl Source<'_> {
    /// The buffer lives in this function's frame, so that callers need not reserve it.
    #[inline(never)]
    pub(crate) fn with_c_string<R>(self, then: impl FnOnce(*const c_char) -> R) -> R {
        let mut text = Text::<MAX_NAME_LEN>::new();
        text.append(self);
        then(text.terminated().as_ptr().cast())
    }

    /// Passes on the text as a tool would get it.
    #[inline(never)]
    pub fn with_str<R>(self, then: impl FnOnce(&str) -> R) -> R {
        let mut text = Text::<MAX_NAME_LEN>::new();
        text.append(self);
        then(text.as_str())
    }

    pub(crate) fn to_c_string(self) -> std::ffi::CString {
        self.with_str(|text| std::ffi::CString::new(text).unwrap_or_default())
    }
}

impl<const LIMIT: usize> Text<LIMIT> {
    #[inline(always)]
    pub(crate) const fn new() -> Self {
        const { assert!(LIMIT > INLINE) };
        Self { len: 0, cut: 0, long: None, inline: [const { MaybeUninit::uninit() }; INLINE + 1] }
    }

    /// A `Display` that fails or panics leaves what it wrote before that.
    #[inline]
    pub(crate) fn append(&mut self, source: Source<'_>) {
        match source {
            Source::Str(text) => drop(self.write_str(text)),
            Source::C(text) => {
                for chunk in text.to_bytes().utf8_chunks() {
                    let _ = self.push(chunk.valid());
                    if !chunk.invalid().is_empty() {
                        let _ = self.push(REPLACEMENT);
                    }
                }
            }
            Source::Format(arguments) => drop(contain(|| fmt::write(self, arguments))),
        }
    }

    #[inline(always)]
    fn start(&mut self) -> *mut u8 {
        self.long.as_ref().map_or(self.inline.as_mut_ptr().cast(), Scratch::start)
    }

    pub(crate) fn as_str(&mut self) -> &str {
        // SAFETY: `push` wrote the first `len` bytes, in whole characters.
        unsafe { core::str::from_utf8_unchecked(core::slice::from_raw_parts(self.start(), self.len)) }
    }

    /// The bytes and a closing NUL.
    #[inline(always)]
    pub(crate) fn terminated(&mut self) -> &[u8] {
        let start = self.start();
        // SAFETY: `push` wrote the first `len` bytes, and always leaves room for one more.
        unsafe {
            start.add(self.len).write(0);
            core::slice::from_raw_parts(start, self.len + 1)
        }
    }

    /// Appends as many whole characters as fit. `text` has no NUL.
    #[inline]
    fn push(&mut self, text: &str) -> fmt::Result {
        let mut len = text.len();
        if self.cut > 0 || self.len + len > INLINE {
            len = self.make_room(text);
        }
        // SAFETY: `len` is within both the text and the room left.
        unsafe { core::ptr::copy_nonoverlapping(text.as_ptr(), self.start().add(self.len), len) };
        self.len += len;
        if self.cut > MAX_CUT { Err(fmt::Error) } else { Ok(()) }
    }

    /// Moves the text off the stack, if there is memory for that, and says how much more fits.
    #[cold]
    fn make_room(&mut self, text: &str) -> usize {
        if self.cut == 0 && self.long.is_none() {
            self.long = Scratch::new(LIMIT + 1).inspect(|long| {
                // SAFETY: both places hold `len` bytes.
                unsafe { long.start().copy_from_nonoverlapping(self.inline.as_ptr().cast(), self.len) }
            });
        }
        let capacity = if self.long.is_some() { LIMIT } else { INLINE };
        let fitting = nvtx_sys::cut_text(text, if self.cut > 0 { 0 } else { capacity - self.len }).len();
        if fitting < text.len() {
            self.cut = self.cut.saturating_add(text.len());
        }
        fitting
    }

    #[cold]
    fn push_replacing_nuls(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            '\0' => self.push(REPLACEMENT),
            _ => self.push(c.encode_utf8(&mut [0; 4])),
        })
    }
}

impl<const LIMIT: usize> Write for Text<LIMIT> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let bytes = text.as_bytes();
        // Short pieces are the rule, and one pass over them beats a search and a `memcpy`.
        if bytes.len() <= 8
            && self.cut == 0
            && let Some(room) = self.inline[..INLINE].get_mut(self.len..self.len + bytes.len())
        {
            for (place, &byte) in room.iter_mut().zip(bytes) {
                if byte == 0 {
                    return self.push_replacing_nuls(text);
                }
                place.write(byte);
            }
            self.len += bytes.len();
            return Ok(());
        }
        if bytes[..bytes.len().min(LIMIT)].contains(&0) { self.push_replacing_nuls(text) } else { self.push(text) }
    }
}
