//! Events, resources and synchronisation objects: what the 64 classic functions take.

use core::ffi::{c_char, c_int, c_void};

/// C's `wchar_t`: a UTF-16 unit on Windows and a UTF-32 unit elsewhere.
#[cfg(unix)]
pub type wchar_t = libc::wchar_t;
/// C's `wchar_t`.
#[cfg(windows)]
pub type wchar_t = u16;
/// C's `wchar_t`.
#[cfg(not(any(unix, windows)))]
pub type wchar_t = i32;
/// A start/end range, as the tool numbered it.
pub type nvtxRangeId_t = u64;
/// A device of the CUDA driver API.
pub type CUdevice = c_int;

handles! {
    /// A domain. Null is the global one.
    nvtxDomainHandle_t,
    /// A string registered in one domain.
    nvtxStringHandle_t,
    /// A named resource.
    nvtxResourceHandle_t,
    /// A user-defined synchronisation object.
    nvtxSyncUser_t,
    /// A context of the CUDA driver API.
    CUcontext,
    /// A stream of the CUDA driver API.
    CUstream,
    /// An event of the CUDA driver API.
    CUevent,
    /// A stream of the CUDA runtime API.
    cudaStream_t,
    /// An event of the CUDA runtime API.
    cudaEvent_t,
    /// An OpenCL device.
    cl_device_id,
    /// An OpenCL context.
    cl_context,
    /// An OpenCL command queue.
    cl_command_queue,
    /// An OpenCL memory object.
    cl_mem,
    /// An OpenCL sampler.
    cl_sampler,
    /// An OpenCL program.
    cl_program,
    /// An OpenCL event.
    cl_event,
}

structs! {
    /// A name in one of three forms; a `messageType` beside it says which.
    union nvtxMessageValue_t {
        ascii: *const c_char,
        unicode: *const wchar_t,
        registered: nvtxStringHandle_t,
    }
    /// The value attached to an event; `payloadType` says which member is set.
    union payload_t {
        ullValue: u64,
        llValue: i64,
        dValue: f64,
        uiValue: u32,
        iValue: i32,
        fValue: f32,
    }
    /// All that describes a mark or range. With `NVTX_PAYLOAD_TYPE_EXT`, `payload.ullValue` is the
    /// address of `reserved0` values of `nvtxPayloadData_t`.
    struct nvtxEventAttributes_t {
        version: u16,
        size: u16,
        category: u32,
        colorType: i32,
        color: u32,
        payloadType: i32,
        reserved0: i32,
        payload: payload_t,
        messageType: i32,
        message: nvtxMessageValue_t,
    }
    /// What a resource is known by.
    union identifier_t {
        pValue: *const c_void,
        ullValue: u64,
    }
    /// A resource and its name.
    struct nvtxResourceAttributes_t {
        version: u16,
        size: u16,
        identifierType: i32,
        identifier: identifier_t,
        messageType: i32,
        message: nvtxMessageValue_t,
    }
    /// The name of a synchronisation object.
    struct nvtxSyncUserAttributes_t {
        version: u16,
        size: u16,
        messageType: i32,
        message: nvtxMessageValue_t,
    }
}

