//! The NVTX tool that writes the log of `nvtx-record`. It is released in step with that crate, and
//! has no stable API.
//!
//! Each layer uses only those above it in this table.
//!
//! | Layer | Holds |
//! |---|---|
//! | `system`, `clock`, `protocol` | System calls, the time, and the steps that threads race on |
//! | `mapping` | The log's file in memory, a window at a time |
//! | `log` | One recording's header, and the allocator of its *chunks* |
//! | `thread` | A thread's *writer*: its place in the chunk that it is filling |
//! | `encode` | Each kind of event as a record |
//! | `recording` | The NVTX callbacks, and how a recording begins and ends |
//!
//! # States
//!
//! | Of | Its states | Who changes it |
//! |---|---|---|
//! | A chunk | free, held by one writer, full; in a ring or pool, free again | A thread claims it with one atomic operation. Only its holder writes it. The next claimant or the reader frees it |
//! | A chunk's commit word | how far the chunk is whole | Its holder, with one store after each record |
//! | A writer | idle, busy, or taken from a call that was interrupted | Its own thread, or a signal handler on that thread |
//! | The process's *generation* | a number that only rises | Whoever begins or ends a recording or finds the log full, and a fork |
//!
//! # Why that is safe
//!
//! Most events only store to memory. One that needs a new chunk makes a few system calls, which
//! `docs/production.md` lists. No descriptor stays open, and forked children share the mapping.
//!
//! **Chunks.** A thread has the kernel back a chunk with disk before it uses it, so that a full disk
//! is an error and not a signal. A record becomes part of the log with one store of the chunk's
//! commit word, so a crash at any moment leaves whole records. A chunk begins by saying whose it is
//! and which ranges are open, and defines each name that it uses, so it can be read alone.
//!
//! **Writers.** A thread marks its writer busy, compares the writer's generation with the
//! process's, writes, and marks it idle. A thread whose generation differs takes the slow path.
//!
//! **Interruptions.** A call that finds its writer busy is in a signal handler, or follows a jump
//! out of one. It cannot tell which, and never waits. It fixes the old chunk's length at the last
//! commit, and goes on with another writer in a new chunk. If the interrupted call resumes, it finds
//! its writer taken, and writes its event again unless that had been committed. Changing chunks takes
//! many steps, so signals are blocked for that.
//!
//! **Threads that end** leave their writers, and a new thread takes those over once the system says
//! that the owner is gone. There is no destructor, because registering one allocates.
//!
//! **The end.** The log is unmapped only when no busy writer refers to it: see `protocol`.
#![allow(unsafe_code)]

mod clock;
mod encode;
mod identity;
mod log;
mod mapping;
mod protocol;
mod recording;
mod system;
mod thread;

/// What `protocol` is built on. loom puts its own in place of this.
mod sync {
    pub(crate) use core::sync::atomic::*;

    /// It costs nothing, and is a fence only when it is paired with `system::fence_all_threads`.
    #[inline(always)]
    pub(crate) fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }
}

#[cfg(target_os = "linux")]
pub use recording::handout_variable;
pub use recording::{DEVICE_TIMEOUT_MS, check_folder, create_file, entry_points};
pub use system::{host_name, is_copy_on_write};

/// Where this crate's source is, for the command's build script.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// Makes a `cdylib` the recorder's library, for `NVTX_INJECTION64_PATH` and `nvtx-record attach`.
#[macro_export]
macro_rules! export_recorder {
    () => {
        $crate::export_recorder! {
            InitializeInjectionNvtx2 = begin_and_serve(Tables),
            InitializeIdleNvtxRecorder = serve_core(Tables),
            InitializeInjectionNvtxExtension = serve_extension(Module),
        }
    };
    ($($name:ident = $function:ident($argument:ident),)+) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unsafe_code)]
        unsafe extern "system" fn $name(argument: $crate::entry_points::$argument) -> i32 {
            // SAFETY: whoever calls this export is an NVTX client.
            unsafe { $crate::entry_points::$function(argument) }
        }
    )+};
}
