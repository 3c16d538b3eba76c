//! Schemas, scopes, clocks, deferred events and counters.

use crate::decode::attributes::Parts;
use crate::decode::schema::{self, Semantics};
use crate::decode::{array, payload, read, sized, text};
use crate::fault::{Fault, OrFault};
use crate::host::{register, with_tool};
use crate::registry::{self, CLOCKS, COUNTERS, Counter, SCOPES};
use crate::{Deferred, Domain, Field, Sample, Tool, Value};
use nvtx_sys::*;
use std::ffi::c_void;

/// Runs a registration in a domain. 0 is failure.
fn register_in(domain: nvtxDomainHandle_t, work: impl FnOnce(Domain) -> Option<u64>) -> u64 {
    register(|| work(registry::domain(domain))).flatten().unwrap_or(0)
}

/// Reads a struct that begins with its size.
unsafe fn read_sized<T: Copy>(zero: T, from: *const T) -> Option<T> {
    Some(sized(zero, from, read(from.cast::<usize>())?))
}

pub(super) unsafe extern "C" fn is_enabled(domain: nvtxDomainHandle_t) -> u8 {
    with_tool(|tool, _| tool.wants(registry::domain(domain))).unwrap_or(true).into()
}

pub(super) unsafe extern "C" fn timestamp() -> i64 {
    crate::now() as i64
}

pub(super) unsafe extern "C" fn register_schema(
    domain: nvtxDomainHandle_t,
    from: *const nvtxPayloadSchemaAttr_t,
) -> u64 {
    register_in(domain, |domain| schema::register_schema(domain, from).or_fault(Fault::BadPayload))
}

pub(super) unsafe extern "C" fn register_enum(domain: nvtxDomainHandle_t, from: *const nvtxPayloadEnumAttr_t) -> u64 {
    register_in(domain, |domain| schema::register_enum(domain, from).or_fault(Fault::BadPayload))
}

pub(super) unsafe extern "C" fn register_scope(domain: nvtxDomainHandle_t, from: *const nvtxScopeAttr_t) -> u64 {
    register_in(domain, |domain| {
        let scope = read_sized(nvtxScopeAttr_t::ZERO, from)?;
        let mut name = SCOPES.get(domain, scope.parentScope).map_or_else(String::new, |parent| format!("{parent}/"));
        let mut path = text::optional(scope.path).unwrap_or("").trim_start_matches('/').chars();
        while let Some(c) = path.next() {
            name.extend(if c == '\\' { path.next() } else { Some(c) });
        }
        Some(SCOPES.add(domain, scope.scopeId, registry::intern(&name)))
    })
}

pub(super) unsafe extern "C" fn register_clock(domain: nvtxDomainHandle_t, from: *const nvtxTimeDomainAttr_t) -> u64 {
    register_in(domain, |domain| read(from).map(|clock| CLOCKS.add(domain, clock.timeDomainId, clock.timestampTypeId)))
}

fn deliver(tool: &dyn Tool, domain: Domain, parts: &Parts<'_>, default_scope: u64) {
    let start = parts.start.or_fault(Fault::UnknownClock).or(parts.end).unwrap_or_else(crate::now);
    let track = SCOPES.get(domain, parts.scope).or_else(|| SCOPES.get(domain, default_scope)).copied();
    tool.deferred(&Deferred { event: parts.event(domain), start, end: parts.end.map(|end| end.max(start)), track });
}

pub(super) unsafe extern "C" fn submit(domain: nvtxDomainHandle_t, list: *const nvtxPayloadData_t, count: usize) {
    with_tool(|tool, _| {
        let (domain, mut parts) = (registry::domain(domain), Parts::default());
        payload::read_all(&mut parts, domain, list, count);
        deliver(tool, domain, &parts, NVTX_SCOPE_NONE);
    });
}