constants! {
    "The NVTX version, for the `version` field of attribute structs." u16 {
        NVTX_VERSION = 3,
    }
    "A result of the C loader." i32 {
        NVTX_SUCCESS = 0,
        NVTX_FAIL = 1,
        NVTX_ERR_INIT_LOAD_PROPERTY = 2,
        NVTX_ERR_INIT_ACCESS_LIBRARY = 3,
        NVTX_ERR_INIT_LOAD_LIBRARY = 4,
        NVTX_ERR_INIT_MISSING_LIBRARY_ENTRY_POINT = 5,
        NVTX_ERR_INIT_FAILED_LIBRARY_ENTRY_POINT = 6,
        NVTX_ERR_NO_INJECTION_LIBRARY_AVAILABLE = 7,
    }
    "What a push or pop returns when no tool tracks its depth." i32 {
        NVTX_NO_PUSH_POP_TRACKING = -2,
    }
    "A value of `colorType`." i32 {
        NVTX_COLOR_UNKNOWN = 0,
        NVTX_COLOR_ARGB = 1,
    }
    "A value of `messageType`." i32 {
        NVTX_MESSAGE_UNKNOWN = 0,
        NVTX_MESSAGE_TYPE_ASCII = 1,
        NVTX_MESSAGE_TYPE_UNICODE = 2,
        NVTX_MESSAGE_TYPE_REGISTERED = 3,
    }
    "A value of `payloadType`." i32 {
        NVTX_PAYLOAD_UNKNOWN = 0,
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 = 1,
        NVTX_PAYLOAD_TYPE_INT64 = 2,
        NVTX_PAYLOAD_TYPE_DOUBLE = 3,
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 = 4,
        NVTX_PAYLOAD_TYPE_INT32 = 5,
        NVTX_PAYLOAD_TYPE_FLOAT = 6,
        NVTX_PAYLOAD_TYPE_EXT = 0xDFBD0009_u32 as i32,
    }
    "The upper half of a resource type." i32 {
        NVTX_RESOURCE_CLASS_GENERIC = 1,
        NVTX_RESOURCE_CLASS_CUDA = 4,
        NVTX_RESOURCE_CLASS_CUDART = 5,
        NVTX_RESOURCE_CLASS_OPENCL = 6,
        NVTX_RESOURCE_CLASS_SYNC_OS = 2,
        NVTX_RESOURCE_CLASS_SYNC_PTHREAD = 3,
    }
    "A value of `identifierType`." i32 {
        NVTX_RESOURCE_TYPE_UNKNOWN = 0,
        NVTX_RESOURCE_TYPE_GENERIC_POINTER = 0x10001,
        NVTX_RESOURCE_TYPE_GENERIC_HANDLE = 0x10002,
        NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE = 0x10003,
        NVTX_RESOURCE_TYPE_GENERIC_THREAD_POSIX = 0x10004,
        NVTX_RESOURCE_TYPE_CUDA_DEVICE = 0x40001,
        NVTX_RESOURCE_TYPE_CUDA_CONTEXT = 0x40002,
        NVTX_RESOURCE_TYPE_CUDA_STREAM = 0x40003,
        NVTX_RESOURCE_TYPE_CUDA_EVENT = 0x40004,
        NVTX_RESOURCE_TYPE_CUDART_DEVICE = 0x50000,
        NVTX_RESOURCE_TYPE_CUDART_STREAM = 0x50001,
        NVTX_RESOURCE_TYPE_CUDART_EVENT = 0x50002,
        NVTX_RESOURCE_TYPE_OPENCL_DEVICE = 0x60001,
        NVTX_RESOURCE_TYPE_OPENCL_CONTEXT = 0x60002,
        NVTX_RESOURCE_TYPE_OPENCL_COMMANDQUEUE = 0x60003,
        NVTX_RESOURCE_TYPE_OPENCL_MEMOBJECT = 0x60004,
        NVTX_RESOURCE_TYPE_OPENCL_SAMPLER = 0x60005,
        NVTX_RESOURCE_TYPE_OPENCL_PROGRAM = 0x60006,
        NVTX_RESOURCE_TYPE_OPENCL_EVENT = 0x60007,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_MUTEX = 0x30001,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_CONDITION = 0x30002,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_RWLOCK = 0x30003,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_BARRIER = 0x30004,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_SPINLOCK = 0x30005,
        NVTX_RESOURCE_TYPE_SYNC_PTHREAD_ONCE = 0x30006,
        NVTX_RESOURCE_TYPE_SYNC_WINDOWS_MUTEX = 0x20001,
        NVTX_RESOURCE_TYPE_SYNC_WINDOWS_SEMAPHORE = 0x20002,
        NVTX_RESOURCE_TYPE_SYNC_WINDOWS_EVENT = 0x20003,
        NVTX_RESOURCE_TYPE_SYNC_WINDOWS_CRITICAL_SECTION = 0x20004,
        NVTX_RESOURCE_TYPE_SYNC_WINDOWS_SRWLOCK = 0x20005,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_MUTEX = 0x20001,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_FUTEX = 0x20002,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_SEMAPHORE = 0x20003,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_COMPLETION = 0x20004,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_SPINLOCK = 0x20005,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_SEQLOCK = 0x20006,
        NVTX_RESOURCE_TYPE_SYNC_LINUX_RCU = 0x20007,
    }
    "The value for the `size` field of an attribute struct." u16 {
        NVTX_EVENT_ATTRIB_STRUCT_SIZE = size_of::<nvtxEventAttributes_t>() as u16,
        NVTX_RESOURCE_ATTRIB_STRUCT_SIZE = size_of::<nvtxResourceAttributes_t>() as u16,
        NVTX_SYNCUSER_ATTRIB_STRUCT_SIZE = size_of::<nvtxSyncUserAttributes_t>() as u16,
    }
}
