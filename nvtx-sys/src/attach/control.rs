//! The block of memory through which `nvtx-record attach` speaks to a running program.
//!
//! | `request` | `answered` | Means |
//! |---|---|---|
//! | 0, or equal to `answered` | | Nothing is asked |
//! | `PREPARE` | differs | The command waits for two memory files |
//! | `BEGIN` | differs | It has filled them, and waits for the recording to begin |
//! | `CANCEL` | differs | It has given up, and the files are to be closed |
//!
//! The command finds the block by its magic, and may write to it only because the kernel lets it
//! debug the process. It writes `process`, `request` and `trusted`, and sets the gate to "ask". The
//! program writes all the rest, and `answered` last.
//!
//! The command cannot compare-and-swap from outside, so no word that it writes needs that. If the
//! program overwrites "ask", the command stores it again. Each request carries a number of the
//! command's choosing, so two commands never take each other's answers. A forked child inherits a
//! request, and passes it over because `process` is not its id.
//!
//! A command meets programs of other releases. So the members up to `address` never move, and it
//! uses no other unless `version` is its own.

use crate::extension::VERSION;
use crate::gate::SHARED;
pub use crate::gate::protocol::{ASK, Gate, OPEN, input};
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU8, AtomicU32};

/// The first bytes of the block, by which the command finds it.
pub const MAGIC: [u8; 16] = *b"\x8fNVTX control\xa7\x1b\xe3";

// The low byte of a request. The rest is a number that the command chose for this attachment.
/// The request to make the two memory files.
pub const PREPARE: u32 = 1;
/// The request to load the recorder and begin.
pub const BEGIN: u32 = 2;
/// The request to close the memory files again.
pub const CANCEL: u32 = 3;

// The values of `result`.
/// The request worked.
pub const DONE: u32 = 0;
/// The gate's inputs say why no recorder can attach.
pub const UNAVAILABLE: u32 = 1;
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
/// The helper thread could not be started.
pub const NO_THREAD: u32 = 9;

/// A pointer that takes eight bytes in a 32-bit program too.
type Address<T> = [AtomicPtr<T>; 8 / size_of::<usize>()];

/// A thread's id, and the two halves of its mask of blocked signals.
pub type ThreadMask = [AtomicU32; 3];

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
    pub address: Address<Control>,
    /// The gate's address.
    pub gate: Address<Gate>,
    /// A command of version 1 checks no version. It reads this first, and says to upgrade it.
    refusal_of_version_1: u32,
    /// The id that the process which is meant has for itself.
    pub process: AtomicU32,
    /// What the command asks for.
    pub request: AtomicU32,
    /// The last thread that left the request alone, because it might be in a signal handler.
    pub doubtful: ThreadMask,
    /// A thread that the command has seen to have this mask all the time.
    pub trusted: ThreadMask,
    /// The last request that was carried out. The members after it are then valid.
    pub answered: AtomicU32,
    /// How that request went.
    pub result: AtomicU32,
    /// The system's error number, if it failed.
    pub error: AtomicI32,
    /// The descriptor of the memory file for the recorder's library, or -1.
    pub library: AtomicI32,
    /// The same for the log.
    pub log: AtomicI32,
    /// What the loader said, ended by a zero.
    pub message: [AtomicU8; 160],
}

#[cfg_attr(not(nvtx_disable), used)]
pub(super) static CONTROL: Control = Control {
    magic: MAGIC,
    version: VERSION,
    pointer_size: size_of::<usize>() as u32,
    address: [const { AtomicPtr::new((&raw const CONTROL).cast_mut()) }; 8 / size_of::<usize>()],
    gate: [const { AtomicPtr::new((&raw const SHARED.gate).cast_mut()) }; 8 / size_of::<usize>()],
    refusal_of_version_1: 9,
    process: AtomicU32::new(0),
    request: AtomicU32::new(0),
    doubtful: [const { AtomicU32::new(0) }; 3],
    trusted: [const { AtomicU32::new(0) }; 3],
    answered: AtomicU32::new(0),
    result: AtomicU32::new(0),
    error: AtomicI32::new(0),
    library: AtomicI32::new(-1),
    log: AtomicI32::new(-1),
    message: [const { AtomicU8::new(0) }; 160],
};

const _: () = assert!(core::mem::offset_of!(Control, refusal_of_version_1) == 40);
