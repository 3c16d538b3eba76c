//! Counters: values plotted over time.
#![allow(unsafe_code)]

use crate::domain::{Domain, Target};
use crate::payload::Payload;
use crate::payload::schema::{Entries, Schema};
use crate::payload::structured::Buffer;
use crate::registry::Cached;
use crate::text::{MAX_FIELD_LEN, MAX_NAME_LEN, Source, Text};
use core::ffi::c_void;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use nvtx_sys::__private::{Attached, Ready};
use nvtx_sys::*;

/// A value that the profiler plots over time: an `i64`, an `f64`, or a group of them from a struct
/// that derives [`Payload`](trait@Payload) and has no strings.
///
/// ```
/// use nvtx::Counter;
/// static DEPTH: Counter<i64> = Counter::new("queue depth").unit("jobs").limits(0.0, 64.0);
///
/// DEPTH.sample(3);
/// # let queue = [1, 2];
/// DEPTH.sample_with(|| queue.iter().sum()); // runs only under a tool
/// ```
///
/// Keep it in a `static`, or leak it if its name is made at run time: it is registered at its first
/// sample, and a tool keeps that for ever. A tool without the counters extension gets nothing.
#[derive(Debug)]
pub struct Counter<T> {
    state: State,
    values: PhantomData<fn(T)>,
}

#[derive(Debug)]
struct State {
    name: &'static str,
    domain: &'static Domain,
    unit: Option<&'static str>,
    limits: Option<(f64, f64)>,
    id: Cached,
    handle: AtomicPtr<c_void>,
    ready: Ready,
}

impl<T> Counter<T> {
    /// A counter in the global domain.
    pub const fn new(name: &'static str) -> Self {
        let state = State {
            name,
            domain: Domain::global(),
            unit: None,
            limits: None,
            id: Cached::new(),
            handle: AtomicPtr::new(core::ptr::null_mut()),
            ready: Ready::new(),
        };
        Self {
            state,
            values: PhantomData,
        }
    }

    /// Puts the counter in a domain.
    #[must_use]
    pub const fn domain(mut self, domain: &'static Domain) -> Self {
        self.state.domain = domain;
        self
    }

    /// Sets the unit that the profiler shows, such as `"bytes"`.
    #[must_use]
    pub const fn unit(mut self, unit: &'static str) -> Self {
        self.state.unit = Some(unit);
        self
    }

    /// Sets the bounds of the plot. An infinite one is left open.
    #[must_use]
    pub const fn limits(mut self, min: f64, max: f64) -> Self {
        self.state.limits = Some((min, max));
        self
    }
}

macro_rules! numbers {
    ($($type:ty: $code:ident, $function:ident;)*) => {$(
        impl Counter<$type> {
            /// Records the value now.
            #[inline(always)]
            pub fn sample(&self, value: $type) {
                self.sample_with(|| value);
            }

            /// Records what `value` returns, and calls it only if a tool is attached.
            #[inline(always)]
            pub fn sample_with(&self, value: impl FnOnce() -> $type) {
                #[cold]
                fn send_as_bytes(state: &State, tool: Attached, value: $type) {
                    state.send_bytes(tool, (&raw const value).cast(), size_of::<$type>());
                }
                let Some(tool) = self.state.tool(|_, _| $code) else { return };
                let value = value();
                match tool.$function() {
                    // SAFETY: the handle and id are the tool's.
                    Some(send) => unsafe {
                        send(self.state.handle.load(Relaxed), self.state.id.last(), value)
                    },
                    None => send_as_bytes(&self.state, tool, value),
                }
            }
        }
    )*};
}

numbers! {
    i64: NVTX_PAYLOAD_ENTRY_TYPE_INT64, nvtxCounterSampleInt64;
    f64: NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, nvtxCounterSampleFloat64;
}

impl<T: Payload> Counter<T> {
    /// Records every field now. Bools and enums count as numbers, and each element of an array is
    /// a counter of its own.
    #[inline(always)]
    pub fn sample(&self, values: &T) {
        if let Some(tool) = self.tool() {
            self.send(tool, values);
        }
    }

    /// Records what `values` returns, and calls it only if a tool is attached.
    #[inline(always)]
    pub fn sample_with(&self, values: impl FnOnce() -> T) {
        if let Some(tool) = self.tool() {
            self.send(tool, &values());
        }
    }

    #[inline(always)]
    fn tool(&self) -> Option<Attached> {
        const {
            assert!(
                T::Buffer::TEXTS == 0,
                "a counter group cannot have a string field: add `#[nvtx(skip)]` to it"
            )
        };
        self.state
            .tool(|target, name| register_group::<T>(target, name, T::schema()))
    }

