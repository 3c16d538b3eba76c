//! The two tables of functions. Any change to either needs a new [`VERSION`].

use crate::abi::{nvtxDomainHandle_t, nvtxEventAttributes_t, nvtxRangeId_t, nvtxStringHandle_t};
use core::ffi::c_int;

/// The export table's id. NVIDIA's are small numbers.
pub const EXPORT_TABLE_ID: u32 = u32::from_le_bytes(*b"RSNX");
/// The version of both tables, and of the control block of `nvtx-record attach`.
pub const VERSION: u32 = 4;
/// What [`RecorderTable::begin`] answers while there is a recording.
pub const BUSY: i32 = -1;

/// How each table begins, in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Header {
    version: u32,
    size: u32,
}

impl Header {
    /// This release's header for a table.
    pub const fn of<Table>() -> Self {
        Self {
            version: VERSION,
            size: size_of::<Table>() as u32,
        }
    }

    /// The table that begins with this header, if it is of this release.
    ///
    /// # Safety
    /// `header` must be null, or begin a table of that kind, of any release, which is never freed.
    pub unsafe fn check<Table>(header: *const Self) -> Option<&'static Table> {
        // SAFETY: the caller's contract. Only the header is read until it has proved the layout.
        unsafe {
            if header.is_null() || header.read() != Self::of::<Table>() {
                return None;
            }
            header.cast::<Table>().as_ref()
        }
    }
}

/// Bytes that are borrowed for a call, or as a result, that are never freed.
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

    /// # Safety
    /// What it was made of must live for `'a`.
    pub unsafe fn bytes<'a>(self) -> Option<&'a [u8]> {
        if self.start.is_null() {
            return None;
        }
        // SAFETY: the caller's contract.
        Some(unsafe { core::slice::from_raw_parts(self.start, self.len) })
    }
}

/// Writes as much of a text as fits into a buffer of the given size, and returns that length.
pub type CopyText = unsafe extern "C" fn(*mut u8, usize) -> usize;

/// What the client offers. None of these allocates or takes a lock, except as `rust_thread_name`
/// makes std do.
#[repr(C)]
pub struct ClientTable {
    /// `Header::of::<ClientTable>()`.
    pub header: Header,
    /// The name that std has for the calling thread.
    pub rust_thread_name: CopyText,
    /// The name that the calling thread was given while there was no tool.
    pub early_thread_name: CopyText,
    /// The name that a category was given while there was no tool.
    pub early_category_name: unsafe extern "C" fn(domain: Text, id: u32) -> Text,
    /// The text behind a handle that the client gave out while there was no tool.
    pub early_text: extern "C" fn(handle: usize) -> Text,
    /// The recorder hands over its table with this, during its initialisation.
    pub connect: unsafe extern "C" fn(recorder: *const Header),
    /// The recorder says whether it has a recording. While it has none, call sites do nothing.
    pub set_recording: extern "C" fn(bool),
}

/// A mark or an opening for the recorder. Its pointers are valid for the call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event<'a> {
    /// Its domain.
    pub domain: nvtxDomainHandle_t,
    /// As for `nvtxDomainMarkEx`.
    pub attributes: &'a nvtxEventAttributes_t,
    /// For a computed name: a string from [`RecorderTable::register_name`] that has the call site.
    /// Otherwise null.
    pub site: nvtxStringHandle_t,
    /// A name that is not registered, as in the attributes. This spares the search for its end.
    pub text: Text,
}

/// What is counted of device ranges, in the order of the log's header.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum DeviceCount {
    /// It was timed, and is about to be submitted.
    Completed,
    /// Too many were pending.
    Overflowed,
    /// Its stream was being captured into a graph.
    Captured,
    /// The driver failed.
    Failed,
    /// It was timed, and may lie so far from its true place.
    Doubtful,
    /// One of its stamps came so long before an earlier one.
    Backwards,
}

/// What the recorder offers. A span's id is one that `open_span` gave, and `nvtxRangeEnd` closes it.
#[repr(C)]
pub struct RecorderTable {
    /// `Header::of::<RecorderTable>()`.
    pub header: Header,

    /// Whether a recording is under way.
    pub is_recording: extern "C" fn() -> bool,
    /// Begins a recording in an open file, given by its descriptor or handle. With no settings,
    /// they are in the file. Returns 0, [`BUSY`] or the system's error number.
    pub begin: unsafe extern "C" fn(file: usize, path: Text, settings: Text) -> i32,
    /// Ends the recording, once the pending device ranges have come.
    pub finish: extern "C" fn(),
    /// The client whose table begins with this header is being unloaded, or the process exits.
    pub disconnect: extern "C" fn(client: *const Header),
    /// The recording's filter for `tracing`, which is empty if it has none.
    pub filter: CopyText,

    /// Registers a name with its origin: `file:line`, and for `tracing` a tab, the target, a tab
    /// and the level.
    pub register_name: unsafe extern "C" fn(
        domain: nvtxDomainHandle_t,
        name: Text,
        origin: Text,
    ) -> nvtxStringHandle_t,
    /// `nvtxDomainMarkEx`, for a computed name with a site.
    pub mark: unsafe extern "C" fn(&Event<'_>),
    /// The same for `nvtxDomainRangePushEx`.
    pub push: unsafe extern "C" fn(&Event<'_>) -> c_int,
    /// The same for `nvtxDomainRangeStartEx`.
    pub start: unsafe extern "C" fn(&Event<'_>) -> nvtxRangeId_t,

    /// A span is made. It may also count as a start/end range. Returns its id, or 0.
    pub open_span: unsafe extern "C" fn(&Event<'_>, parent: u64, is_range_too: bool) -> u64,
    /// Pushes an entry of a span. It is caused if it is the first, on another thread than the
    /// parent's.
    pub push_span: unsafe extern "C" fn(&Event<'_>, span: u64, is_caused: bool),
    /// The same for an entry that is not caused, with the event that the span was made with. It
    /// returns false, and does nothing, unless this thread has just made the span.
    pub push_new_span: extern "C" fn(span: u64) -> bool,
    /// A span whose entries make no push is entered, or left.
    pub set_entered: extern "C" fn(domain: nvtxDomainHandle_t, span: u64, is_entered: bool),
    /// A span has the event's payload as more fields. They are early if it has not been entered.
    pub add_fields: unsafe extern "C" fn(&Event<'_>, span: u64, is_early: bool),
    /// A span follows from another.
    pub follows: extern "C" fn(domain: nvtxDomainHandle_t, span: u64, cause: u64),
    /// Spans were disabled for a time before this recording, so stored ones may be missing.
    pub spans_were_unseen: extern "C" fn(),

    /// The domain's innermost push launches the device range with this number. Returns false
    /// outside the recording's window, where nothing need be timed.
    pub launch: extern "C" fn(domain: nvtxDomainHandle_t, number: u64) -> bool,
    /// The thread's next deferred range is that device range. Those of one lane nest.
    pub device_range: extern "C" fn(domain: nvtxDomainHandle_t, number: u64, lane: u64),
    /// Counts what became of a device range. The recorder keeps the largest `nanos` of each kind.
    pub count_device_range: extern "C" fn(what: DeviceCount, nanos: u64),
    /// Says how many device ranges have closed and are yet to be submitted. Returns whether a
    /// recording is waiting for them.
    pub set_pending: extern "C" fn(count: u64) -> bool,
}