/// Decodes records of one schema that lie back to back.
unsafe fn for_each_record(
    domain: Domain,
    schema: u64,
    mut bytes: &[u8],
    others: &[nvtxPayloadData_t],
    mut each: impl FnMut(Parts<'_>),
) {
    while !bytes.is_empty() {
        let mut parts = Parts::default();
        let Some(size @ 1..) = payload::read_one(&mut parts, domain, schema, bytes, others, false) else { return };
        each(parts);
        bytes = bytes.get(size..).unwrap_or_default();
    }
}

pub(super) unsafe extern "C" fn submit_batch(domain: nvtxDomainHandle_t, from: *const nvtxEventBatch_t) {
    with_tool(|tool, _| {
        let (domain, batch) = (registry::domain(domain), read(from)?);
        let flexible = nvtxPayloadData_t {
            schemaId: 0,
            size: batch.flexDataSize,
            payload: batch.flexData.wrapping_byte_add(batch.flexDataOffset),
        };
        let events = array(batch.events.cast(), batch.size);
        for_each_record(domain, batch.eventSchemaId, events, &[flexible], |parts| {
            deliver(tool, domain, &parts, batch.scope)
        });
        Some(())
    });
}

pub(super) unsafe extern "C" fn register_counter(domain: nvtxDomainHandle_t, from: *const nvtxCounterAttr_t) -> u64 {
    register_in(domain, |domain| {
        let counter = read_sized(nvtxCounterAttr_t::ZERO, from)?;
        let Semantics { clock, unit, limits, .. } = Semantics::read(counter.semantics);
        let name = text::optional(counter.name).or_fault(Fault::NullPointer).unwrap_or("");
        Some(COUNTERS.add(domain, counter.counterId, Counter { name, schema: counter.schemaId, unit, limits, clock }))
    })
}

/// Runs `work` with a counter and a way to deliver its samples.
fn with_counter(
    domain: nvtxDomainHandle_t,
    id: u64,
    work: impl FnOnce(Domain, &Counter, &dyn Fn(Option<u64>, &[Field])),
) {
    with_tool(|tool, _| {
        let domain = registry::domain(domain);
        if let Some(counter @ &Counter { name, unit, limits, .. }) =
            COUNTERS.get(domain, id).or_fault(Fault::UnknownHandle)
        {
            work(domain, counter, &|time, values| tool.sample(&Sample { domain, name, unit, limits, time, values }));
        }
    });
}

pub(super) unsafe extern "C" fn sample_number<T: Into<Value>>(domain: nvtxDomainHandle_t, id: u64, value: T) {
    with_counter(domain, id, |_, _, deliver| deliver(None, &[Field { name: "", value: value.into() }]));
}

pub(super) unsafe extern "C" fn sample_bytes(domain: nvtxDomainHandle_t, id: u64, values: *const c_void, size: usize) {
    with_counter(domain, id, |domain, counter, deliver| {
        let mut parts = Parts::default();
        if payload::read_one(&mut parts, domain, counter.schema, array(values.cast(), size), &[], true).is_some() {
            deliver(None, &parts.fields);
        }
    });
}

pub(super) unsafe extern "C" fn sample_nothing(domain: nvtxDomainHandle_t, id: u64, reason: u8) {
    if reason == NVTX_COUNTER_SAMPLE_ZERO {
        sample_number(domain, id, 0_i64);
    }
}

pub(super) unsafe extern "C" fn sample_batch(domain: nvtxDomainHandle_t, from: *const nvtxCounterBatch_t) {
    let Some(batch) = read(from) else { return };
    with_counter(domain, batch.counterId, |domain, counter, deliver| {
        let times = array(batch.timestamps, if batch.timestamps.is_null() { 0 } else { batch.timestampsSize / 8 });
        let mut samples = Vec::new();
        for_each_record(domain, counter.schema, array(batch.counters.cast(), batch.countersSize), &[], |parts| {
            samples.push((parts.start, parts.fields))
        });
        for (index, (own_time, values)) in samples.iter().enumerate() {
            let step = |from: i64, interval: i64, steps: i64| Some(from.saturating_add(interval.saturating_mul(steps)));
            let time = match (batch.flags >> 32 << 32, times) {
                (NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR, &[begin, interval]) => {
                    step(begin, interval, index as i64)
                }
                (NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR, &[end, interval]) => {
                    step(end, interval, index as i64 + 1 - samples.len() as i64)
                }
                _ => times.get(index).copied(),
            };
            deliver(time.map(|time| payload::time_on(domain, counter.clock, time)).or(*own_time), values);
        }
    });
}