    #[inline(never)]
    fn send(&self, tool: Attached, values: &T) {
        T::Buffer::with_numbers(values, |bytes| {
            self.state
                .send_bytes(tool, bytes.as_ptr().cast(), bytes.len())
        });
    }
}

/// Nsight Systems plots neither enums nor arrays, so a group has a schema of plain numbers.
fn register_group<T: Payload>(target: Target, name: &str, schema: &Schema) -> u64 {
    if schema.size != T::Buffer::BYTES {
        return 0;
    }
    let mut entries = Entries::default();
    for (field, offset) in schema.numbers() {
        let (name, shape) = (field.name, field.shape);
        match shape.array {
            None => drop(entries.add(Source::Str(name), shape.code, offset)),
            Some(len) => (0..len).for_each(|index| {
                entries.add(
                    Source::Format(format_args!("{name}[{index}]")),
                    shape.code,
                    offset + index * shape.element,
                );
            }),
        }
    }
    entries.register(
        target,
        Some(name),
        NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP,
        Some(schema.size),
    )
}

impl State {
    /// The tool, once it knows this counter.
    #[inline(always)]
    fn tool(&self, schema: fn(Target, &str) -> u64) -> Option<Attached> {
        self.ready
            .check(Attached::peek()?)
            .or_else(|| self.register(schema))
    }

    #[cold]
    #[inline(never)]
    fn register(&self, schema: fn(Target, &str) -> u64) -> Option<Attached> {
        let tool = Attached::get()?;
        let register = tool.nvtxCounterRegister()?;
        let target = self.domain.lasting_target(tool)?;
        let id = self.id.get(tool, || {
            self.handle.store(target.handle, Relaxed);
            let (mut name, mut unit) = (Text::<MAX_NAME_LEN>::new(), Text::<MAX_FIELD_LEN>::new());
            name.append(Source::Str(self.name));
            unit.append(Source::Str(self.unit.unwrap_or("")));
            let semantics = self.semantics(
                self.unit
                    .map_or(core::ptr::null(), |_| unit.terminated().as_ptr().cast()),
            );
            let attributes = nvtxCounterAttr_t {
                structSize: size_of::<nvtxCounterAttr_t>(),
                schemaId: schema(target, self.name),
                name: name.terminated().as_ptr().cast(),
                semantics: (&raw const semantics).cast(),
                ..nvtxCounterAttr_t::ZERO
            };
            if attributes.schemaId == 0 {
                0
            } else {
                // SAFETY: all that the attributes point to lives through the call.
                unsafe { register(target.handle, &raw const attributes) }
            }
        })?;
        // By the specification, id 0 is no counter.
        (id != NVTX_COUNTER_ID_NONE).then(|| {
            self.ready.set(tool);
            tool
        })
    }

    fn semantics(&self, unit: *const core::ffi::c_char) -> nvtxSemanticsCounter_t {
        let (min, max) = self.limits.unwrap_or((f64::NAN, f64::NAN));
        let flag = |limit: f64, flag| if limit.is_finite() { flag } else { 0 };
        let limit = |limit: f64| nvtxCounterLimit_t {
            f64: if limit.is_finite() { limit } else { 0.0 },
        };
        nvtxSemanticsCounter_t {
            header: nvtxSemanticsHeader_t {
                structSize: size_of::<nvtxSemanticsCounter_t>() as u32,
                semanticId: NVTX_SEMANTIC_ID_COUNTERS_V1,
                version: NVTX_COUNTER_SEMANTIC_VERSION,
                next: core::ptr::null(),
            },
            flags: flag(min, NVTX_COUNTER_FLAG_LIMIT_MIN) | flag(max, NVTX_COUNTER_FLAG_LIMIT_MAX),
            unit,
            unitScaleNumerator: 1,
            unitScaleDenominator: 1,
            limitType: self
                .limits
                .map_or(NVTX_COUNTER_LIMIT_UNDEFINED, |_| NVTX_COUNTER_LIMIT_F64),
            min: limit(min),
            max: limit(max),
        }
    }

    /// `values` is one sample in the registered layout.
    #[inline(always)]
    fn send_bytes(&self, tool: Attached, values: *const c_void, size: usize) {
        if let Some(send) = tool.nvtxCounterSample() {
            // SAFETY: the handle and id are the tool's, and both callers pass a live value.
            unsafe { send(self.handle.load(Relaxed), self.id.last(), values, size) }
        }
    }
}
