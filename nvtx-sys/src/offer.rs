//! What this client offers our own tools beyond NVTX, as one more export table.
//!
//! Only a tool that asks for it by [`OFFER_ID`] gets it, so no other tool sees a difference, and
//! NVIDIA's clients answer null. A tool and a client may come from different releases: members are
//! only ever added at the end of either struct.
#![allow(unsafe_code)]

use crate::support::text::cut_text;
use crate::{early, gate, os};
use once_cell::race::OnceRef;

/// The export table's id. NVIDIA's are small numbers.
pub const OFFER_ID: u32 = u32::from_le_bytes(*b"RSNV");
/// What [`Recorder::begin`] answers while there is a recording.
pub const BUSY: i32 = -1;

/// In a string that is registered with the recorder, this ends the name. Its origin follows:
/// `file:line`, and for a span a tab, its target, a tab and its level. It is a code point that is
/// no character.
pub const ORIGIN_FOLLOWS: &str = "\u{FFFE}";
/// A message for the recorder that points to a [`TextAtSite`].
pub const MESSAGE_TYPE_AT_SITE: i32 = 0x5253_0001;
/// The payloads of a start that is a span's creation. The value is its parent's range id, or 0. The
/// second kind counts as a start/end range too.
pub const PAYLOAD_TYPE_SPAN: i32 = 0x5253_0002;
/// The same for a span that the program also wants as a start/end range.
pub const PAYLOAD_TYPE_LIFETIME: i32 = 0x5253_0003;

/// A computed name, and the handle of a registered string that has its origin.
#[repr(C)]
pub struct TextAtSite {
    /// The name, as a C string.
    pub text: *const core::ffi::c_char,
    /// The handle of a string that has the origin.
    pub site: usize,
}

/// What [`Recorder::link`] can say. The log has these numbers too.
pub mod link {
    /// The domain's innermost push is an entry of this span.
    pub const POLL: u32 = 1;
    /// The same for a span's first entry, on another thread than its parent's.
    pub const CAUSED_POLL: u32 = 2;
    /// A span whose entries make no push is entered, or left.
    pub const ENTER: u32 = 3;
    /// It is left again.
    pub const EXIT: u32 = 4;
    /// The span follows from the second one.
    pub const FOLLOWS: u32 = 5;
    /// The span has these fields too.
    pub const FIELDS: u32 = 6;
    /// The domain's innermost push launches the device range with this number.
    pub const LAUNCH: u32 = 7;
    /// The thread's next deferred range is that device range.
    pub const DEVICE: u32 = 8;
}

/// Bytes that are borrowed for a call, or as a result, that last.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text {
    start: *const u8,
    len: usize,
}

impl Text {
    /// No text at all.
    pub const NONE: Self = Self {
        start: core::ptr::null(),
        len: 0,
    };

    /// These bytes, which must outlive each use of the result.
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            start: bytes.as_ptr(),
            len: bytes.len(),
        }
    }

    fn of_lasting(text: Option<&'static str>) -> Self {
        text.map_or(Self::NONE, |text| Self::of(text.as_bytes()))
    }

    /// # Safety
    /// What it was made of must live for `'a`.
    pub unsafe fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's contract.
        (!self.start.is_null())
            .then(|| unsafe { core::slice::from_raw_parts(self.start, self.len) })
    }
}

/// None of these allocates or takes a lock, except as `rust_thread_name` makes std do.
#[repr(C)]
pub struct Offer {
    /// The size of this struct.
    pub size: usize,
    /// Each writes a name of the calling thread's to a buffer of the given size, and returns its
    /// length: the one that std has, and the one that it was given while there was no tool.
    pub rust_thread_name: unsafe extern "C" fn(*mut u8, usize) -> usize,
    /// Writes the name that the calling thread was given with no tool, and gives its length.
    pub early_thread_name: unsafe extern "C" fn(*mut u8, usize) -> usize,
    /// The name that a category, by its domain's name and its id, was given while there was no
    /// tool.
    pub early_category_name: unsafe extern "C" fn(Text, u32) -> Text,
    /// The text behind a handle that the client gave out while there was no tool.
    pub early_text: extern "C" fn(usize) -> Text,
    /// The recorder introduces itself with this, during its initialisation.
    pub adopt: extern "C" fn(&'static Recorder),
    /// The recorder says whether it has a recording. While it has none, call sites do nothing.
    pub set_recording: extern "C" fn(bool),
}

/// What the recorder offers in return, so that recordings can come and go behind it.
#[repr(C)]
pub struct Recorder {
    /// The size of this struct.
    pub size: usize,
    /// Whether a recording is under way.
    pub is_recording: extern "C" fn() -> bool,
    /// Begins a recording in an open file, given its descriptor or handle, its path and the
    /// settings. With no settings, they are in the file. Returns 0, [`BUSY`] or the system's error
    /// number.
    pub begin: unsafe extern "C" fn(usize, Text, Text) -> i32,
    /// Ends the recording, once the pending device ranges have come.
    pub finish: extern "C" fn(),
    /// Says how many device ranges have closed and are yet to be submitted. Returns whether a
    /// recording is waiting for them.
    pub set_pending: extern "C" fn(u64) -> bool,
    /// Relates events to one another. It takes one of [`link`], a domain, two ids, and null or
    /// attributes whose payload is wanted.
    pub link: unsafe extern "C" fn(
        u32,
        crate::nvtxDomainHandle_t,
        u64,
        u64,
        *const crate::nvtxEventAttributes_t,
    ),
}

pub(crate) static OFFER: Offer = Offer {
    size: size_of::<Offer>(),
    rust_thread_name,
    early_thread_name,
    early_category_name,
    early_text,
    adopt,
    set_recording: gate::set_recording,
};

static RECORDER: OnceRef<'static, Recorder> = OnceRef::new();

/// The tool, if it is our recorder.
#[inline]
pub fn recorder() -> Option<&'static Recorder> {
    RECORDER.get()
}

extern "C" fn adopt(recorder: &'static Recorder) {
    let _ = RECORDER.set(recorder);
}

/// # Safety
/// The buffer must have `size` bytes.
unsafe fn copy_out(name: &str, buffer: *mut u8, size: usize) -> usize {
    let name = cut_text(name, size);
    // SAFETY: the caller's contract, and the name is no longer.
    unsafe { buffer.copy_from_nonoverlapping(name.as_ptr(), name.len()) };
    name.len()
}

unsafe extern "C" fn rust_thread_name(buffer: *mut u8, size: usize) -> usize {
    // `current` panics in the last destructors of a thread.
    let thread = os::may_ask_std_for_thread()
        .then(|| crate::support::panic::contain(std::thread::current))
        .flatten();
    // SAFETY: the tool gives a buffer of that size.
    unsafe {
        copy_out(
            thread
                .as_ref()
                .and_then(|thread| thread.name())
                .unwrap_or(""),
            buffer,
            size,
        )
    }
}

unsafe extern "C" fn early_thread_name(buffer: *mut u8, size: usize) -> usize {
    // SAFETY: the tool gives a buffer of that size.
    early::with_own_name(|name| unsafe { copy_out(name, buffer, size) })
}

unsafe extern "C" fn early_category_name(domain: Text, id: u32) -> Text {
    // SAFETY: the tool's text lives through the call.
    Text::of_lasting(early::category_name(
        unsafe { domain.bytes() }.unwrap_or_default(),
        id,
    ))
}

extern "C" fn early_text(handle: usize) -> Text {
    Text::of_lasting(early::text_of(handle))
}
