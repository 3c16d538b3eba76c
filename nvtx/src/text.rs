//! Turns any text into a C string that every tool can take. Short text stays on the stack.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::fmt::{self, Arguments, Write};
use core::mem::MaybeUninit;
use nvtx_support::scratch::Scratch;
use nvtx_support::{contain, cut_text, has_nul};

/// The most bytes of a name that reach a tool. A longer one is cut on a character boundary.
///
/// The cap is there because Nsight Systems drops a push with a very long name, and its pop then
/// closes the parent.
pub const MAX_NAME_LEN: usize = 4000;

/// The most bytes of a payload's string field that reach a tool.
pub const MAX_FIELD_LEN: usize = 1000;

/// A `Display` is told to stop only after this much has been cut, since some unwrap what `write!`
/// returns.
const MAX_CUT: usize = 1 << 20;

/// Stands in for a NUL, and for bytes that are not UTF-8.
const REPLACEMENT: &str = "\u{FFFD}";

/// Text in any of the forms that the API takes.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// It may hold a NUL.
    Str(&'a str),
    /// It need not be UTF-8.
    C(&'a CStr),
    /// What `format_args!` gives.
    Format(Arguments<'a>),
    /// Text that has been made fit for a tool before.
    Clean(Terminated<'a>),
}

/// Bytes of which at least the last is 0. Unlike a `CStr`, making one needs no search for the end.
#[derive(Clone, Copy, Debug)]
pub struct Terminated<'a>(&'a [u8]);

impl<'a> Terminated<'a> {
    /// Bytes that do not end in 0 count as no text.
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(if bytes.last() == Some(&0) {
            bytes
        } else {
            &[0]
        })
    }

    #[inline(always)]
    fn as_c_str(self) -> &'a CStr {
        // SAFETY: the bytes have a terminator.
        unsafe { CStr::from_ptr(self.0.as_ptr().cast()) }
    }

    pub(crate) fn as_str(self) -> &'a str {
        self.as_c_str().to_str().unwrap_or_default()
    }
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
    /// `with_c_string` for an event's name. The buffer is in the caller's frame, which must be out
    /// of line.
    #[inline(always)]
    pub(crate) fn with_c_string_inline<R>(self, then: impl FnOnce(&CStr) -> R) -> R {
        match self {
            Self::Clean(text) => then(text.as_c_str()),
            Self::Str(text) => with_copy(text, then),
            Self::Format(arguments) => with_formatted(arguments, then),
            Self::C(_) => self.with_c_str(then),
        }
    }

    /// Passes on the text as a C string that any tool can take. The buffer lives in this function's
    /// frame, so that callers need not reserve it.
    #[inline(never)]
    fn with_c_str<R>(self, then: impl FnOnce(&CStr) -> R) -> R {
        let mut text = Text::<MAX_NAME_LEN>::new();
        text.append(self);
        then(text.as_c_str())
    }

    /// The same, as a pointer.
    #[inline(always)]
    pub(crate) fn with_c_string<R>(self, then: impl FnOnce(*const c_char) -> R) -> R {
        self.with_c_str(|text| then(text.as_ptr()))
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

/// The commonest text is short and has no NUL, and needs only a copy.
#[cfg_attr(not(debug_assertions), inline(always))]
fn with_copy<R>(text: &str, then: impl FnOnce(&CStr) -> R) -> R {
    let mut buffer = [MaybeUninit::uninit(); INLINE + 1];
    if text.len() > INLINE || !copy_unless_nul(text.as_bytes(), &mut buffer[..text.len()]) {
        return Source::Str(text).with_c_str(then);
    }
    buffer[text.len()].write(0);
    // SAFETY: that many bytes have been written, and only the last is NUL.
    then(unsafe {
        let bytes = core::slice::from_raw_parts(buffer.as_ptr().cast(), text.len() + 1);
        CStr::from_bytes_with_nul_unchecked(bytes)
    })
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn with_formatted<R>(arguments: Arguments<'_>, then: impl FnOnce(&CStr) -> R) -> R {
    let mut text = Text::<MAX_NAME_LEN>::new();
    text.format(arguments);
    then(text.as_c_str())
}

/// Copies bytes to a place of their length, a word at a time. Says whether it did, which it does
/// unless one is NUL.
#[inline(always)]
fn copy_unless_nul(from: &[u8], to: &mut [MaybeUninit<u8>]) -> bool {
    let (len, to, from) = (
        from.len().min(to.len()),
        to.as_mut_ptr().cast::<u8>(),
        from.as_ptr(),
    );
    /// Copies one piece, and gives it.
    #[inline(always)]
    unsafe fn copy<T: Copy>(from: *const u8, to: *mut u8, at: usize) -> T {
        // SAFETY: the caller's pieces lie within both places.
        unsafe {
            let piece = from.add(at).cast::<T>().read_unaligned();
            to.add(at).cast::<T>().write_unaligned(piece);
            piece
        }
    }
    // SAFETY: each piece ends at or before `len`. The last one may overlap the one before it.
    unsafe {
        if (4..=8).contains(&len) {
            let (first, last) = (copy::<u32>(from, to, 0), copy::<u32>(from, to, len - 4));
            !has_nul(u64::from(first) << 32 | u64::from(last))
        } else if len < 4 {
            len == 0
                || [0, len / 2, len - 1]
                    .into_iter()
                    .all(|at| copy::<u8>(from, to, at) != 0)
        } else {
            let is_clean = |at| !has_nul(copy(from, to, at));
            (0..(len - 1) / 8).all(|word| is_clean(8 * word)) && is_clean(len - 8)
        }
    }
}

impl<const LIMIT: usize> Text<LIMIT> {
    #[inline(always)]
    pub(crate) const fn new() -> Self {
        const { assert!(LIMIT > INLINE) };
        Self {
            len: 0,
            cut: 0,
            long: None,
            inline: [const { MaybeUninit::uninit() }; INLINE + 1],
        }
    }

    /// A `Display` that fails or panics leaves what it wrote before that.
    #[inline]
    pub(crate) fn append(&mut self, source: Source<'_>) {
        match source {
            Source::Str(text) => drop(self.write_str(text)),
            Source::Clean(text) => drop(self.push(text.as_str())),
            Source::C(text) => {
                for chunk in text.to_bytes().utf8_chunks() {
                    let _ = self.push(chunk.valid());
                    if !chunk.invalid().is_empty() {
                        let _ = self.push(REPLACEMENT);
                    }
                }
            }
            Source::Format(arguments) => self.format(arguments),
        }
    }

    #[inline(always)]
    fn format(&mut self, arguments: Arguments<'_>) {
        contain(|| fmt::write(self, arguments));
    }

    #[inline(always)]
    fn start(&mut self) -> *mut u8 {
        self.long
            .as_ref()
            .map_or(self.inline.as_mut_ptr().cast(), Scratch::start)
    }

    pub(crate) fn as_str(&mut self) -> &str {
        // SAFETY: `push` wrote the first `len` bytes, in whole characters.
        unsafe {
            core::str::from_utf8_unchecked(core::slice::from_raw_parts(self.start(), self.len))
        }
    }

    #[inline(always)]
    fn as_c_str(&mut self) -> &CStr {
        // SAFETY: the text has no NUL of its own.
        unsafe { CStr::from_bytes_with_nul_unchecked(self.terminated()) }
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
        if self.cut > MAX_CUT {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }

    /// Moves the text off the stack, if there is memory for that, and says how much more fits.
    #[cold]
    fn make_room(&mut self, text: &str) -> usize {
        if self.cut == 0 && self.long.is_none() {
            self.long = Scratch::new(LIMIT + 1);
            if let Some(long) = &self.long {
                // SAFETY: both places hold `len` bytes.
                unsafe {
                    long.start()
                        .copy_from_nonoverlapping(self.inline.as_ptr().cast(), self.len)
                }
            }
        }
        let capacity = if self.long.is_some() { LIMIT } else { INLINE };
        let fitting = cut_text(text, if self.cut > 0 { 0 } else { capacity - self.len }).len();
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

    #[inline(never)]
    fn push_any(&mut self, text: &str) -> fmt::Result {
        let has_nul = text.as_bytes()[..text.len().min(LIMIT)].contains(&0);
        if has_nul {
            self.push_replacing_nuls(text)
        } else {
            self.push(text)
        }
    }
}

impl<const LIMIT: usize> Write for Text<LIMIT> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Short pieces are the rule, and one pass over them beats a search and a `memcpy`.
        if self.cut == 0
            && let Some(buffer) = self.inline[..INLINE].get_mut(self.len..self.len + text.len())
            && copy_unless_nul(text.as_bytes(), buffer)
        {
            self.len += text.len();
            return Ok(());
        }
        self.push_any(text)
    }
}
