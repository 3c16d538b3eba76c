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
mod append_map;
mod functions;
mod gate;
mod handshake;
mod latch;
#[doc(hidden)]
mod pairing;
mod panic;
mod plain;
mod presence;
#[cfg_attr(not(target_os = "linux"), path = "no_request.rs")]
mod request;
mod search;
mod slots;
mod status;
mod table;
mod text;
mod texts;

// For the sibling crates, which are released in step. Not part of the API.
#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod early;
#[doc(hidden)]
pub mod lasting;
#[doc(hidden)]
pub mod offer;
#[doc(hidden)]
pub mod os;
#[doc(hidden)]
pub mod scratch;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub use {
    append_map::{AppendMap, hash_of},
    gate::{Attached, Ready, is_enabled, on_change, set_enabled, wants_events},
    handshake::C_TYPES,
    panic::contain,
    presence::{log, may_attach_later},
    slots::Module,
    text::cut_text,
    texts::Texts,
};

pub use abi::*;
pub use functions::*;
pub use handshake::Injection;
pub use presence::{attach, status};
#[doc(hidden)]
pub use search::PATH_VARIABLE;
pub use status::{ToolSource, ToolStatus};
