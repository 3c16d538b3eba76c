//! What a C client would write to use the payload and counter functions, in the global domain.

use nvtx_sys::*;
use std::ffi::CStr;
use std::ptr::{null, null_mut};

/// One member of a schema.
pub type Entry = nvtxPayloadSchemaEntry_t;

/// An entry with its name, type, flags and `arrayOrUnionDetail`.
pub fn entry(name: &'static CStr, code: u64, flags: u64, detail: u64) -> Entry {
    Entry {
        name: name.as_ptr(),
        r#type: code,
        flags,
        arrayOrUnionDetail: detail,
        ..Entry::ZERO
    }
}

/// An entry with only a name and a type.
pub fn plain(name: &'static CStr, code: u64) -> Entry {
    entry(name, code, 0, 0)
}

/// The attributes of a static schema, with every member marked as set.
pub fn attributes(entries: &[Entry]) -> nvtxPayloadSchemaAttr_t {
    nvtxPayloadSchemaAttr_t {
        fieldMask: 0x1FE,
        r#type: NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        entries: entries.as_ptr(),
        numEntries: entries.len(),
        ..nvtxPayloadSchemaAttr_t::ZERO
    }
}

/// Registers a schema of this type and packing.
pub fn schema(kind: u64, pack: usize, entries: &[Entry]) -> u64 {
    // SAFETY: the entries live through the call.
    unsafe {
        nvtxPayloadSchemaRegister(
            null_mut(),
            &nvtxPayloadSchemaAttr_t {
                r#type: kind,
                packAlign: pack,
                ..attributes(entries)
            },
        )
    }
}

/// Registers a static schema with these flags.
pub fn event_schema(flags: u64, entries: &[Entry]) -> u64 {
    // SAFETY: the entries live through the call.
    unsafe {
        nvtxPayloadSchemaRegister(
            null_mut(),
            &nvtxPayloadSchemaAttr_t {
                flags,
                ..attributes(entries)
            },
        )
    }
}

/// A payload, which is valid for as long as the value is.
pub fn data<T: ?Sized>(schema: u64, value: &T) -> nvtxPayloadData_t {
    nvtxPayloadData_t {
        schemaId: schema,
        size: size_of_val(value),
        payload: std::ptr::from_ref(value).cast(),
    }
}

fn header<T>(id: u16, version: u16) -> nvtxSemanticsHeader_t {
    nvtxSemanticsHeader_t {
        structSize: size_of::<T>() as u32,
        semanticId: id,
        version,
        next: null(),
    }
}

fn lasting<T>(semantics: T) -> *const nvtxSemanticsHeader_t {
    Box::into_raw(Box::new(semantics)).cast_const().cast()
}

/// Time semantics.
pub fn on_clock(clock: u64) -> *const nvtxSemanticsHeader_t {
    let header =
        header::<nvtxSemanticsTime_t>(NVTX_SEMANTIC_ID_TIME_V1, NVTX_TIME_SEMANTIC_VERSION);
    lasting(nvtxSemanticsTime_t {
        header,
        timeDomainId: clock,
    })
}

/// Scope semantics.
pub fn in_scope(scope: u64) -> *const nvtxSemanticsHeader_t {
    let header =
        header::<nvtxSemanticsScope_t>(NVTX_SEMANTIC_ID_SCOPE_V1, NVTX_SCOPE_SEMANTIC_VERSION);
    lasting(nvtxSemanticsScope_t {
        header,
        scopeId: scope,
    })
}

/// Counter semantics, whose numbers count a fraction of the unit.
pub fn measured_in(
    unit: &'static CStr,
    denominator: u64,
    flags: u64,
) -> *const nvtxSemanticsHeader_t {
    lasting(nvtxSemanticsCounter_t {
        header: header::<nvtxSemanticsCounter_t>(
            NVTX_SEMANTIC_ID_COUNTERS_V1,
            NVTX_COUNTER_SEMANTIC_VERSION,
        ),
        flags,
        unit: unit.as_ptr(),
        unitScaleNumerator: 1,
        unitScaleDenominator: denominator,
        ..nvtxSemanticsCounter_t::ZERO
    })
}

/// An `int64_t` timestamp for one of `NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN` and its like.
pub fn timestamp(name: &'static CStr, purpose: u64, clock: u64) -> Entry {
    let flags = NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP | purpose;
    Entry {
        semantics: on_clock(clock),
        ..entry(name, NVTX_PAYLOAD_ENTRY_TYPE_INT64, flags, 0)
    }
}

