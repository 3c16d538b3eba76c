//! Copies the semantics that a client attaches to an entry or a counter.

use super::text;
use crate::Fault;
use nvtx_sys::*;

#[derive(Clone, Copy, Default)]
pub(crate) struct Semantics {
    pub(crate) clock: u64,
    pub(crate) scope: u64,
    /// A hash of the correlation domain, which is the same in every process; or 0.
    pub(crate) correlation: u64,
    pub(crate) unit: Option<&'static str>,
    pub(crate) limits: (Option<f64>, Option<f64>),
}

impl Semantics {
    pub(crate) unsafe fn read(mut next: *const nvtxSemanticsHeader_t) -> Self {
        let mut found = Self::default();
        // The bound ends a list that runs in a circle.
        for _ in 0..16 {
            if next.is_null() {
                return found;
            }
            // SAFETY: the module's contract; the header gives the struct's type and size.
            unsafe {
                let header = next.read_unaligned();
                let size = header.structSize as usize;
                match (header.semanticId, header.version) {
                    (NVTX_SEMANTIC_ID_TIME_V1, _) => {
                        found.clock = super::sized(nvtxSemanticsTime_t::ZERO, next.cast(), size).timeDomainId
                    }
                    (NVTX_SEMANTIC_ID_SCOPE_V1, _) => {
                        found.scope = super::sized(nvtxSemanticsScope_t::ZERO, next.cast(), size).scopeId
                    }
                    (NVTX_SEMANTIC_ID_CORRELATION_V1, _) => {
                        let domain =
                            super::sized(nvtxSemanticsCorrelation_t::ZERO, next.cast(), size).correlationDomainUuid;
                        found.correlation = hash_of(domain) | 1;
                    }
                    (NVTX_SEMANTIC_ID_COUNTERS_V1, NVTX_COUNTER_SEMANTIC_VERSION) => {
                        let counter = super::sized(nvtxSemanticsCounter_t::ZERO, next.cast(), size);
                        let limit = |flag: u64, limit: nvtxCounterLimit_t| match counter.limitType {
                            _ if counter.flags & flag == 0 => None,
                            NVTX_COUNTER_LIMIT_I64 => Some(limit.i64 as f64),
                            NVTX_COUNTER_LIMIT_U64 => Some(limit.u64 as f64),
                            NVTX_COUNTER_LIMIT_F64 => Some(limit.f64),
                            _ => None,
                        };
                        found.unit = text::optional(counter.unit);
                        found.limits = (
                            limit(NVTX_COUNTER_FLAG_LIMIT_MIN, counter.min),
                            limit(NVTX_COUNTER_FLAG_LIMIT_MAX, counter.max),
                        );
                    }
                    _ => {}
                }
                next = header.next;
            }
        }
        Fault::BadPayload.report();
        found
    }
}
