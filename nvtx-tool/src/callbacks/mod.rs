//! The functions that go in a client's slots.
//!
//! Each is `unsafe`, as a whole, for one reason: it trusts the client's pointers as far as `decode`
//! does.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod counters;
mod deferred;
mod events;
mod extensions;
mod names;
mod submission;

pub use events::with_call;

use crate::receiver::Receiver;
use nvtx_sys::__private::{FUNCTIONS, Module, signatures};
use nvtx_sys::wchar_t;
use std::ffi::c_char;

/// Gives each of a module's slots that we fill, with its function.
pub(crate) fn for_each_callback<R: Receiver>(
    module: Module,
    mut fill: impl FnMut(usize, *const ()),
) {
    macro_rules! callbacks {
        ($($name:ident: $function:expr,)*) => {
            // The cast checks each function against its slot's signature.
            [$((stringify!($name), $function as signatures::$name as *const ()),)*]
        };
    }
    use {counters::*, deferred::*, events::*, extensions::*, names::*};
    let callbacks = callbacks! {
        nvtxMarkEx: global::<R, Mark>,
        nvtxMarkA: by_name::<R, Mark, c_char>,
        nvtxMarkW: by_name::<R, Mark, wchar_t>,
        nvtxDomainMarkEx: in_domain::<R, Mark>,
        nvtxMarkPayload: by_payloads::<R, Mark>,
        nvtxRangePushEx: global::<R, Push>,
        nvtxRangePushA: by_name::<R, Push, c_char>,
        nvtxRangePushW: by_name::<R, Push, wchar_t>,
        nvtxDomainRangePushEx: in_domain::<R, Push>,
        nvtxRangePushPayload: by_payloads::<R, Push>,
        nvtxRangeStartEx: global::<R, Start>,
        nvtxRangeStartA: by_name::<R, Start, c_char>,
        nvtxRangeStartW: by_name::<R, Start, wchar_t>,
        nvtxDomainRangeStartEx: in_domain::<R, Start>,
        nvtxRangeStartPayload: by_payloads::<R, Start>,
        nvtxRangePop: pop::<R>,
        nvtxDomainRangePop: pop_in_domain::<R>,
        nvtxRangePopPayload: pop_with_payloads::<R>,
        nvtxRangeEnd: end::<R>,
        nvtxDomainRangeEnd: end_in_domain::<R>,
        nvtxRangeEndPayload: end_with_payloads::<R>,
        nvtxDomainCreateA: create_domain::<R, c_char>,
        nvtxDomainCreateW: create_domain::<R, wchar_t>,
        nvtxDomainRegisterStringA: register_string::<c_char>,
        nvtxDomainRegisterStringW: register_string::<wchar_t>,
        nvtxNameCategoryA: name_category::<R, c_char>,
        nvtxNameCategoryW: name_category::<R, wchar_t>,
        nvtxDomainNameCategoryA: name_category_in_domain::<R, c_char>,
        nvtxDomainNameCategoryW: name_category_in_domain::<R, wchar_t>,
        nvtxNameOsThreadA: name_thread::<R, c_char>,
        nvtxNameOsThreadW: name_thread::<R, wchar_t>,
        nvtxDomainResourceCreate: create_resource::<R>,
        nvtxDomainIsEnabled: is_enabled::<R>,
        nvtxTimestampGet: timestamp,
        nvtxPayloadSchemaRegister: register_schema,
        nvtxPayloadEnumRegister: register_enum,
        nvtxScopeRegister: register_scope,
        nvtxTimeDomainRegister: register_clock,
        nvtxTimerSource: timer_source,
        nvtxTimerSourceWithData: timer_source_with_data,
        nvtxTimeSyncPoint: sync_point,
        nvtxTimeSyncPointTable: sync_points,
        nvtxTimestampConversionFactor: conversion_factor,
        nvtxEventSubmit: submit::<R>,
        nvtxEventBatchSubmit: submit_batch::<R>,
        nvtxCounterRegister: register_counter,
        nvtxCounterSampleInt64: sample_integer::<R>,
        nvtxCounterSampleFloat64: sample_float::<R>,
        nvtxCounterSample: sample_bytes::<R>,
        nvtxCounterSampleNoValue: sample_nothing::<R>,
        nvtxCounterBatchSubmit: sample_batch::<R>,
    };
    for (name, function) in callbacks.into_iter().chain(object_namers::<R>()) {
        if let Some(line) = FUNCTIONS
            .iter()
            .find(|line| line.name == name && line.module == module)
        {
            fill(line.slot, function);
        }
    }
}
