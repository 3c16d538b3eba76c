//! The block of memory through which `nvtx-record attach` speaks to a running program.
//!
//! The command finds it by its magic, and may write to it only because the kernel lets it debug the
//! process. It cannot compare-and-swap from outside, so it writes a request and sets the gates to
//! "ask". The next call site carries the request out (`request`). The command writes only the gates,
//! `process` and `request`, and the program all the rest.
//!
//! Later commands meet this layout in programs that were built long before. Members may only be
//! added at the end, with a higher `version`.

use core::ffi::c_void;
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU8, AtomicU32};

/// The value of the gate that makes the next call site look again.
pub const ASK: u32 = 1;

pub const MAGIC: [u8; 16] = *b"\x8fNVTX control\xa7\x1b\xe3";
pub const VERSION: u32 = 1;

/// The low byte of a request. The rest is a number that the command chose for this attachment.
pub const PREPARE: u32 = 1;
pub const BEGIN: u32 = 2;
pub const CANCEL: u32 = 3;

// What stands in the way of attaching, as far as the program knows, and the results of a request.
pub const NO_OBSTACLE: u32 = 0;
pub const OTHER_TOOL: u32 = 1;
pub const DISABLED: u32 = 2;
pub const TOOL_FAILED: u32 = 3;
pub const RECORDING: u32 = 4;
pub const OTHER_COMMAND: u32 = 5;
pub const NO_MEMORY_FILE: u32 = 6;
pub const CANNOT_LOAD: u32 = 7;
pub const CANNOT_RECORD: u32 = 8;

/// The offset in the log's file at which the command leaves the recording's settings.
pub const SETTINGS_OFFSET: u64 = 4096;
pub const MAX_SETTINGS_LEN: usize = 4096;

#[repr(C, align(16))]
pub struct Control {
    pub magic: [u8; 16],
    pub version: u32,
    /// The size of a pointer in the program.
    pub pointer_size: u32,
    /// The block's own address, which tells it from a stray copy of its bytes.
    pub address: [AtomicPtr<Control>; 8 / size_of::<usize>()],
    pub gate: AtomicU32,
    /// The gate of pushes and pops that have no guard. The command sets it to 1.
    pub pairing_gate: AtomicU32,
    pub obstacle: AtomicU32,
    pub is_switched_off: AtomicU32,
    /// The id that the process which is meant has for itself. A forked child inherits a request.
    pub process: AtomicU32,
    pub request: AtomicU32,
    /// The last request that was carried out. The members after it are then valid.
    pub answered: AtomicU32,
    pub result: AtomicU32,
    pub error: AtomicI32,
    /// The descriptors of the memory files for the recorder's library and for the log, or -1.
    pub library: AtomicI32,
    pub log: AtomicI32,
    /// What the loader said, ended by a zero.
    pub message: [AtomicU8; 180],
}

/// The block, and after it the slots that marks and ranges use. In one static, a call site reaches the gate
/// and a slot through one address.
#[repr(C)]
pub(crate) struct Shared {
    pub(crate) control: Control,
    pub(crate) core_slots: [[AtomicPtr<c_void>; CORE_SLOTS]; 2],
}

/// How many slots each of the two core modules has.
pub(crate) const CORE_SLOTS: usize = 16;

#[cfg_attr(not(nvtx_disable), used)]
pub(crate) static SHARED: Shared = Shared {
    control: Control {
        magic: MAGIC,
        version: VERSION,
        pointer_size: size_of::<usize>() as u32,
        address: [const { AtomicPtr::new((&raw const SHARED).cast_mut().cast()) }; 8 / size_of::<usize>()],
        gate: AtomicU32::new(ASK),
        pairing_gate: AtomicU32::new(1),
        obstacle: AtomicU32::new(NO_OBSTACLE),
        is_switched_off: AtomicU32::new(0),
        process: AtomicU32::new(0),
        request: AtomicU32::new(0),
        answered: AtomicU32::new(0),
        result: AtomicU32::new(0),
        error: AtomicI32::new(0),
        library: AtomicI32::new(-1),
        log: AtomicI32::new(-1),
        message: [const { AtomicU8::new(0) }; 180],
    },
    core_slots: [const { [const { AtomicPtr::new(core::ptr::null_mut()) }; CORE_SLOTS] }; 2],
};

pub(crate) const CONTROL: &Control = &SHARED.control;

const _: () = {
    use core::mem::offset_of;
    assert!(offset_of!(Control, gate) == 32 && offset_of!(Control, request) == 52);
    assert!(offset_of!(Control, message) == 76 && size_of::<Control>() == 256);
};
