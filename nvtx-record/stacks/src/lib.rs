//! Unwinds the stacks of another process on x86-64 Linux, and names their frames. Nothing that it
//! reads is trusted, and a frame that is in doubt ends its stack.
//!
//! This crate is released in step with `nvtx-record`, and has no stable API.
#![cfg(target_os = "linux")]

mod image;
mod own_code;
mod symbols;
mod unwind;
mod x86_64;

pub use image::{Image, Rule};
pub use symbols::{Symbol, describe};
pub use unwind::{Memory, Registers, unwind};
