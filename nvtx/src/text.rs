//! Turns any text into a C string that every tool can take, on the stack.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::fmt::{self, Arguments, Write};
use core::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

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

/// Valid UTF-8 with no NUL, of at most `LIMIT` bytes, with room for a terminator.
#[repr(C)]
pub(crate) struct Text<const LIMIT: usize> {
    len: usize,
    bytes: [MaybeUninit<u8>; LIMIT],
    terminator: MaybeUninit<u8>,
    /// Roughly how many bytes have been cut. Once any have, nothing more is appended.
    cut: usize,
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
        Self { len: 0, bytes: [const { MaybeUninit::uninit() }; LIMIT], terminator: MaybeUninit::uninit(), cut: 0 }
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

    pub(crate) fn as_str(&self) -> &str {
        // SAFETY: `push` wrote the first `len` bytes, in whole characters.
        unsafe { core::str::from_utf8_unchecked(core::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.len)) }
    }

    /// The bytes and a closing NUL.
    #[inline(always)]
    pub(crate) fn terminated(&mut self) -> &[u8] {
        let len = self.len;
        // SAFETY: `len <= LIMIT`, and `terminator` follows `bytes` directly. The pointer comes from
        // the whole struct, so it may reach both.
        unsafe {
            let bytes = core::ptr::from_mut(self).cast::<u8>().add(core::mem::offset_of!(Self, bytes));
            bytes.add(len).write(0);
            core::slice::from_raw_parts(bytes, len + 1)
        }
    }

    /// Appends as many whole characters as fit. `text` has no NUL.
    #[inline]
    fn push(&mut self, text: &str) -> fmt::Result {
        let room = if self.cut > 0 { 0 } else { LIMIT - self.len };
        let mut len = text.len();
        if len > room {
            self.cut = self.cut.saturating_add(len);
            len = (0..=room).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
        }
        // SAFETY: `len` is within both the text and the room left.
        unsafe { core::ptr::copy_nonoverlapping(text.as_ptr(), self.bytes.as_mut_ptr().add(self.len).cast(), len) };
        self.len += len;
        if self.cut > MAX_CUT { Err(fmt::Error) } else { Ok(()) }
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
            && let Some(room) = self.bytes.get_mut(self.len..self.len + bytes.len())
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

/// Runs the user's code so that a panic in it goes no further.
#[inline(always)]
pub fn contain<R>(code: impl FnOnce() -> R) -> Option<R> {
    #[cold]
    fn discard(panic: Box<dyn core::any::Any + Send>) {
        // The value that was thrown may panic again when dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(core::mem::forget);
    }
    catch_unwind(AssertUnwindSafe(code)).map_err(discard).ok()
}
