//! Counters and their samples.

use super::extensions::register_in;
use crate::decode::payload::Payloads;
use crate::decode::roles::time_on;
use crate::decode::semantics::Semantics;
use crate::decode::{array, read, read_sized, text};
use crate::fault::{Fault, OrFault};
use crate::receiver::{Number, Receiver, Values};
use crate::registry::{COUNTERS, Counter, DomainId};
use nvtx_sys::*;
use std::ffi::c_void;

pub(super) unsafe extern "C" fn register_counter(domain: nvtxDomainHandle_t, from: *const nvtxCounterAttr_t) -> u64 {
    register_in(domain, |domain| {
        let counter = read_sized(nvtxCounterAttr_t::ZERO, from)?;
        let Semantics { clock, unit, limits, .. } = Semantics::read(counter.semantics);
        let name = text::optional(counter.name).or_fault(Fault::NullPointer).unwrap_or("");
        COUNTERS.add(domain, counter.counterId, Counter { name, schema: counter.schemaId, unit, limits, clock })
    })
}

fn find(domain: nvtxDomainHandle_t, id: u64) -> Option<(DomainId, &'static Counter)> {
    let domain = DomainId::of(domain);
    Some((domain, COUNTERS.get(domain, id).or_fault(Fault::UnknownHandle)?))
}

fn sample_number<R: Receiver>(domain: nvtxDomainHandle_t, id: u64, number: Number) {
    if let Some((domain, counter)) = find(domain, id) {
        R::sample(domain, counter, None, Values::Number(number));
    }
}

pub(super) unsafe extern "C" fn sample_integer<R: Receiver>(domain: nvtxDomainHandle_t, id: u64, value: i64) {
    sample_number::<R>(domain, id, Number::Signed(value));
}

pub(super) unsafe extern "C" fn sample_float<R: Receiver>(domain: nvtxDomainHandle_t, id: u64, value: f64) {
    sample_number::<R>(domain, id, Number::Float(value));
}

pub(super) unsafe extern "C" fn sample_bytes<R: Receiver>(
    domain: nvtxDomainHandle_t,
    id: u64,
    values: *const c_void,
    size: usize,
) {
    if let Some((domain, counter)) = find(domain, id) {
        let payloads = Payloads::record(domain, counter.schema, array(values.cast(), size), &[]);
        R::sample(domain, counter, None, Values::Payloads(&payloads));
    }
}

pub(super) unsafe extern "C" fn sample_nothing<R: Receiver>(domain: nvtxDomainHandle_t, id: u64, reason: u8) {
    if reason == NVTX_COUNTER_SAMPLE_ZERO {
        sample_number::<R>(domain, id, Number::Signed(0));
    }
}

pub(super) unsafe extern "C" fn sample_batch<R: Receiver>(domain: nvtxDomainHandle_t, from: *const nvtxCounterBatch_t) {
    let Some(batch) = read(from) else { return };
    let Some((domain, counter)) = find(domain, batch.counterId) else { return };
    let times = array(batch.timestamps, if batch.timestamps.is_null() { 0 } else { batch.timestampsSize / 8 });
    let all = Payloads::record(domain, counter.schema, array(batch.counters.cast(), batch.countersSize), &[]);
    let samples = || std::iter::repeat(()).scan(all, |rest, ()| rest.take_record());
    // The first time and the interval, for a batch whose samples are evenly spaced.
    let spacing = match (batch.flags >> 32 << 32, times) {
        (NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR, &[begin, interval]) => Some((begin, interval)),
        (NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR, &[end, interval]) => {
            Some((end.saturating_sub(interval.saturating_mul(samples().count() as i64 - 1)), interval))
        }
        _ => None,
    };
    for (index, sample) in samples().enumerate() {
        let spaced = spacing.map(|(first, interval)| first.saturating_add(interval.saturating_mul(index as i64)));
        let given = spaced.or(times.get(index).copied()).map(|time| time_on(domain, counter.clock, time));
        R::sample(domain, counter, given.or_else(|| sample.roles().start), Values::Payloads(&sample));
    }
}
