//! All that the payload, counter and semantics headers let a client say, as a `Capture` sees it.
//! The expected values follow from the headers' own definitions.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod attributes;
mod clock_mappings;
mod clocks;
mod counters;
mod layouts;
mod pointers;
mod types;

use nvtx::sys::*;
use nvtx_tests::raw::*;
use nvtx_tool::{Captured, Fault, Unsupported, capture};
use std::ptr::{null, null_mut};

const STATIC: u64 = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
const DYNAMIC: u64 = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC;
const INT32: u64 = NVTX_PAYLOAD_ENTRY_TYPE_INT32;
const INT64: u64 = NVTX_PAYLOAD_ENTRY_TYPE_INT64;
const OUR_CLOCK: u64 = NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED;

fn mark(payloads: &[nvtxPayloadData_t]) {
    unsafe { nvtxMarkPayload(null_mut(), payloads.as_ptr(), payloads.len()) }
}

/// The fields of each record, with `|` between records, and then whatever was counted.
fn shown(seen: &Captured) -> String {
    let fields = |record: &nvtx_tool::Record| {
        record
            .fields
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let records = seen
        .records
        .iter()
        .map(fields)
        .collect::<Vec<_>>()
        .join(" | ");
    let faults = seen.faults.iter().map(|fault| format!(" !{fault:?}"));
    let unsupported = seen.unsupported.iter().map(|what| format!(" ?{what:?}"));
    records + &faults.chain(unsupported).collect::<String>()
}

#[track_caller]
fn check(expected: &str, calls: impl FnOnce()) {
    assert_eq!(shown(&capture(calls)).trim(), expected);
}

#[test]
fn the_manual_names_all_that_is_not_decoded() {
    let manual = include_str!("../../../docs/decoding.md");
    let missing: Vec<_> = Unsupported::ALL
        .iter()
        .filter(|what| !manual.contains(&format!("`{what:?}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
