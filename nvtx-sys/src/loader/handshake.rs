//! Introduces a tool to our slots: the two export tables, then each extension.
#![allow(unsafe_code)]

use super::environment;
use super::injection::Injection;
use crate::abi::*;
use crate::slots::{EXTENSION_SLOTS, Module, Slot};
use crate::{extension, plain_mode};
use core::ffi::*;
use core::ptr::{from_ref, null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::*};
use nvtx_support::Once;

impl Injection {
    /// Runs the tool's initialisation and says whether it accepted.
    pub(crate) fn initialize(self) -> bool {
        // SAFETY: `new`'s contract.
        if unsafe { (self.core)(export_table) } == 0 {
            return false;
        }
        if let Some(initialize) = self.extensions {
            offer(
                initialize,
                Module::Payload,
                NVTX_EXT_PAYLOAD_COMPATID,
                0,
                C_TYPES.as_ptr().cast(),
            );
            offer(
                initialize,
                Module::Counters,
                NVTX_EXT_COUNTERS_COMPATID,
                0,
                null(),
            );
            MEMORY_ENTRY.store(initialize as *mut c_void, Relaxed);
        }
        true
    }
}

static MEMORY_ENTRY: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static MEMORY: Once = Once::new();

/// Offers the memory extension at its first use, and says whether its slots may be read.
///
/// It waits till then because Nsight Systems puts a warning in every report where it is offered.
pub(crate) fn offer_memory() -> bool {
    const NOT_YET: u32 = 0;
    const UNUSABLE: u32 = 1;
    const OFFERED: u32 = 2;
    if MEMORY.state() == NOT_YET {
        MEMORY.update(|state, was_interrupted| {
            let entry = MEMORY_ENTRY.load(Relaxed);
            if state != NOT_YET {
                return state;
            }
            if was_interrupted || entry.is_null() {
                return UNUSABLE;
            }
            // SAFETY: `Injection::initialize` stored a function of this type.
            let initialize = unsafe {
                core::mem::transmute::<*mut c_void, NvtxExtInitializeInjectionFunc_t>(entry)
            };
            offer(initialize, Module::Memory, NVTX_EXT_COMPATID_MEM, 1, null());
            OFFERED
        });
    }
    MEMORY.state() == OFFERED
}

#[cold]
fn offer(
    initialize: NvtxExtInitializeInjectionFunc_t,
    module: Module,
    revision: u16,
    segment: usize,
    info: *const c_void,
) {
    let mut segment = nvtxExtModuleSegment_t {
        segmentId: segment,
        slotCount: EXTENSION_SLOTS,
        functionSlots: module.slots().as_ptr().cast_mut().cast(),
    };
    let mut offer = nvtxExtModuleInfo_t {
        nvtxVer: NVTX_VERSION,
        structSize: size_of::<nvtxExtModuleInfo_t>() as u16,
        moduleId: module.id() as u16,
        compatId: revision,
        segmentsCount: 1,
        segments: &raw mut segment,
        getExportFunction: None,
        extInfo: info,
    };
    // SAFETY: `Injection::new`'s contract. The slots are static, and atomics may be written
    // through a shared reference.
    if unsafe { initialize(&raw mut offer) } == 0 {
        for slot in module.slots() {
            slot.store(null_mut(), Relaxed);
        }
    } else if environment::is_on("NVTX_PLAIN") {
        // An extension's slots are one array, so a function moves to its stand-in afterwards.
        for (number, slot) in module.slots().iter().enumerate() {
            if let Some(stand_in) = plain_mode::in_place_of(module, number) {
                stand_in.store(slot.swap(null_mut(), Relaxed), Relaxed);
            }
        }
    }
}

extern "system" fn export_table(id: u32) -> *const c_void {
    static CALLBACKS: NvtxExportTableCallbacks = NvtxExportTableCallbacks {
        struct_size: size_of::<NvtxExportTableCallbacks>(),
        GetModuleFunctionTable: Some(function_table),
    };
    static VERSIONS: NvtxExportTableVersionInfo = NvtxExportTableVersionInfo {
        struct_size: size_of::<NvtxExportTableVersionInfo>(),
        version: NVTX_VERSION as u32,
        reserved0: 0,
        SetInjectionNvtxVersion: Some(ignore_version),
    };
    match id {
        NVTX_ETID_CALLBACKS => from_ref(&CALLBACKS).cast(),
        NVTX_ETID_VERSIONINFO => from_ref(&VERSIONS).cast(),
        extension::EXPORT_TABLE_ID => from_ref(&extension::CLIENT).cast(),
        _ => null(),
    }
}

