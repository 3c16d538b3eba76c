//! A double of the CUDA driver, which unmodified cudarc can load. It encodes our reading of CUDA's
//! rules and proves nothing about hardware.
//!
//! Streams are asynchronous in time: work is given its place on a stream's timeline, and an event
//! completes when the real clock gets there. Streams share queues, in which kernels of different
//! streams overlap unless an event with timing stands between them. Work takes time to reach a
//! queue, and the GPU's clock is offset and drifts: see `settings`. Breaking a rule ends the process
//! with a message and status 99.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case)]

mod api;
mod control;
mod gpu;
mod settings;
