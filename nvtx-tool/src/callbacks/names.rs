//! Domains, registered strings, and the names of categories, threads and objects.

use crate::decode::attributes::Parts;
use crate::decode::text::Unit;
use crate::host::{register, with_tool};
use crate::{Fault, decode, registry};
use nvtx_sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

pub(super) unsafe extern "system" fn create_domain<U: Unit>(name: *const U) -> nvtxDomainHandle_t {
    let Some((domain, handle)) = register(|| registry::create_domain(&U::text(name))) else { return null_mut() };
    with_tool(|tool, _| tool.create_domain(domain));
    handle
}

pub(super) unsafe extern "system" fn register_string<U: Unit>(
    domain: nvtxDomainHandle_t,
    text: *const U,
) -> nvtxStringHandle_t {
    register(|| registry::register_string(registry::domain(domain), &U::text(text))).unwrap_or(null_mut())
}

pub(super) unsafe extern "system" fn name_category<U: Unit>(id: u32, name: *const U) {
    name_category_in_domain(null_mut(), id, name);
}

pub(super) unsafe extern "system" fn name_category_in_domain<U: Unit>(
    domain: nvtxDomainHandle_t,
    id: u32,
    name: *const U,
) {
    register(|| {
        let (domain, name) = (registry::domain(domain), U::text(name));
        registry::name_category(domain, id, &name);
        with_tool(|tool, _| tool.name_category(domain, id, &name));
    });
}

pub(super) unsafe extern "system" fn name_thread<U: Unit>(thread: u32, name: *const U) {
    with_tool(|tool, _| tool.name_thread(thread, &U::text(name)));
}

/// The handle is null, since we keep nothing to destroy.
pub(super) unsafe extern "system" fn create_resource(
    domain: nvtxDomainHandle_t,
    from: *mut nvtxResourceAttributes_t,
) -> nvtxResourceHandle_t {
    with_tool(|tool, _| {
        if from.is_null() {
            return Fault::NullPointer.report();
        }
        let resource =
            decode::sized(nvtxResourceAttributes_t::ZERO, from, (&raw const (*from).size).read_unaligned().into());
        let mut parts = Parts::default();
        parts.read_message(registry::domain(domain), resource.messageType, resource.message);
        let handle = match resource.identifierType {
            NVTX_RESOURCE_TYPE_GENERIC_HANDLE | NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE => {
                resource.identifier.ullValue
            }
            _ => resource.identifier.pValue.addr() as u64,
        };
        tool.name_object("Resource", handle, &parts.name);
    });
    null_mut()
}

/// The narrow and wide naming function of each CUDA and OpenCL object.
pub(super) fn object_namers() -> impl Iterator<Item = (&'static str, *const ())> {
    macro_rules! namers {
        ($($handle:ty: $($kind:ident)*;)*) => {
            [$($({
                unsafe extern "system" fn name<U: Unit>(handle: $handle, name: *const U) {
                    with_tool(|tool, _| tool.name_object(stringify!($kind), handle as usize as u64, &U::text(name)));
                }
                [
                    (concat!("nvtxName", stringify!($kind), "A"), name::<c_char> as *const ()),
                    (concat!("nvtxName", stringify!($kind), "W"), name::<wchar_t> as *const ()),
                ]
            },)*)*]
        };
    }
    let namers = namers! {
        c_int: CuDevice CudaDevice;
        *mut c_void: CuContext CuStream CuEvent CudaStream CudaEvent;
        *mut c_void: ClDevice ClContext ClCommandQueue ClMemObject ClSampler ClProgram ClEvent;
    };
    namers.into_iter().flatten()
}
