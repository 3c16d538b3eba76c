//! Copies the semantics that a client attaches to an entry or a counter.

use super::sized;
use crate::scope::Scope;
use crate::text;
use crate::{Fault, Unsupported};
use nvtx_support::hash_of;
use nvtx_sys::*;

/// A longer list runs in a circle.
const MAX_LINKS: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Semantics {
    pub(crate) clock: Option<u64>,
    pub(crate) scope: Option<Scope>,
    /// A hash of the correlation domain, which is the same in every process; or 0.
    pub(crate) correlation: u64,
    pub(crate) measure: Option<Measure>,
}

/// What a counter's numbers mean.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    pub(crate) unit: Option<&'static str>,
    /// In the client's numbers, before any scale.
    pub(crate) limits: (Option<f64>, Option<f64>),
    numerator: f64,
    denominator: f64,
    is_normalized: bool,
}

impl Measure {
    /// The number in its unit, or `None` if it is that already. `largest` is that of an integer's
    /// type.
    pub(crate) fn scaled(&self, number: f64, largest: Option<f64>) -> Option<f64> {
        let normalized = largest
            .filter(|_| self.is_normalized)
            .map(|largest| (number / largest).max(-1.0));
        let is_scaled = normalized.is_some() || self.numerator != self.denominator;
        is_scaled.then(|| normalized.unwrap_or(number) * self.numerator / self.denominator)
    }

    unsafe fn read(counter: nvtxSemanticsCounter_t) -> Self {
        // SAFETY: `limitType` says which member is set, and each is a plain number.
        let limit = |flag: u64, limit: nvtxCounterLimit_t| unsafe {
            match counter.limitType {
                _ if counter.flags & flag == 0 => None,
                NVTX_COUNTER_LIMIT_I64 => Some(limit.i64 as f64),
                NVTX_COUNTER_LIMIT_U64 => Some(limit.u64 as f64),
                NVTX_COUNTER_LIMIT_F64 => Some(limit.f64),
                _ => None,
            }
        };
        if counter.flags & NVTX_COUNTER_FLAG_VALUETYPES == NVTX_COUNTER_FLAG_VALUETYPE_DELTA {
            Unsupported::DeltaCounter.report();
        }
        match counter.flags & NVTX_COUNTER_FLAG_INTERPOLATIONS {
            NVTX_COUNTER_FLAG_INTERPOLATION_POINT => Unsupported::PointInterpolation.report(),
            NVTX_COUNTER_FLAG_INTERPOLATION_SINCE_LAST => {
                Unsupported::SinceLastInterpolation.report()
            }
            NVTX_COUNTER_FLAG_INTERPOLATION_LINEAR => Unsupported::LinearInterpolation.report(),
            _ => {}
        }
        Self {
            // SAFETY: the module's contract.
            unit: unsafe { text::optional(counter.unit) },
            limits: (
                limit(NVTX_COUNTER_FLAG_LIMIT_MIN, counter.min),
                limit(NVTX_COUNTER_FLAG_LIMIT_MAX, counter.max),
            ),
            // A client that has no scale may leave these zero.
            numerator: counter.unitScaleNumerator.max(1) as f64,
            denominator: counter.unitScaleDenominator.max(1) as f64,
            is_normalized: counter.flags & NVTX_COUNTER_FLAG_NORMALIZE != 0,
        }
    }
}

impl Semantics {
    pub(crate) unsafe fn read(mut next: *const nvtxSemanticsHeader_t) -> Self {
        let mut found = Self::default();
        for _ in 0..MAX_LINKS {
            if next.is_null() {
                return found;
            }
            // SAFETY: the module's contract.
            next = unsafe { found.add(next) };
        }
        Fault::BadPayload.report();
        found
    }

    /// Takes in one struct of the list, and gives the next.
    unsafe fn add(&mut self, from: *const nvtxSemanticsHeader_t) -> *const nvtxSemanticsHeader_t {
        // SAFETY: the module's contract; the header gives the struct's type and size.
        unsafe {
            let header = from.read_unaligned();
            let size = header.structSize as usize;
            match (header.semanticId, header.version) {
                (NVTX_SEMANTIC_ID_TIME_V1, _) => {
                    self.clock =
                        Some(sized(nvtxSemanticsTime_t::ZERO, from.cast(), size).timeDomainId);
                }
                (NVTX_SEMANTIC_ID_SCOPE_V1, _) => {
                    self.scope =
                        Scope::of(sized(nvtxSemanticsScope_t::ZERO, from.cast(), size).scopeId);
                }
                (NVTX_SEMANTIC_ID_CORRELATION_V1, _) => {
                    let correlation = sized(nvtxSemanticsCorrelation_t::ZERO, from.cast(), size);
                    self.correlation = hash_of(correlation.correlationDomainUuid) | 1;
                    if correlation.role != NVTX_CORRELATION_ROLE_NONE {
                        Unsupported::CorrelationRole.report();
                    }
                }
                (NVTX_SEMANTIC_ID_COUNTERS_V1, NVTX_COUNTER_SEMANTIC_VERSION) => {
                    self.measure = Some(Measure::read(sized(
                        nvtxSemanticsCounter_t::ZERO,
                        from.cast(),
                        size,
                    )));
                }
                _ => Unsupported::Semantics.report(),
            }
            header.next
        }
    }
}
