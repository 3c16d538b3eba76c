//! Hands deferred events to the tool, singly or in runs.
#![allow(unsafe_code)]

use super::Track;
use super::record::{Encoded, Times};
use crate::call::{Action, Mark};
use crate::event::Event;
use crate::payload::IntoPayload;
use crate::payload::set::{AlignedBytes, OwnedPayload, SetPayload};
use crate::registry::{to_bits, to_handle};
use nvtx_support::contain;
use nvtx_sys::__private::Attached;
use nvtx_sys::*;

/// A run is sent once it has grown to this many bytes.
const MAX_RUN: usize = 32 << 10;

/// What the records of one call must share.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    tool: Attached,
    domain: u64,
    schema: u64,
    scope: u64,
}

/// The records of the run that a batch has not sent yet.
#[derive(Debug, Default)]
pub(super) struct Queue {
    run: Option<Run>,
    records: AlignedBytes,
}

thread_local! {
    static SUBMITTING: core::cell::Cell<bool> = const { core::cell::Cell::new(false) };
}

/// Submitting may allocate, so an event from the allocator meanwhile is dropped, or there would be
/// no end.
#[inline(always)]
fn unless_submitting(work: impl FnOnce()) {
    if !SUBMITTING.replace(true) {
        contain(work);
        SUBMITTING.set(false);
    }
}

#[inline(never)]
pub(super) fn submit<P: IntoPayload>(
    tool: Attached,
    queue: Option<&mut Queue>,
    track: Option<&'static Track>,
    event: Event<'_, P>,
    times: Times,
) {
    unless_submitting(|| {
        deliver(
            tool,
            queue,
            track,
            event.payload(()),
            event.payload.keep(),
            times,
        )
    });
}

#[inline(never)]
fn deliver(
    tool: Attached,
    queue: Option<&mut Queue>,
    track: Option<&'static Track>,
    event: Event<'_>,
    payload: OwnedPayload,
    times: Times,
) {
    let target = event.domain.target(tool);
    let fields = payload.into_fields();
    let (single, batch) = (tool.nvtxEventSubmit(), tool.nvtxEventBatchSubmit());
    let record = if single.is_some() || batch.is_some() {
        Encoded::new(target, track, &event, &fields, &times)
    } else {
        None
    };
    let Some(record) = record else {
        return match times.end {
            Some(end) => Mark.perform(
                tool,
                event.payload(end.saturating_duration_since(times.start).as_nanos() as u64),
            ),
            None => Mark.perform(tool, event.payload(SetPayload(&fields, None))),
        };
    };
    match single {
        Some(send) if queue.is_none() || batch.is_none() => {
            let mut whole = AlignedBytes::default();
            let bytes = if fields.is_empty() {
                record.header.bytes()
            } else {
                record.write(&fields, &mut whole);
                whole.bytes()
            };
            let data = nvtxPayloadData_t {
                schemaId: record.schema,
                size: bytes.len(),
                payload: bytes.as_ptr().cast(),
            };
            // SAFETY: the bytes are one record of that schema, and live through the call.
            unsafe { send(target.handle, &raw const data, 1) }
        }
        _ => {
            let mut own = Queue::default();
            let queue = queue.unwrap_or(&mut own);
            let run = Run {
                tool,
                domain: to_bits(target.handle),
                schema: record.schema,
                scope: record.header.scope,
            };
            if queue.run != Some(run) || queue.records.bytes().len() >= MAX_RUN {
                queue.flush();
            }
            queue.run = Some(run);
            record.write(&fields, &mut queue.records);
        }
    }
}

impl Queue {
    #[cold]
    fn flush(&mut self) {
        // In a forked child the run is the parent's to send.
        if let Some(run) = self
            .run
            .take()
            .filter(|run| Attached::present() == Some(run.tool))
            && let Some(send) = run.tool.nvtxEventBatchSubmit()
        {
            let batch = nvtxEventBatch_t {
                eventSchemaId: run.schema,
                size: self.records.bytes().len(),
                events: self.records.bytes().as_ptr().cast(),
                scope: run.scope,
                flags: NVTX_BATCH_FLAG_UNSORTED,
                ..nvtxEventBatch_t::ZERO
            };
            // SAFETY: the bytes are whole records of that schema, and live through the call.
            unsafe { send(to_handle(run.domain), &raw const batch) }
        }
        self.records.clear();
    }
}

impl Drop for Queue {
    #[inline(always)]
    fn drop(&mut self) {
        if self.run.is_some() {
            self.flush();
        }
    }
}
