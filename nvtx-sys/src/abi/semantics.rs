//! Semantics: linked structs that tell a tool what a schema entry or counter means.

use core::ffi::c_char;

structs! {
    /// The start of every semantics struct.
    struct nvtxSemanticsHeader_t {
        structSize: u32,
        semanticId: u16,
        version: u16,
        next: *const nvtxSemanticsHeader_t,
    }
    /// The scope that a value belongs to.
    struct nvtxSemanticsScope_t {
        header: nvtxSemanticsHeader_t,
        scopeId: u64,
    }
    /// The clock that a timestamp was read from.
    struct nvtxSemanticsTime_t {
        header: nvtxSemanticsHeader_t,
        timeDomainId: u64,
    }
    /// Ties together events that carry the same value.
    struct nvtxSemanticsCorrelation_t {
        header: nvtxSemanticsHeader_t,
        correlationDomainUuid: [u8; 16],
        displayName: *const c_char,
        role: u64,
    }
    /// A bound of a counter; `limitType` says which member is set.
    union nvtxCounterLimit_t {
        i64: i64,
        u64: u64,
        f64: f64,
    }
    /// The unit and bounds of a counter.
    struct nvtxSemanticsCounter_t {
        header: nvtxSemanticsHeader_t,
        flags: u64,
        unit: *const c_char,
        unitScaleNumerator: u64,
        unitScaleDenominator: u64,
        limitType: i64,
        min: nvtxCounterLimit_t,
        max: nvtxCounterLimit_t,
    }
}

constants! {
    "A value of `semanticId`." u16 {
        NVTX_SEMANTIC_ID_CORRELATION_V1 = 3,
        NVTX_SEMANTIC_ID_COUNTERS_V1 = 5,
        NVTX_SEMANTIC_ID_SCOPE_V1 = 1,
        NVTX_SEMANTIC_ID_TIME_V1 = 2,
    }
    "The `version` of a semantics struct." u16 {
        NVTX_CORRELATION_SEMANTIC_VERSION = 1,
        NVTX_COUNTER_SEMANTIC_VERSION = 2,
        NVTX_SCOPE_SEMANTIC_VERSION = 1,
        NVTX_TIME_SEMANTIC_VERSION = 1,
    }
    "How a counter is to be read." u64 {
        NVTX_COUNTER_FLAGS_NONE = 0,
        NVTX_COUNTER_FLAG_NORMALIZE = 2,
        NVTX_COUNTER_FLAG_LIMIT_MIN = 4,
        NVTX_COUNTER_FLAG_LIMIT_MAX = 8,
        NVTX_COUNTER_FLAG_LIMITS = 0xc,
        NVTX_COUNTER_FLAG_VALUETYPE_ABSOLUTE = 0x10,
        NVTX_COUNTER_FLAG_VALUETYPE_DELTA = 0x20,
        NVTX_COUNTER_FLAG_VALUETYPE_DELTA_SINCE_START = 0x30,
        NVTX_COUNTER_FLAG_VALUETYPES = 0x30,
        NVTX_COUNTER_FLAG_INTERPOLATION_POINT = 0x100,
        NVTX_COUNTER_FLAG_INTERPOLATION_SINCE_LAST = 0x200,
        NVTX_COUNTER_FLAG_INTERPOLATION_UNTIL_NEXT = 0x300,
        NVTX_COUNTER_FLAG_INTERPOLATION_LINEAR = 0x400,
        NVTX_COUNTER_FLAG_INTERPOLATIONS = 0x700,
    }
    "A value of `limitType`." i64 {
        NVTX_COUNTER_LIMIT_UNDEFINED = 0,
        NVTX_COUNTER_LIMIT_I64 = 1,
        NVTX_COUNTER_LIMIT_U64 = 2,
        NVTX_COUNTER_LIMIT_F64 = 3,
    }
    "The absence of a correlation role or value." u64 {
        NVTX_CORRELATION_ROLE_NONE = 0,
        NVTX_CORRELATION_VALUE_NONE = 0,
    }
}
