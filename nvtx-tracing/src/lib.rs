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
//! By default it shows spans of every level, and events from `INFO` up. The variable `NVTX_FILTER`
//! chooses others at record time, as in `info,candle_transformers=trace`.
//!
//! With no tool attached, the layer switches on no call site. With or without one, the other layers
//! see what they would without it. To keep it so, give a filter to [`Builder::filter`], not to
//! `with_filter`. A program that is to be attached to calls [`allow_attach`].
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
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `attach` (default) | The door for `nvtx-record attach`, on Linux |
//! | `cuda` | `StreamSpan`: GPU time for spans, on raw CUDA streams |
//! | `cudarc` | the same for cudarc's streams |
#![cfg_attr(docsrs, feature(doc_cfg))]

mod builder;
mod callsite;
mod fields;
mod filter;
mod guest;
mod handler;
mod layer;
mod log_level;
mod number;
mod options;
mod probe;
mod stack;
mod stored;
#[cfg(feature = "cuda")]
mod stream;
mod subscriber;
mod table;
#[cfg(feature = "cuda")]
mod tie;
mod to_log;
mod wake;

pub use builder::{Builder, NoFilter, builder};
pub use options::{Domains, Fields, Spans};
#[cfg(feature = "cuda")]
pub use stream::StreamSpan;
pub use subscriber::NvtxSubscriber;
pub use wake::allow_attach;

/// For the `nvtx-record` command, which is released in step. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::filter::{FILTER_VARIABLE, parse_filter};
}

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
/// nothing but say so under `NVTX_LOG`. Events that reached a `log` logger, through `tracing`'s
/// feature `log`, still do.
///
/// ```standalone_crate
/// nvtx_tracing::init();
/// let _span = tracing::info_span!("step", batch = 7).entered();
/// ```
pub fn init() {
    builder().init();
}
