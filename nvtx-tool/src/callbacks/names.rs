//! Domains, registered strings, and the names of categories, threads and objects.

use super::events::with_message;
use crate::receiver::{Call, Receiver};
use crate::registry::{self, DomainId};
use crate::text::Unit;
use crate::{Fault, decode};
use nvtx_sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

pub(super) unsafe extern "system" fn create_domain<R: Receiver, U: Unit>(
    name: *const U,
) -> nvtxDomainHandle_t {
    let domain = U::text(name)
        .with_str(DomainId::create)
        .inspect(|&domain| R::create_domain(domain));
    without_provenance_mut(domain.map_or(0, DomainId::handle))
}

pub(super) unsafe extern "system" fn register_string<U: Unit>(
    domain: nvtxDomainHandle_t,
    text: *const U,
) -> nvtxStringHandle_t {
    let handle =
        U::text(text).with_str(|text| registry::register_string(DomainId::of(domain), text));
    without_provenance_mut(handle.unwrap_or(0))
}

pub(super) unsafe extern "system" fn name_category<R: Receiver, U: Unit>(id: u32, name: *const U) {
    name_category_in_domain::<R, U>(null_mut(), id, name);
}

pub(super) unsafe extern "system" fn name_category_in_domain<R: Receiver, U: Unit>(
    domain: nvtxDomainHandle_t,
    id: u32,
    name: *const U,
) {
    let domain = DomainId::of(domain);
    U::text(name).with_str(|name| {
        registry::name_category(domain, id, name);
        R::name_category(domain, id, name);
    });
}

pub(super) unsafe extern "system" fn name_thread<R: Receiver, U: Unit>(
    thread: u32,
    name: *const U,
) {
    U::text(name).with_str(|name| R::name_thread(thread, name));
}

/// The handle is null, since we keep nothing to destroy.
pub(super) unsafe extern "system" fn create_resource<R: Receiver>(
    domain: nvtxDomainHandle_t,
    from: *mut nvtxResourceAttributes_t,
) -> nvtxResourceHandle_t {
    if from.is_null() {
        Fault::NullPointer.report();
        return null_mut();
    }
    let resource = decode::sized(
        nvtxResourceAttributes_t::ZERO,
        from,
        (&raw const (*from).size).read_unaligned().into(),
    );
    let handle = match resource.identifierType {
        NVTX_RESOURCE_TYPE_GENERIC_HANDLE | NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE => {
            resource.identifier.ullValue
        }
        _ => resource.identifier.pValue.addr() as u64,
    };
    with_message(resource.messageType, resource.message, |name| {
        Call::new(DomainId::of(domain), name)
            .with_name(|name| R::name_object("Resource", handle, name));
    });
    null_mut()
}

/// The narrow and wide naming function of each CUDA and OpenCL object.
pub(super) fn object_namers<R: Receiver>() -> impl Iterator<Item = (&'static str, *const ())> {
    macro_rules! namers {
        ($($handle:ty: $($kind:ident)*;)*) => {
            [$($({
                unsafe extern "system" fn name<R: Receiver, U: Unit>(
                    handle: $handle, name: *const U
                ) {
                    let id = handle as usize as u64;
                    U::text(name).with_str(|name| R::name_object(stringify!($kind), id, name));
                }
                [
                    (concat!("nvtxName", stringify!($kind), "A"), name::<R, c_char> as *const ()),
                    (concat!("nvtxName", stringify!($kind), "W"), name::<R, wchar_t> as *const ()),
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