/// A message of up to eight bytes, whose value [`word`] makes.
pub fn message() -> Entry {
    entry(
        c"message",
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
        NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
        8,
    )
}

/// A short text as one word of a payload.
pub fn word(text: &str) -> i64 {
    i64::from_ne_bytes(std::array::from_fn(|index| {
        text.as_bytes().get(index).copied().unwrap_or(0)
    }))
}

/// Registers a scope.
pub fn scope(path: &CStr, parent: u64) -> u64 {
    let attributes = nvtxScopeAttr_t {
        structSize: size_of::<nvtxScopeAttr_t>(),
        path: path.as_ptr(),
        parentScope: parent,
        scopeId: 0,
    };
    // SAFETY: the path lives through the call.
    unsafe { nvtxScopeRegister(null_mut(), &attributes) }
}

/// Registers a counter or a group.
pub fn counter(
    name: &CStr,
    schema: u64,
    scope: u64,
    semantics: *const nvtxSemanticsHeader_t,
) -> u64 {
    let attributes = nvtxCounterAttr_t {
        structSize: size_of::<nvtxCounterAttr_t>(),
        schemaId: schema,
        name: name.as_ptr(),
        scopeId: scope,
        semantics,
        ..nvtxCounterAttr_t::ZERO
    };
    // SAFETY: the name lives through the call, and the tests' semantics last.
    unsafe { nvtxCounterRegister(null_mut(), &attributes) }
}

/// Submits one deferred event whose entries are all words.
pub fn submit(schema: u64, words: &[i64]) {
    // SAFETY: the payload lives through the call.
    unsafe { nvtxEventSubmit(null_mut(), &data(schema, words), 1) }
}

/// Submits a batch of such events.
pub fn submit_batch(schema: u64, words: &[i64], scope: u64, flags: u64) {
    let batch = nvtxEventBatch_t {
        eventSchemaId: schema,
        size: size_of_val(words),
        events: words.as_ptr().cast(),
        scope,
        flags,
        ..nvtxEventBatch_t::ZERO
    };
    // SAFETY: the events live through the call.
    unsafe { nvtxEventBatchSubmit(null_mut(), &batch) }
}

/// Submits ranges in halves, in each way that NVTX allows. The times are nanoseconds after `zero`.
pub fn submit_halves(zero: i64) {
    let clock = NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED;
    let begin = timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN, clock);
    let end = timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END, clock);
    let id = plain(c"id", NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID);
    let push = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH, &[begin, message()]);
    let pop = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP, &[end]);
    submit(push, &[zero, word("outer")]);
    submit(push, &[zero + 10, word("first")]);
    submit(
        event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP, &[end, message()]),
        &[zero + 30, word("renamed")],
    );
    submit(pop, &[zero + 100]);

    let queue = scope(c"queue", 0);
    submit_batch(
        push,
        &[zero, word("a"), zero + 5, word("b"), zero + 50, word("c")],
        queue,
        0,
    );
    submit_batch(
        pop,
        &[zero + 50, zero + 90, zero + 12],
        queue,
        NVTX_BATCH_FLAG_UNSORTED,
    );

    let start = event_schema(
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START,
        &[begin, id, message()],
    );
    let finish = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END, &[end, id]);
    submit(finish, &[zero + 9, 2]);
    submit_batch(
        start,
        &[zero, 1, word("one"), zero + 1, 2, word("two")],
        0,
        0,
    );
    submit(finish, &[zero + 4, 1]);
}

/// The name and length of each range of [`submit_halves`], sorted.
pub const JOINED_HALVES: [(&str, u64); 7] = [
    ("a", 50),
    ("b", 7),
    ("c", 40),
    ("one", 4),
    ("outer", 100),
    ("renamed", 20),
    ("two", 8),
];

/// Submits `outer`, of 100 ns, around two ranges that each have a half on a clock that no tool can
/// read: `no push` and `no pop`.
pub fn submit_untimed_halves(zero: i64) {
    let (good, bad) = (
        NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED,
        NVTX_TIMESTAMP_TYPE_C_CLOCK,
    );
    let push = |clock, time, name| {
        let begin = timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN, clock);
        let id = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH, &[begin, message()]);
        submit(id, &[time, word(name)]);
    };
    let pop = |clock, time| {
        let end = timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END, clock);
        submit(
            event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP, &[end]),
            &[time],
        );
    };
    push(good, zero, "outer");
    push(bad, 7, "no push");
    pop(good, zero + 10);
    push(good, zero + 20, "no pop");
    pop(bad, 8);
    pop(good, zero + 100);
}
