//! The registration of schemas, scopes and clocks.

use crate::clock::sources::Provider;
use crate::clock::synced;
use crate::decode::{array, enum_schema, read, read_sized, schema};
use crate::fault::{Fault, OrFault};
use crate::receiver::Receiver;
use crate::registry::DomainId;
use crate::scope;
use crate::text;
use nvtx_support::contain;
use nvtx_sys::*;
use std::ffi::c_void;

/// Runs a registration in a domain. 0 is failure.
pub(super) fn register_in(
    domain: nvtxDomainHandle_t,
    work: impl FnOnce(DomainId) -> Option<u64>,
) -> u64 {
    contain(|| work(DomainId::of(domain)))
        .flatten()
        .unwrap_or(0)
}

pub(super) unsafe extern "C" fn is_enabled<R: Receiver>(domain: nvtxDomainHandle_t) -> u8 {
    R::wants(DomainId::of(domain)).into()
}

pub(super) unsafe extern "C" fn timestamp() -> i64 {
    crate::clock::give_time()
}

pub(super) unsafe extern "C" fn register_schema(
    domain: nvtxDomainHandle_t,
    from: *const nvtxPayloadSchemaAttr_t,
) -> u64 {
    register_in(domain, |domain| schema::register(domain, from))
}

pub(super) unsafe extern "C" fn register_enum(
    domain: nvtxDomainHandle_t,
    from: *const nvtxPayloadEnumAttr_t,
) -> u64 {
    register_in(domain, |domain| enum_schema::register(domain, from))
}

pub(super) unsafe extern "C" fn register_scope(
    domain: nvtxDomainHandle_t,
    from: *const nvtxScopeAttr_t,
) -> u64 {
    register_in(domain, |domain| {
        let given = read_sized(nvtxScopeAttr_t::ZERO, from)?;
        scope::register(
            domain,
            given.scopeId,
            given.parentScope,
            text::optional(given.path).unwrap_or(""),
        )
    })
}

pub(super) unsafe extern "C" fn register_clock(
    domain: nvtxDomainHandle_t,
    from: *const nvtxTimeDomainAttr_t,
) -> u64 {
    register_in(domain, |domain| synced::register(domain, read(from)?))
}

pub(super) unsafe extern "C" fn timer_source(
    domain: nvtxDomainHandle_t,
    clock: u64,
    flags: u64,
    read: TimestampProvider,
) {
    if let Some(read) = read.or_fault(Fault::NullPointer) {
        synced::add_source(DomainId::of(domain), clock, flags, Provider::Plain(read));
    }
}

pub(super) unsafe extern "C" fn timer_source_with_data(
    domain: nvtxDomainHandle_t,
    clock: u64,
    flags: u64,
    read: TimestampProviderWithData,
    data: *mut c_void,
) {
    if let Some(read) = read.or_fault(Fault::NullPointer) {
        synced::add_source(
            DomainId::of(domain),
            clock,
            flags,
            Provider::WithData(read, data.expose_provenance()),
        );
    }
}

pub(super) unsafe extern "C" fn sync_point(
    domain: nvtxDomainHandle_t,
    from: u64,
    to: u64,
    src: i64,
    dst: i64,
) {
    synced::add_points(
        DomainId::of(domain),
        [from, to],
        &[nvtxSyncPoint_t { src, dst }],
    );
}

pub(super) unsafe extern "C" fn sync_points(
    domain: nvtxDomainHandle_t,
    from: u64,
    to: u64,
    points: *const nvtxSyncPoint_t,
    count: usize,
) {
    synced::add_points(DomainId::of(domain), [from, to], array(points, count));
}

pub(super) unsafe extern "C" fn conversion_factor(
    domain: nvtxDomainHandle_t,
    from: u64,
    to: u64,
    slope: f64,
    src: i64,
    dst: i64,
) {
    synced::add_factor(DomainId::of(domain), [from, to], slope, [src, dst]);
}
