//! The other side of NVTX: receive a program's annotations in safe Rust.
//!
//! # Test your annotations
//!
//! ```
//! let seen = nvtx_tool::capture(|| {
//!     nvtx::scope!("step");
//!     nvtx::mark!(payload: 3, "loaded");
//! });
//! assert_eq!(seen.outline(), "step(loaded)");
//! assert_eq!(seen.one("loaded").payload, Some(3.into()));
//! ```
//!
//! # Write a tool
//!
//! Implement [`Tool`], then [`install`] it in this process, or [`export_tool!`] it from a `cdylib`
//! for `NVTX_INJECTION64_PATH` to name. Exported, it serves every copy of NVTX in the process,
//! whatever the language, and domains of the same name are one domain.
//!
//! ```standalone_crate
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! #[derive(Default)]
//! struct Marks(AtomicU64);
//!
//! impl nvtx_tool::Tool for Marks {
//!     fn mark(&self, _: &nvtx_tool::Event<'_>) {
//!         self.0.fetch_add(1, Relaxed);
//!     }
//! }
//!
//! let marks = nvtx_tool::install("marks", Marks::default())?;
//! nvtx::mark!("checkpoint");
//! assert_eq!(marks.0.load(Relaxed), 1);
//! # Ok::<(), nvtx_tool::ToolStatus>(())
//! ```
//!
//! A client's mistakes are survived and counted as [`Fault`]s. What is valid but not decoded is
//! counted as [`Unsupported`]. The sync and memory functions do not reach a tool.

mod adapter;
mod balance;
mod callbacks;
mod capture;
mod clients;
mod clock;
mod counted;
mod decode;
mod event;
mod fault;
mod halves;
mod handshake;
mod host;
mod receiver;
mod registry;
mod scope;
mod text;
mod tool;
mod unsupported;

pub use capture::{Capture, CaptureHandle, Captured, Entered, Kind, Record, capture};
pub use clock::now;
pub use event::{Amendment, Category, Deferred, Domain, Event, Field, Sample, Value};
pub use fault::Fault;
pub use host::install;
pub use nvtx_sys::{ToolSource, ToolStatus};
pub use tool::Tool;
pub use unsupported::Unsupported;

/// The calling thread's native id, as [`Tool::name_thread`] gets it.
pub fn thread_id() -> u32 {
    nvtx_support::os::thread_id()
}

/// For `export_tool!`, and for the recorder, which is released in step. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::callbacks::with_call;
    /// Where this crate's source is, for the command's build script.
    pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

    pub use crate::clients::{early_thread_name, for_each_client, remove_client, rust_thread_name};
    pub use crate::clock::cycles;
    pub use crate::decode::counter::Counter;
    pub use crate::decode::flat::Flat;
    pub use crate::decode::payload::{FlatPayloads, Payloads};
    pub use crate::decode::roles::Attributes;
    pub use crate::decode::visitor::{Item, Visitor};
    pub use crate::halves::{Half, Halves, Joined};
    pub use crate::host::{serve, serve_extension};
    pub use crate::receiver::{Call, Name, Number, Reading, Receiver, Values, When};
    pub use crate::registry::{DomainId, category_changes, register_string};
    pub use crate::text::Text;
    pub use nvtx_sys::{NvtxGetExportTableFunc_t, nvtxExtModuleInfo_t};

    /// The entry points for a `Receiver`.
    pub mod handshake {
        pub use crate::handshake::{serve_core, serve_extension};
    }
}
