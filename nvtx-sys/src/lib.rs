//! The NVTX injection ABI in pure Rust: NVIDIA's types, constants and 105 functions under their C
//! names, with no C compiler and no NVIDIA library. Most programs want the safe `nvtx` crate.
//!
//! ```
//! // SAFETY: the name is a C string, and the pop follows a push.
//! unsafe {
//!     nvtx_sys::nvtxRangePushA(c"kernel".as_ptr());
//!     nvtx_sys::nvtxRangePop();
//! }
//! println!("{}", nvtx_sys::status());
//! ```
//!
//! # Finding the tool
//!
//! The first call takes the first of these, and other threads wait for the outcome:
//!
//! 1. The library in `NVTX_INJECTION64_PATH` (`32` in a 32-bit process). If that cannot be used,
//!    the search ends. A privileged process skips this step.
//! 2. A tool in the program: one given to [`attach`], else on ELF the one that defines
//!    `InitializeInjectionNvtx2_fnptr`.
//! 3. The CUDA driver's, if a tool has left an `nvtx-cuda.yaml` file to ask for that.
//!
//! `NVTX_DISABLE=1` skips the search, and `NVTX_LOG=1` prints its outcome on standard error.
//! `NVTX_PLAIN=1` keeps the `nvtx` crate to the plain `A` functions, and changes nothing here.
//!
//! # Features
//!
//! `attach` (default) lets `nvtx-record attach` begin a recording from outside, on Linux.
//!
//! # Threads and forks
//!
//! The tool is initialised once and gets no call before that returns. Calls
//! that the initialising thread makes meanwhile do nothing. So do those of other threads after ten
//! seconds of waiting, and all calls in a child forked during the initialisation.

mod abi;
#[cfg(all(feature = "attach", target_os = "linux"))]
mod attach;
mod attached;
mod extension;
mod functions;
mod gate;
mod loader;
mod pairing;
mod plain_mode;
mod shortcut;
mod slots;
mod table;

pub use abi::*;
pub use functions::raw::*;
pub use loader::{Injection, PATH_VARIABLE, ToolSource, ToolStatus, attach, status};

/// For our other crates, which are released in step with this one. It is no part of the API, and
/// any of it may change.
#[doc(hidden)]
pub mod __private {
    // What a call site reads, and who may change that.
    pub use crate::attached::{Attached, Ready};
    pub use crate::gate::{is_enabled, recording, wants_events};
    pub use crate::loader::{CUDA_DRIVER, log, may_attach_later, on_change, refresh, set_enabled};
    pub use crate::shortcut::Shortcut;

    // The table of functions, and the lists that tests check against NVIDIA's headers.
    pub use crate::abi::catalog::{CONSTANTS, LAYOUTS, Layout};
    pub use crate::functions::{signatures, unpaired};
    pub use crate::loader::C_TYPES;
    pub use crate::slots::{FUNCTIONS, Function, Module, slot_numbers};

    #[cfg(all(feature = "attach", target_os = "linux"))]
    pub use crate::attach::{control, serve_for_ever};

    /// What our client and our recorder say to each other beyond NVTX.
    pub mod extension {
        pub use crate::extension::*;
    }

    /// The `NVTX_TIMESTAMP_TYPE_*` of `nvtx_support::os::ticks`.
    pub const CLOCK: u64 = if cfg!(unix) {
        crate::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC
    } else if cfg!(windows) {
        crate::NVTX_TIMESTAMP_TYPE_WIN_QPC
    } else {
        crate::NVTX_TIMESTAMP_TYPE_NONE
    };

    /// Where this crate's source is, for the command's build script.
    pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
}
