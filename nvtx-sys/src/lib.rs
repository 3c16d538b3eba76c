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
//! # Threads and forks
//!
//! The tool is initialised once and gets no call before that returns. Calls
//! that the initialising thread makes meanwhile do nothing. So do those of other threads after ten
//! seconds of waiting, and all calls in a child forked during the initialisation.

mod abi;
mod control;
mod extension;
mod functions;
mod gate;
mod handshake;
mod injection;
mod once;
mod os;
mod pairing;
mod plain_mode;
#[cfg_attr(not(target_os = "linux"), path = "no_request.rs")]
mod request;
mod search;
mod slots;
mod status;
mod support;
mod table;
mod tool_state;

pub use abi::*;
pub use functions::raw::*;
pub use injection::Injection;
pub use search::PATH_VARIABLE;
pub use status::{ToolSource, ToolStatus};
pub use tool_state::{attach, status};

// The model checks give the once another module of this name.
use support::sync;

/// For our other crates, which are released in step with this one. It is no part of the API, and
/// any of it may change.
#[doc(hidden)]
pub mod __private {
    // What a call site reads, and who may change that.
    pub use crate::gate::{
        Attached, Ready, Shortcut, is_enabled, on_change, set_enabled, wants_events,
    };
    pub use crate::tool_state::{log, may_attach_later};

    // The table of functions, and the lists that tests check against NVIDIA's headers.
    pub use crate::abi::catalog::{CONSTANTS, LAYOUTS, Layout};
    pub use crate::functions::{FUNCTIONS, Function, signatures, slot_numbers, unpaired};
    pub use crate::handshake::C_TYPES;
    pub use crate::slots::Module;

    // Tools for the event path.
    pub use crate::support::append_map::{AppendMap, hash_of};
    pub use crate::support::panic::contain;
    pub use crate::support::text::cut_text;
    pub use crate::support::texts::Texts;

    /// What `nvtx-record attach` writes to a running program.
    pub mod control {
        pub use crate::control::*;
    }
    /// Memory that is never freed.
    pub mod arena {
        pub use crate::support::arena::*;
    }
    /// What our client and our recorder say to each other beyond NVTX.
    pub mod extension {
        pub use crate::extension::*;
    }
    /// The operating system.
    pub mod os {
        pub use crate::os::*;
    }
    /// Memory for the length of one call.
    pub mod scratch {
        pub use crate::support::scratch::*;
    }
    /// What the lock-free code builds on.
    pub mod sync {
        pub use crate::support::sync::*;
    }
}
