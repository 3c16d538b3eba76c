//! The part of the payload extension for deferred events: scopes, clocks and batches.

use core::ffi::{c_char, c_void};

/// Reads a clock of the program's.
pub type TimestampProvider = Option<unsafe extern "C" fn() -> i64>;
/// Reads a clock of the program's, given the pointer that was registered with it.
pub type TimestampProviderWithData = Option<unsafe extern "C" fn(*mut c_void) -> i64>;

structs! {
    /// A scope to register: a `/`-separated path below a parent.
    struct nvtxScopeAttr_t {
        structSize: usize,
        path: *const c_char,
        parentScope: u64,
        scopeId: u64,
    }
    /// A clock to register.
    struct nvtxTimeDomainAttr_t {
        scopeId: u64,
        timestampTypeId: u64,
        timeDomainId: u64,
        timerFlags: u64,
        timerResolution: i64,
        timerStart: u64,
    }
    /// One moment on two clocks.
    struct nvtxSyncPoint_t {
        src: i64,
        dst: i64,
    }
    /// Deferred events of one schema, back to back.
    struct nvtxEventBatch_t {
        eventSchemaId: u64,
        size: usize,
        events: *const c_void,
        scope: u64,
        flags: u64,
        flexData: *const c_void,
        flexDataSize: usize,
        flexDataOffset: usize,
    }
}

constants! {
    "A predefined scope, or the start of a range of scope ids." u64 {
        NVTX_SCOPE_NONE = 0,
        NVTX_SCOPE_ROOT = 1,
        NVTX_SCOPE_CURRENT_HW_MACHINE = 2,
        NVTX_SCOPE_CURRENT_HW_SOCKET = 3,
        NVTX_SCOPE_CURRENT_HW_CPU_PHYSICAL = 4,
        NVTX_SCOPE_CURRENT_HW_CPU_LOGICAL = 5,
        NVTX_SCOPE_CURRENT_HW_INNERMOST = 15,
        NVTX_SCOPE_CURRENT_HYPERVISOR = 16,
        NVTX_SCOPE_CURRENT_VM = 17,
        NVTX_SCOPE_CURRENT_KERNEL = 18,
        NVTX_SCOPE_CURRENT_CONTAINER = 19,
        NVTX_SCOPE_CURRENT_OS = 20,
        NVTX_SCOPE_CURRENT_SW_PROCESS = 21,
        NVTX_SCOPE_CURRENT_SW_THREAD = 22,
        NVTX_SCOPE_CURRENT_SW_INNERMOST = 31,
        NVTX_SCOPE_ID_STATIC_START = 0x1000000,
        NVTX_SCOPE_ID_DYNAMIC_START = 0x100000000,
    }
    "A clock." u64 {
        NVTX_TIMESTAMP_TYPE_NONE = 0,
        NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED = 1,
        NVTX_TIMESTAMP_TYPE_CPU_TSC = 10,
        NVTX_TIMESTAMP_TYPE_CPU_TSC_NONVIRTUALIZED = 11,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME = 12,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE = 13,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC = 14,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW = 15,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE = 16,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME = 17,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_PROCESS_CPUTIME_ID = 18,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_THREAD_CPUTIME_ID = 19,
        NVTX_TIMESTAMP_TYPE_WIN_QPC = 30,
        NVTX_TIMESTAMP_TYPE_WIN_GSTAFT = 31,
        NVTX_TIMESTAMP_TYPE_WIN_GSTAFTP = 32,
        NVTX_TIMESTAMP_TYPE_C_TIME = 40,
        NVTX_TIMESTAMP_TYPE_C_CLOCK = 41,
        NVTX_TIMESTAMP_TYPE_C_TIMESPEC_GET = 42,
        NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK = 50,
        NVTX_TIMESTAMP_TYPE_CPP_HIGH_RESOLUTION_CLOCK = 51,
        NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK = 52,
        NVTX_TIMESTAMP_TYPE_CPP_UTC_CLOCK = 53,
        NVTX_TIMESTAMP_TYPE_CPP_TAI_CLOCK = 54,
        NVTX_TIMESTAMP_TYPE_CPP_GPS_CLOCK = 55,
        NVTX_TIMESTAMP_TYPE_CPP_FILE_CLOCK = 56,
        NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER = 80,
    }
    "A bound of the time domain ids." u64 {
        NVTX_TIME_DOMAIN_ID_NONE = 0,
        NVTX_TIME_DOMAIN_ID_STATIC_START = 0x1000000,
        NVTX_TIME_DOMAIN_ID_DYNAMIC_START = 0x100000000,
    }
    "A property of a timer." u64 {
        NVTX_TIMER_FLAG_NONE = 0,
        NVTX_TIMER_FLAG_CLOCK_MONOTONIC = 2,
        NVTX_TIMER_FLAG_CLOCK_STEADY = 4,
        NVTX_TIMER_START_UNKNOWN = 0,
        NVTX_TIMER_START_SYSTEM_BOOT = 1,
        NVTX_TIMER_START_VM_BOOT = 2,
        NVTX_TIMER_START_UNIX_EPOCH = 3,
        NVTX_TIMER_START_WIN_FILETIME = 4,
        NVTX_TIMER_SOURCE_SAFE_CALL_AFTER_PROCESS_TEARDOWN = 0,
        NVTX_TIMER_SOURCE_UNSAFE_CALL_AFTER_PROCESS_TEARDOWN = 1,
    }
    "The order of a batch." u64 {
        NVTX_BATCH_FLAG_TIME_SORTED = 0,
        NVTX_BATCH_FLAG_TIME_SORTED_PARTIALLY = 2,
        NVTX_BATCH_FLAG_TIME_SORTED_PER_SCOPE = 4,
        NVTX_BATCH_FLAG_UNSORTED = 6,
    }
}
