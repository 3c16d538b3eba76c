//! The door for `nvtx-record attach`. Without the feature `attach`, a program has none of this.
//!
//! The command writes a request into the `control` block, and sets the gate to "ask". The next call
//! site may be anywhere: under any of the program's locks, on a nearly full stack, or in a signal
//! handler. So it only starts a `helper` thread, which carries out the `request`.
#![allow(unsafe_code)]

pub mod control;
mod helper;
mod plugin;
mod request;

pub(crate) use helper::hand_over;
pub use helper::serve_for_ever;
