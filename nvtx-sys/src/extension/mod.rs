//! Our extension of NVTX: all that our client and our recorder say to each other beyond it.
//!
//! The client has one more export table, which a tool gets only by asking for [`EXPORT_TABLE_ID`].
//! Our tools ask, and the recorder answers with a table of its own. NVIDIA's clients give null, and
//! other tools never ask, so neither sees a difference.
//!
//! The two sides may come from different releases. Each checks the other's [`Header`], and if that
//! is not its own, both keep to plain NVTX.
#![allow(unsafe_code)]

mod client;
pub mod early;
mod tables;
pub mod unseen;

pub(crate) use client::CLIENT;
pub use client::recorder;
pub use tables::*;