/// Nothing that we send depends on the tool's version.
extern "system" fn ignore_version(_: u32) {}

#[cold]
unsafe extern "system" fn function_table(
    id: u32,
    table: *mut NvtxFunctionTable,
    size: *mut c_uint,
) -> c_int {
    const SIZES: [usize; 6] = {
        let (mut sizes, mut index) = ([0; 6], 0);
        while index < sizes.len() {
            sizes[index] = Module::CLASSIC[index].table_size();
            index += 1;
        }
        sizes
    };
    // Each table starts and ends with a null. They are filled on request, so that a program with
    // no tool has no relocations to pay for.
    static TABLES: [[AtomicPtr<Slot>; 17]; 6] =
        [const { [const { AtomicPtr::new(null_mut()) }; 17] }; 6];

    let Some(index) = Module::CLASSIC.iter().position(|module| module.id() == id) else {
        return 0;
    };
    let slots = &Module::CLASSIC[index].slots()[..SIZES[index]];
    let is_plain = environment::is_on("NVTX_PLAIN");
    for (number, (entry, slot)) in TABLES[index].iter().zip(slots).enumerate().skip(1) {
        let mut stand_in = None;
        if is_plain {
            stand_in = plain_mode::in_place_of(Module::CLASSIC[index], number);
        }
        entry.store(from_ref(stand_in.unwrap_or(slot)).cast_mut(), Relaxed);
    }
    // SAFETY: the tool passes each output as null or as a place to write.
    unsafe {
        if !table.is_null() {
            table.write(TABLES[index].as_ptr().cast_mut().cast());
        }
        if !size.is_null() {
            size.write(slots.len() as c_uint);
        }
    }
    1
}

const fn info<T>() -> nvtxPayloadEntryTypeInfo_t {
    nvtxPayloadEntryTypeInfo_t {
        size: size_of::<T>() as u16,
        align: align_of::<T>() as u16,
    }
}

/// The size and alignment of C's `long double`, which Rust has no type for.
const LONG_DOUBLE: (u16, u16) = if cfg!(any(
    target_env = "msvc",
    target_arch = "arm",
    all(
        target_arch = "aarch64",
        any(target_vendor = "apple", windows)
    )
)) {
    (8, 8)
} else if cfg!(target_arch = "x86") {
    (12, 4)
} else {
    (16, 16)
};

const C_TYPE_COUNT: usize = NVTX_PAYLOAD_ENTRY_TYPE_INFO_ARRAY_SIZE as usize;

/// The size and alignment of each C type by `NVTX_PAYLOAD_ENTRY_TYPE_*`. Entry 0 describes the
/// array.
pub static C_TYPES: [nvtxPayloadEntryTypeInfo_t; C_TYPE_COUNT] = [
    nvtxPayloadEntryTypeInfo_t {
        size: C_TYPE_COUNT as u16,
        align: size_of::<nvtxPayloadEntryTypeInfo_t>() as u16,
    },
    info::<c_char>(),
    info::<c_uchar>(),
    info::<c_short>(),
    info::<c_ushort>(),
    info::<c_int>(),
    info::<c_uint>(),
    info::<c_long>(),
    info::<c_ulong>(),
    info::<c_longlong>(),
    info::<c_ulonglong>(),
    info::<i8>(),
    info::<u8>(),
    info::<i16>(),
    info::<u16>(),
    info::<i32>(),
    info::<u32>(),
    info::<i64>(),
    info::<u64>(),
    info::<f32>(),
    info::<f64>(),
    nvtxPayloadEntryTypeInfo_t {
        size: LONG_DOUBLE.0,
        align: LONG_DOUBLE.1,
    },
    info::<usize>(),
    info::<*const c_void>(),
    info::<wchar_t>(),
    info::<u8>(),
    info::<u16>(),
    info::<u32>(),
];
