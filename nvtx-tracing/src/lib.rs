//! Shows `tracing` spans and events in Nsight Systems and other NVTX tools.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(nvtx_tracing::layer()).init();
//!
//! let _span = tracing::info_span!("step", batch = 7).entered(); // a range
//! tracing::warn!(loss = 9.5, "diverging"); // a mark
//! ```
//!
//! Each entry of a span is a push/pop range with the span's name, in a domain called `tracing`.
//! Each event is a mark with its message. Fields travel as typed payloads, and threads get their
//! Rust names. [`builder`] changes the defaults. A program that wants only profiling can call
//! [`init`] instead.
//!
//! With no tool attached, the layer switches on no call site and hides none from other layers. To
//! keep it so, give a filter to [`Builder::filter`], not to `with_filter`.
//!
//! These fields set an attribute of the range or mark:
//!
//! | Field | Value |
//! |---|---|
//! | `nvtx.name` | Text to use as the name. It is not registered, so it cannot start a capture. |
//! | `nvtx.color` | `"teal"`, `"#008080"`, `0x008080` or `0xFF008080` |
//! | `nvtx.category` | A number |
//! | `nvtx.payload` | A number. Beside other fields it is sent as one of them. |
//!
//! A value that does not fit stays an ordinary field. Without `nvtx.color`, errors are red,
//! warnings are orange, and each other call site has a cool colour that is the same in every run.

mod attach;
mod builder;
mod callsite;
mod fields;
mod idle;
mod layer;
mod lock;
mod number;
#[cfg(feature = "cudarc")]
mod on_stream;
mod options;
mod slots;
mod spans;
mod stack;
#[cfg_attr(not(feature = "cudarc"), path = "no_stream.rs")]
mod stream;
mod subscriber;

pub use attach::allow_attach;
pub use builder::{Builder, NoFilter, builder};
#[cfg(feature = "cudarc")]
pub use on_stream::StreamSpan;
pub use options::{Domains, Fields, Spans};
pub use subscriber::NvtxSubscriber;

use tracing_core::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

/// The layer with its defaults.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> Box<dyn Layer<S> + Send + Sync> {
    builder().build()
}

/// Makes our own subscriber the program's, for one that wants only profiling.
///
/// It shows the same as the [`layer()`], at a fraction of the cost, and with no tool a span costs
/// no more than one that its level disables. If the program has a subscriber already, this does
/// nothing but say so under `NVTX_LOG`.
///
/// ```standalone_crate
/// nvtx_tracing::init();
/// let _span = tracing::info_span!("step", batch = 7).entered();
/// ```
pub fn init() {
    builder().init();
}
