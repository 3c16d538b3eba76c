//! Tell NVIDIA's profilers what a Rust program is doing, in pure Rust. With no profiler attached,
//! a call site is one load and a branch, so the annotations can stay in production.
//!
//! ```
//! static IO: nvtx::Domain = nvtx::Domain::new("io");
//!
//! fn step(batch: u32, bytes: u64) {
//!     nvtx::scope!("step {batch}"); // until the block ends
//!     {
//!         nvtx::scope!(domain: IO, color: nvtx::Color::TEAL, payload: bytes, "read");
//!     }
//!     let _guard = nvtx::range!("kernel"); // until the guard is dropped, on any thread
//!     nvtx::mark!("launched");
//! }
//!
//! nvtx::name_thread!("trainer");
//! step(0, 4096);
//! println!("{}", nvtx::status()); // which tool is attached, or why none is
//! ```
//!
//! Run the program under `nsys profile -t nvtx` or `nvtx-record run` to see the ranges.
//!
//! | To show | Use |
//! |---|---|
//! | A block, a stretch of time or a moment | [`scope!`], [`range!`], [`mark!`], or [`plain`] functions with an [`Event`] |
//! | A function or future | `#[annotate]`, [`FutureExt`] |
//! | Values | [`Payload`](trait@Payload), [`Counter`] |
//! | Work timed elsewhere | [`deferred`], and `cuda` for CUDA streams |
//! | Locks, objects and memory pools | [`sync`], [`resource`], [`memory`] |
//!
//! The macros evaluate their arguments only under a tool. A function's arguments are always
//! evaluated, though `format_args!` formats nothing till it is needed. For costly ones there are
//! [`Lazy`], [`Counter::sample_with`] and [`Domain::is_enabled`].
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `attach` (default) | The door for `nvtx-record attach`, on Linux |
//! | `macros` (default) | `#[annotate]` and `#[derive(Payload)]` |
//! | `parking_lot` | `sync::Mutex` |
//! | `cuda` | `cuda`: ranges around work on raw CUDA streams |
//! | `cudarc` | the same, safely, for cudarc's types |
//!
//! # Tools that know only names
//!
//! With `NVTX_PLAIN=1`, marks and ranges use only NVTX's plain `A` functions, as `nvtx` 1.3 does.
//!
//! # Switching it off
//!
//! [`set_enabled`] switches events off and on while the program runs.
//! `NVTX_DISABLE=1` keeps any tool from attaching. `RUSTFLAGS="--cfg nvtx_disable"` compiles every
//! call site to nothing, with the same types. That is not a feature because any one dependency
//! could then silence the whole program.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod call;
mod category;
mod color;
mod compat;
mod counter;
mod domain;
mod event;
mod guard;
mod macros;
mod name;
mod origin;
mod owned;
mod payload;
mod per_domain;
mod recorder;
mod registry;
mod site;
mod span;
mod status;
mod string;
mod text;
mod thread;

#[cfg(feature = "cuda")]
pub mod cuda;
pub mod deferred;
pub mod future;
pub mod memory;
pub mod plain;
pub mod resource;
pub mod sync;

pub use category::{Category, CategoryRef};
pub use color::Color;
pub use counter::Counter;
pub use domain::Domain;
pub use event::{Event, Lazy};
pub use future::FutureExt;
pub use guard::{RangeGuard, ScopeGuard};
pub use name::Name;
#[cfg(feature = "macros")]
pub use nvtx_macros::{Payload, annotate};
/// The raw functions and types under their C names.
pub use nvtx_sys as sys;
pub use nvtx_sys::{ToolSource, ToolStatus};
pub use payload::correlation::Correlation;
pub use payload::{IntoPayload, Payload};
pub use status::{Status, is_attached, set_enabled, status};
pub use string::RegisteredString;
pub use text::{MAX_FIELD_LEN, MAX_NAME_LEN};

/// For the macros and `nvtx-tracing`. Only the six functions that begin with `_` are here to stay:
/// crates written for `nvtx` 1.3 call them.
#[doc(hidden)]
pub mod __private {
    pub use crate::call::{Mark, Push, Start};
    pub use crate::compat::*;
    #[cfg(feature = "cuda")]
    pub use crate::cuda::kept::{SharedRange, SharedStream};
    #[cfg(feature = "cuda")]
    pub use crate::cuda::{device::Device, launch::Launch};
    pub use crate::future::for_macros::polls;
    pub use crate::name::name_at;
    pub use crate::origin::NameSite;
    pub use crate::owned::{Keep, OwnedEvent};
    pub use crate::payload::field::{Element, FieldType, Shape, Visitor, visit};
    pub use crate::payload::scalar::Scalar;
    pub use crate::payload::schema::{EnumType, Field, Schema};
    pub use crate::payload::set::{FieldSet, SetPayload};
    pub use crate::payload::structured::Size;
    pub use crate::site::{
        CachedSite, category, color, domain, function_name, is_plain, keep_for_later, payload,
        send_formatted, send_function,
    };
    pub use crate::string::string_with_origin;
    pub use crate::text::Source;
    pub use crate::thread::{is_tool_present, name_thread_by_default};
    pub use nvtx_sys::__private::Attached;

    /// What only our recorder is told.
    pub mod recorder {
        pub use crate::recorder::*;
        pub use crate::span::*;
    }
}
