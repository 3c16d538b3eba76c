//! The client crates, judged by what a tool receives. One binary, so that it links once.
#![allow(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    clippy::redundant_closure
)]

mod annotate;
mod compat;
mod counters;
mod deferred;
mod events;
#[cfg(unix)]
mod fork;
mod hostile_places;
mod hostile_tools;
mod large_inputs;
mod objects;
mod payloads;
mod plain_mode;
mod plugins;
mod search;
mod switch;
mod text;
