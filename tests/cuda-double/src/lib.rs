//! A double of the CUDA driver, which unmodified cudarc can load. It encodes our reading of CUDA's
//! rules and proves nothing about hardware.
//!
//! Streams are asynchronous in time: work is given its place on a stream's timeline, and an event
//! completes when the real clock gets there. Streams share in-order queues, work takes time to
//! reach them, and the GPU's clock is offset and drifts: see `settings`. Breaking a rule ends
//! the process with a message and status 99.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case)]

mod api;
mod control;
mod gpu;
mod settings;
