//! The block of memory through which `nvtx-record attach` speaks to a running program.
//!
//! # States
//!
//! | `request` | `answered` | Means |
//! |---|---|---|
//! | 0, or equal to `answered` | | Nothing is asked |
//! | `PREPARE` | differs | The command waits for two memory files |
//! | `BEGIN` | differs | It has filled them, and waits for the recording to begin |
//! | `CANCEL` | differs | It has given up, and the files are to be closed |
//!
//! # Who may change what
//!
//! The command finds the block by its magic, and may write to it only because the kernel lets it
//! debug the process. It writes `process` and `request`, and then sets both gates to "ask". The
//! program writes all the rest. The next thread to reach a call site carries the request out
//! (`request`), stores the results, and stores `answered` last.
//!
//! # Why that is safe
//!
//! The command cannot compare-and-swap from outside, so no word that it writes needs that. "Ask" is
//! a value that anyone may store in a gate, and if the program overwrites it the command stores it
//! again. Each request carries a number of the command's choosing, so two commands never take each
//! other's answers. One thread serves at a time, and no other waits for it. A forked child inherits
//! a request, and passes it over because `process` is not its id.
//!
//! A command meets programs of other releases. So the members up to `address` never move, and it
//! uses no other unless `version` is its own.

use crate::extension::VERSION;
use core::ffi::c_void;
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU8, AtomicU32};

/// The value of the gate that makes the next call site look again.
pub const ASK: u32 = 1;

/// The first bytes of the block, by which the command finds it.
pub const MAGIC: [u8; 16] = *b"\x8fNVTX control\xa7\x1b\xe3";

// The low byte of a request. The rest is a number that the command chose for this attachment. A
// command of version 1 checks no version, and asks with 1 to 3.
/// The request to make the two memory files.
pub const PREPARE: u32 = 4;
/// The request to load the recorder and begin.
pub const BEGIN: u32 = 5;
/// The request to close the memory files again.
pub const CANCEL: u32 = 6;

// The values of `obstacle` and `result`.
/// Nothing stands in the way, or the request worked.
pub const NO_OBSTACLE: u32 = 0;
/// A tool that is not our recorder has the events.
pub const OTHER_TOOL: u32 = 1;
/// The environment has switched NVTX off.
pub const DISABLED: u32 = 2;
/// A tool was named, but could not be used.
pub const TOOL_FAILED: u32 = 3;
/// A recording is under way already.
pub const RECORDING: u32 = 4;
/// Another command is attaching.
pub const OTHER_COMMAND: u32 = 5;
/// The memory files could not be made.
pub const NO_MEMORY_FILE: u32 = 6;
/// The recorder's library could not be loaded.
pub const CANNOT_LOAD: u32 = 7;
/// The recorder could not begin.
pub const CANNOT_RECORD: u32 = 8;
/// The command is of an earlier release.
pub const UNKNOWN_REQUEST: u32 = 9;

/// The offset in the log's file at which the command leaves the recording's settings.
pub const SETTINGS_OFFSET: u64 = 4096;
/// The most bytes that those settings may have.
pub const MAX_SETTINGS_LEN: usize = 4096;

/// The block.
#[repr(C, align(16))]
pub struct Control {
    /// Always [`MAGIC`].
    pub magic: [u8; 16],
    /// The program's [`VERSION`].
    pub version: u32,
    /// The size of a pointer in the program.
    pub pointer_size: u32,
    /// The block's own address, which tells it from a stray copy of its bytes.
    pub address: [AtomicPtr<Control>; 8 / size_of::<usize>()],
    /// The word that every call site reads.
    pub gate: AtomicU32,
    /// The gate of pushes and pops that have no guard. The command sets it to 1.
    pub pairing_gate: AtomicU32,
    /// What stands in the way of attaching, as far as the program knows.
    pub obstacle: AtomicU32,
    /// 1 while the program's own switch is off.
    pub is_switched_off: AtomicU32,
    /// The id that the process which is meant has for itself. A forked child inherits a request.
    pub process: AtomicU32,
    /// What the command asks for.
    pub request: AtomicU32,
    /// The last request that was carried out. The members after it are then valid.
    pub answered: AtomicU32,
    /// How that request went.
    pub result: AtomicU32,
    /// The system's error number, if it failed.
    pub error: AtomicI32,
    /// The descriptors of the memory files for the recorder's library and for the log, or -1.
    pub library: AtomicI32,
    /// The second of those descriptors.
    pub log: AtomicI32,
    /// What the loader said, ended by a zero.
    pub message: [AtomicU8; 180],
}

/// The block, and after it the slots that marks and ranges use. In one static, a call site reaches
/// the gate and a slot through one address.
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
        address: [const { AtomicPtr::new((&raw const SHARED).cast_mut().cast()) };
            8 / size_of::<usize>()],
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

/// This process's block. It is a function because Rust 1.88 lets no constant refer to an atomic.
#[inline(always)]
pub(crate) const fn control_block() -> &'static Control {
    &SHARED.control
}

const _: () = {
    use core::mem::offset_of;
    assert!(offset_of!(Control, gate) == 32 && offset_of!(Control, request) == 52);
    assert!(offset_of!(Control, message) == 76 && size_of::<Control>() == 256);
};
