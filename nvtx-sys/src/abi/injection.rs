//! The handshake between a program and a tool.

use core::ffi::{c_int, c_uint, c_void};

/// The content of a classic slot.
pub type NvtxFunctionPointer = Option<unsafe extern "C" fn()>;
/// The addresses of a module's slots, by slot number. Number 0 is null.
pub type NvtxFunctionTable = *mut *mut NvtxFunctionPointer;
/// Gives the export table with an `NVTX_ETID_*` id, or null.
pub type NvtxGetExportTableFunc_t = unsafe extern "system" fn(id: u32) -> *const c_void;
/// A tool's `InitializeInjectionNvtx2`. It returns 0 to refuse.
pub type NvtxInitializeInjectionNvtxFunc_t =
    unsafe extern "system" fn(NvtxGetExportTableFunc_t) -> c_int;
/// A tool's `InitializeInjectionNvtxExtension`. It returns 0 to refuse that extension.
pub type NvtxExtInitializeInjectionFunc_t =
    unsafe extern "system" fn(*mut nvtxExtModuleInfo_t) -> c_int;
/// The CUDA driver's `cuNvtxGetInjectionInitializer`. It returns 0 on success.
pub type NvtxGetInjectionInitializerFunc_t =
    unsafe extern "system" fn(kind: u32, initializer: *mut *mut c_void) -> c_int;

structs! {
    /// The export table through which a tool reaches the classic slots.
    struct NvtxExportTableCallbacks {
        struct_size: usize,
        GetModuleFunctionTable:
            Option<unsafe extern "system" fn(u32, *mut NvtxFunctionTable, *mut c_uint) -> c_int>,
    }
    /// The export table through which the two sides trade versions.
    struct NvtxExportTableVersionInfo {
        struct_size: usize,
        version: u32,
        reserved0: u32,
        SetInjectionNvtxVersion: Option<unsafe extern "system" fn(u32)>,
    }
    /// The slots of an extension.
    struct nvtxExtModuleSegment_t {
        segmentId: usize,
        slotCount: usize,
        functionSlots: *mut isize,
    }
    /// An extension, as it is offered to a tool.
    struct nvtxExtModuleInfo_t {
        nvtxVer: u16,
        structSize: u16,
        moduleId: u16,
        compatId: u16,
        segmentsCount: usize,
        segments: *mut nvtxExtModuleSegment_t,
        getExportFunction: Option<unsafe extern "system" fn(u32) -> isize>,
        extInfo: *const c_void,
    }
}

constants! {
    "A table of classic functions." u32 {
        NVTX_CB_MODULE_INVALID = 0,
        NVTX_CB_MODULE_CORE = 1,
        NVTX_CB_MODULE_CUDA = 2,
        NVTX_CB_MODULE_OPENCL = 3,
        NVTX_CB_MODULE_CUDART = 4,
        NVTX_CB_MODULE_CORE2 = 5,
        NVTX_CB_MODULE_SYNC = 6,
        NVTX_CB_MODULE_SIZE = 7,
    }
    "An export table." u32 {
        NVTX_ETID_INVALID = 0,
        NVTX_ETID_CALLBACKS = 1,
        NVTX_ETID_RESERVED0 = 2,
        NVTX_ETID_VERSIONINFO = 3,
        NVTX_ETID_SIZE = 4,
    }
    "An entry point to ask the CUDA driver for." u32 {
        NVTX_INJECTION_INITIALIZER_INVALID = 0,
        NVTX_INJECTION_INITIALIZER_CORE = 1,
        NVTX_INJECTION_INITIALIZER_EXTENSION = 2,
        NVTX_INJECTION_INITIALIZER_SIZE = 3,
    }
    "A state of an extension or of one of its slots." usize {
        NVTX_EXTENSION_FRESH = 0,
        NVTX_EXTENSION_DISABLED = 1,
        NVTX_EXTENSION_STARTING = 2,
        NVTX_EXTENSION_LOADED = 3,
        NVTX_EXTENSION_INIT_FN_FAILED = 4,
    }
    "Identifies an extension." u16 {
        NVTX_EXT_COUNTERS_MODULEID = 4,
        NVTX_EXT_MODULEID_MEM = 1,
        NVTX_EXT_PAYLOAD_MODULEID = 2,
    }
    "The revision of an extension." u16 {
        NVTX_EXT_COUNTERS_COMPATID = 0x102,
        NVTX_EXT_COMPATID_MEM = 0x102,
        NVTX_EXT_PAYLOAD_COMPATID = 0x104,
    }
}
