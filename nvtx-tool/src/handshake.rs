//! The tool's side of the handshake: puts a receiver's callbacks in a client's slots.
#![allow(unsafe_code)]

use crate::callbacks::for_each_callback;
use crate::decode::types::note_long_double;
use crate::receiver::Receiver;
use crate::{Fault, Unsupported};
use nvtx_sys::__private::{Module, extension};
use nvtx_sys::*;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The entry points that attach `R` to the copy of `nvtx-sys` in this program.
pub(crate) fn injection<R: Receiver>() -> Injection {
    // SAFETY: our callbacks have their slots' signatures, and `attach` pins this library.
    unsafe { Injection::new(serve_core::<R>, Some(serve_extension::<R>)) }
}

/// A tool's `InitializeInjectionNvtx2`.
///
/// # Safety
/// `tables` must be a client's, by the injection protocol.
pub unsafe extern "system" fn serve_core<R: Receiver>(tables: NvtxGetExportTableFunc_t) -> c_int {
    crate::clock::start();
    Fault::send_to(R::fault);
    Unsupported::send_to(R::unsupported);
    // SAFETY: by the protocol, the table is null or begins with its size, and a module's table has
    // `size` entries, each null or a slot. A client's older tables are simply shorter.
    unsafe {
        let callbacks = tables(NVTX_ETID_CALLBACKS).cast::<NvtxExportTableCallbacks>();
        if callbacks.is_null() || (*callbacks).struct_size < size_of::<NvtxExportTableCallbacks>() {
            return 0;
        }
        let Some(get_table) = (*callbacks).GetModuleFunctionTable else {
            return 0;
        };
        crate::clients::add(tables(extension::EXPORT_TABLE_ID).cast());
        for module in Module::CLASSIC {
            let (mut table, mut size): (NvtxFunctionTable, c_uint) = (std::ptr::null_mut(), 0);
            if get_table(module.id(), &raw mut table, &raw mut size) != 0 && !table.is_null() {
                for_each_callback::<R>(module, |slot, function| {
                    if slot < size as usize && !table.add(slot).read().is_null() {
                        fill(table.add(slot).read().cast(), function);
                    }
                });
            }
        }
    }
    1
}

/// A tool's `InitializeInjectionNvtxExtension`.
///
/// # Safety
/// `module` must be a client's, by the injection protocol.
pub unsafe extern "system" fn serve_extension<R: Receiver>(
    module: *mut nvtxExtModuleInfo_t,
) -> c_int {
    // SAFETY: by the protocol, the pointers are null or valid, and a segment has `slotCount` slots.
    unsafe {
        let Some(info) = module.as_ref() else {
            return 0;
        };
        // Earlier revisions lay their structs out differently.
        let module = match (info.moduleId, info.compatId) {
            (NVTX_EXT_PAYLOAD_MODULEID, 0x103 | NVTX_EXT_PAYLOAD_COMPATID) => Module::Payload,
            (NVTX_EXT_COUNTERS_MODULEID, NVTX_EXT_COUNTERS_COMPATID) => Module::Counters,
            (NVTX_EXT_PAYLOAD_MODULEID | NVTX_EXT_COUNTERS_MODULEID, _) => {
                Unsupported::ExtensionVersion.report();
                return 0;
            }
            _ => return 0,
        };
        // The first entry of the client's table of types has the table's length.
        let types = info.extInfo.cast::<nvtxPayloadEntryTypeInfo_t>();
        if module == Module::Payload
            && types
                .as_ref()
                .is_some_and(|first| u64::from(first.size) > NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE)
        {
            note_long_double(
                types
                    .add(NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE as usize)
                    .read(),
            );
        }
        let has_slots = |segment: &&nvtxExtModuleSegment_t| {
            info.segmentsCount > 0 && !segment.functionSlots.is_null()
        };
        let Some(segment) = info.segments.as_ref().filter(has_slots) else {
            return 0;
        };
        for_each_callback::<R>(module, |slot, function| {
            if slot < segment.slotCount {
                fill(segment.functionSlots.add(slot).cast(), function);
            }
        });
    }
    1
}

/// Stores a function atomically, because the client's other threads may be reading the slot.
///
/// # Safety
/// `slot` must be one of a client's.
unsafe fn fill(slot: *mut *mut (), function: *const ()) {
    // SAFETY: a slot is an aligned pointer that the tool may write.
    unsafe { AtomicPtr::from_ptr(slot) }.store(function.cast_mut(), Relaxed);
}
