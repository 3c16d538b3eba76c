//! The counters extension.

use super::nvtxSemanticsHeader_t;
use core::ffi::{c_char, c_void};

structs! {
    /// A counter or group of counters to register.
    struct nvtxCounterAttr_t {
        structSize: usize,
        schemaId: u64,
        name: *const c_char,
        description: *const c_char,
        scopeId: u64,
        semantics: *const nvtxSemanticsHeader_t,
        counterId: u64,
    }
    /// Samples of one counter with their times.
    struct nvtxCounterBatch_t {
        counterId: u64,
        counters: *const c_void,
        countersSize: usize,
        flags: u64,
        timestamps: *const i64,
        timestampsSize: usize,
    }
}

constants! {
    "A bound of the counter ids." u64 {
        NVTX_COUNTER_ID_NONE = 0,
        NVTX_COUNTER_ID_STATIC_START = 0x1000000,
        NVTX_COUNTER_ID_DYNAMIC_START = 0x100000000,
    }
    "Why a sample has no value." u8 {
        NVTX_COUNTER_SAMPLE_ZERO = 0,
        NVTX_COUNTER_SAMPLE_UNCHANGED = 1,
        NVTX_COUNTER_SAMPLE_UNAVAILABLE = 2,
    }
    "The form of the timestamps of a batch." u64 {
        NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR = 0x100000000,
        NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR = 0x200000000,
    }
}
