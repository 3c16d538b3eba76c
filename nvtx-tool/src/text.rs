//! Narrow and wide strings. A pointer that is not null must lead to a terminated string, as NVTX
//! requires.
#![allow(unsafe_code)]

use crate::Fault;
use nvtx_support::scratch::with_values;
use nvtx_support::{cut_text, has_nul};
use nvtx_sys::wchar_t;
use std::ffi::{CStr, c_char};

/// Longer text is cut, on a character boundary.
const MAX_LEN: usize = 16 << 10;

/// Text that ought to be UTF-8, UTF-16 or UTF-32, by the size of a unit. It has no terminator.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    bytes: &'a [u8],
    unit: usize,
}

/// A unit of a C string.
pub(crate) trait Unit: Sized {
    /// The text, or nothing for null.
    unsafe fn text<'a>(from: *const Self) -> Text<'a>;
}

impl Unit for c_char {
    #[inline(always)]
    unsafe fn text<'a>(from: *const Self) -> Text<'a> {
        if from.is_null() {
            Fault::NullPointer.report();
            return Text::narrow(b"");
        }
        // SAFETY: the module's contract.
        Text::narrow(unsafe { CStr::from_ptr(from) }.to_bytes())
    }
}

impl Unit for wchar_t {
    unsafe fn text<'a>(from: *const Self) -> Text<'a> {
        if from.is_null() {
            Fault::NullPointer.report();
            return Text::narrow(b"");
        }
        Text {
            // SAFETY: the module's contract.
            bytes: unsafe { terminated(from.cast(), size_of::<Self>()) },
            unit: size_of::<Self>(),
        }
    }
}

/// The bytes of a string whose units have `unit` bytes, without its terminator.
pub(crate) unsafe fn terminated<'a>(from: *const u8, unit: usize) -> &'a [u8] {
    // SAFETY: the module's contract: all units up to the terminator are readable.
    unsafe {
        let is_end =
            |&index: &usize| is_zero(std::slice::from_raw_parts(from.add(index * unit), unit));
        std::slice::from_raw_parts(from, (0..).find(is_end).unwrap_or(0) * unit)
    }
}

/// The length if there is none.
#[inline(always)]
fn first_nul(bytes: &[u8]) -> usize {
    let mut len = 0;
    for &word in bytes.as_chunks().0 {
        if has_nul(u64::from_ne_bytes(word)) {
            break;
        }
        len += 8;
    }
    len + bytes[len..].iter().take_while(|&&byte| byte != 0).count()
}

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// A lasting copy of a string that a client may leave out.
pub(crate) unsafe fn optional(from: *const c_char) -> Option<&'static str> {
    // SAFETY: the module's contract.
    (!from.is_null())
        .then(|| unsafe { Unit::text(from) }.with_str(crate::registry::intern))
        .flatten()
}

impl<'a> Text<'a> {
    /// Bytes that ought to be UTF-8.
    #[inline(always)]
    pub fn narrow(bytes: &'a [u8]) -> Self {
        Self { bytes, unit: 1 }
    }

    /// The units up to any terminator.
    #[inline(always)]
    pub(crate) fn until_terminator(bytes: &'a [u8], unit: usize) -> Self {
        let units = match unit {
            1 => first_nul(bytes),
            _ => bytes
                .chunks_exact(unit)
                .take_while(|unit| !is_zero(unit))
                .count(),
        };
        Self {
            bytes: &bytes[..units * unit],
            unit,
        }
    }

    /// Passes on narrow text as it is, and wide text as UTF-8.
    #[inline(always)]
    pub(crate) fn with_narrow<R>(self, then: impl FnOnce(&[u8]) -> R) -> R {
        if self.unit == 1 {
            then(self.bytes)
        } else {
            self.with_str(|text| then(text.as_bytes()))
        }
    }

    /// Passes on valid text. Whatever is invalid becomes U+FFFD, and is a fault.
    #[inline(always)]
    pub fn with_str<R>(self, then: impl FnOnce(&str) -> R) -> R {
        if self.unit != 1 || !self.bytes.is_ascii() && str::from_utf8(self.bytes).is_err() {
            return self.with_converted(then);
        }
        // SAFETY: it has just been checked.
        then(cut_text(
            unsafe { str::from_utf8_unchecked(self.bytes) },
            MAX_LEN,
        ))
    }

    #[cold]
    #[inline(never)]
    fn with_converted<R>(self, then: impl FnOnce(&str) -> R) -> R {
        // No unit gives more than three bytes for each of its own.
        let most = self.bytes.len().saturating_mul(3).min(MAX_LEN);
        with_values::<u8, 128, R>(most, u8::default, |buffer| {
            let len = self.convert(buffer);
            then(str::from_utf8(&buffer[..len]).unwrap_or(""))
        })
    }

    /// Writes as many whole characters as fit, and gives their length.
    fn convert(self, buffer: &mut [u8]) -> usize {
        let (mut len, mut is_full, mut is_valid) = (0, false, true);
        let mut add = |character: Option<char>| {
            is_valid &= character.is_some();
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            is_full |= len + character.len_utf8() > buffer.len();
            if !is_full {
                len += character.encode_utf8(&mut buffer[len..]).len();
            }
        };
        match self.unit {
            1 => self.bytes.utf8_chunks().for_each(|chunk| {
                let invalid = (!chunk.invalid().is_empty()).then_some(None);
                chunk
                    .valid()
                    .chars()
                    .map(Some)
                    .chain(invalid)
                    .for_each(&mut add);
            }),
            2 => {
                let units = self
                    .bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&unit| u16::from_ne_bytes(unit));
                char::decode_utf16(units).map(Result::ok).for_each(add);
            }
            _ => self
                .bytes
                .as_chunks()
                .0
                .iter()
                .for_each(|&unit| add(char::from_u32(u32::from_ne_bytes(unit)))),
        }
        if !is_valid {
            Fault::InvalidText.report();
        }
        len
    }
}
