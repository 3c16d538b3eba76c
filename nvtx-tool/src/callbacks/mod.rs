//! The functions that go in a client's slots.
//!
//! Each is `unsafe`, as a whole, for one reason: it trusts the client's pointers as far as `decode` does.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod events;
mod extensions;
mod names;

use nvtx_sys::{FUNCTIONS, Module, signatures, wchar_t};
use std::ffi::c_char;

/// Gives each of a module's slots that we fill, with its function.
pub(crate) fn for_each_callback(module: Module, mut fill: impl FnMut(usize, *const ())) {
    macro_rules! callbacks {
        ($($name:ident: $function:expr,)*) => {
            // The cast checks each function against its slot's signature.
            [$((stringify!($name), $function as signatures::$name as *const ()),)*]
        };
    }
    use {events::*, extensions::*, names::*};
    let callbacks = callbacks! {
        nvtxMarkEx: global::<Mark>,
        nvtxMarkA: by_name::<Mark, c_char>,
        nvtxMarkW: by_name::<Mark, wchar_t>,
        nvtxDomainMarkEx: in_domain::<Mark>,
        nvtxMarkPayload: by_payloads::<Mark>,
        nvtxRangePushEx: global::<Push>,
        nvtxRangePushA: by_name::<Push, c_char>,
        nvtxRangePushW: by_name::<Push, wchar_t>,
        nvtxDomainRangePushEx: in_domain::<Push>,
        nvtxRangePushPayload: by_payloads::<Push>,
        nvtxRangeStartEx: global::<Start>,
        nvtxRangeStartA: by_name::<Start, c_char>,
        nvtxRangeStartW: by_name::<Start, wchar_t>,
        nvtxDomainRangeStartEx: in_domain::<Start>,
        nvtxRangeStartPayload: by_payloads::<Start>,
        nvtxRangePop: pop,
        nvtxDomainRangePop: pop_in_domain,
        nvtxRangePopPayload: pop_with_payloads,
        nvtxRangeEnd: end,
        nvtxDomainRangeEnd: end_in_domain,
        nvtxRangeEndPayload: end_with_payloads,
        nvtxDomainCreateA: create_domain::<c_char>,
        nvtxDomainCreateW: create_domain::<wchar_t>,
        nvtxDomainRegisterStringA: register_string::<c_char>,
        nvtxDomainRegisterStringW: register_string::<wchar_t>,
        nvtxNameCategoryA: name_category::<c_char>,
        nvtxNameCategoryW: name_category::<wchar_t>,
        nvtxDomainNameCategoryA: name_category_in_domain::<c_char>,
        nvtxDomainNameCategoryW: name_category_in_domain::<wchar_t>,
        nvtxNameOsThreadA: name_thread::<c_char>,
        nvtxNameOsThreadW: name_thread::<wchar_t>,
        nvtxDomainResourceCreate: create_resource,
        nvtxDomainIsEnabled: is_enabled,
        nvtxTimestampGet: timestamp,
        nvtxPayloadSchemaRegister: register_schema,
        nvtxPayloadEnumRegister: register_enum,
        nvtxScopeRegister: register_scope,
        nvtxTimeDomainRegister: register_clock,
        nvtxEventSubmit: submit,
        nvtxEventBatchSubmit: submit_batch,
        nvtxCounterRegister: register_counter,
        nvtxCounterSampleInt64: sample_number::<i64>,
        nvtxCounterSampleFloat64: sample_number::<f64>,
        nvtxCounterSample: sample_bytes,
        nvtxCounterSampleNoValue: sample_nothing,
        nvtxCounterBatchSubmit: sample_batch,
    };
    for (name, function) in callbacks.into_iter().chain(object_namers()) {
        if let Some(line) = FUNCTIONS.iter().find(|line| line.name == name && line.module == module) {
            fill(line.slot, function);
        }
    }
}
