//! Turns logs into a trace and a report, a chunk at a time, in three stages that know nothing of
//! the next: a reader for each format (`read`), a replay that pairs ranges up (`replay`), and the
//! sinks that make something of them (`sink`).
//!
//! Two traits join the stages. A reader speaks to `model::Events`, and the replay to `sink::Sink`.
//!
//! This crate is released in step with `nvtx-record`, and has no stable API.

mod clocks;
mod conversion;
mod device_ranges;
mod error;
#[cfg(test)]
mod fuzz;
mod model;
pub mod numbers;
mod process_table;
mod profile;
mod read;
mod replay;
mod report;
mod row_names;
pub mod samples;
mod selection;
mod sink;
mod spent;

pub use conversion::{Conversion, Converted};
pub use error::Error;
pub use read::{Drain, LiveLog, Logs, OpenLogs, Overdue, copy_log};
pub use report::{CallTree, Kind, OpenRange, Report, Row, Times, json, text};
pub use sink::{Split, TraceSize};
