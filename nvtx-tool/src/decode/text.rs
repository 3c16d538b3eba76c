//! Narrow and wide strings.

use crate::Fault;
use nvtx_sys::wchar_t;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// Longer text is cut, on a character boundary.
const MAX_LEN: usize = 16 << 10;

/// A unit of a C string.
pub(crate) trait Unit: Sized {
    /// The text, or nothing for null.
    unsafe fn text<'a>(from: *const Self) -> Cow<'a, str>;
}

impl Unit for c_char {
    #[inline(always)]
    unsafe fn text<'a>(from: *const Self) -> Cow<'a, str> {
        if from.is_null() {
            Fault::NullPointer.report();
            return Cow::Borrowed("");
        }
        // SAFETY: the module's contract.
        utf8(unsafe { CStr::from_ptr(from) }.to_bytes())
    }
}

impl Unit for wchar_t {
    unsafe fn text<'a>(from: *const Self) -> Cow<'a, str> {
        if from.is_null() {
            Fault::NullPointer.report();
            return Cow::Borrowed("");
        }
        // SAFETY: the module's contract.
        from_units(unsafe { terminated(from.cast(), size_of::<Self>()) }, size_of::<Self>())
    }
}

/// The bytes of a string whose units have `unit` bytes, without its terminator.
pub(crate) unsafe fn terminated<'a>(from: *const u8, unit: usize) -> &'a [u8] {
    // SAFETY: the module's contract: all units up to the terminator are readable.
    unsafe {
        let is_end =
            |&index: &usize| std::slice::from_raw_parts(from.add(index * unit), unit).iter().all(|&byte| byte == 0);
        std::slice::from_raw_parts(from, (0..).find(is_end).unwrap_or(0) * unit)
    }
}

/// For a string that a client may leave out.
pub(crate) unsafe fn optional(from: *const c_char) -> Option<&'static str> {
    // SAFETY: the module's contract.
    (!from.is_null()).then(|| crate::registry::intern(&unsafe { Unit::text(from) }))
}

#[inline(always)]
fn utf8(bytes: &[u8]) -> Cow<'_, str> {
    #[cold]
    fn with_care(bytes: &[u8]) -> Cow<'_, str> {
        match String::from_utf8_lossy(bytes) {
            Cow::Borrowed(text) => Cow::Borrowed(cut(text)),
            Cow::Owned(text) => {
                Fault::InvalidText.report();
                Cow::Owned(cut(&text).into())
            }
        }
    }
    // Two overlapping words cover a short name, which std would check byte by byte.
    let is_ascii = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) if bytes.len() <= 8 => {
            (u32::from_ne_bytes(first) | u32::from_ne_bytes(last)) & 0x8080_8080 == 0
        }
        _ => bytes.len() <= MAX_LEN && bytes.is_ascii(),
    };
    if is_ascii {
        // SAFETY: ASCII is UTF-8.
        Cow::Borrowed(unsafe { str::from_utf8_unchecked(bytes) })
    } else {
        with_care(bytes)
    }
}

fn cut(text: &str) -> &str {
    &text[..(0..=text.len().min(MAX_LEN)).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0)]
}

/// UTF-8, UTF-16 or UTF-32 by the size of a unit, up to any terminator.
pub(crate) fn from_units(bytes: &[u8], unit: usize) -> Cow<'_, str> {
    let units = bytes.chunks_exact(unit).take_while(|unit| unit.iter().any(|&byte| byte != 0));
    let characters: Vec<_> = match unit {
        1 => return utf8(&bytes[..units.count()]),
        2 => char::decode_utf16(units.map(|unit| u16::from_ne_bytes([unit[0], unit[1]]))).map(Result::ok).collect(),
        _ => units.map(|unit| char::from_u32(u32::from_ne_bytes([unit[0], unit[1], unit[2], unit[3]]))).collect(),
    };
    if characters.contains(&None) {
        Fault::InvalidText.report();
    }
    let text: String = characters.iter().map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    Cow::Owned(cut(&text).into())
}
