//! Values that depend on something else: a pointer, a length, a selector or a type that comes late.

use crate::*;

const POINTER: u64 = NVTX_PAYLOAD_ENTRY_FLAG_POINTER;
const COPIED: u64 = POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY;
const CSTRING: u64 = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING;

fn address<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>().expose_provenance()
}

#[test]
fn an_address_is_never_taken_for_a_length() {
    let (len, values) = (2_i32, [7_i32, 8]);
    let by_index = COPIED | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX;
    let entries = [
        entry(c"len", INT32, POINTER, 0),
        entry(c"values", INT32, by_index, 0),
    ];
    let pointers = [address(&len), address(&values)];
    check(
        &format!("len={} values={} ?Pointer", pointers[0], pointers[1]),
        || mark(&[data(schema(STATIC, 0, &entries), &pointers)]),
    );
}

#[test]
fn a_length_in_another_payload_may_point_into_a_third() {
    let (len, values) = (2_i32, [7_i32, 8]);
    let by_payload = COPIED | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX;
    check("values=[7, 8] len=2 =2", || {
        mark(&[
            data(
                schema(STATIC, 0, &[entry(c"values", INT32, by_payload, 1)]),
                &address(&values),
            ),
            data(
                schema(STATIC, 0, &[entry(c"len", INT32, POINTER, 0)]),
                &address(&len),
            ),
            data(INT32, &len),
        ])
    });
}

#[test]
fn an_address_is_never_taken_for_a_time_or_a_colour() {
    let (times, color) = ([5_i64, 9], 0xFF00_FF00_u32);
    let behind_pointer = |entry: Entry| Entry {
        flags: entry.flags | POINTER,
        ..entry
    };
    let entries = [
        timestamp(c"start", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN, OUR_CLOCK),
        timestamp(c"end", NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END, OUR_CLOCK),
        plain(c"color", NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB),
    ]
    .map(behind_pointer);
    let pointers = [address(&times[0]), address(&times[1]), address(&color)];
    let seen = capture(|| unsafe {
        let id = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND, &entries);
        nvtxEventSubmit(null_mut(), &data(id, &pointers), 1)
    });
    let event = seen.one("");
    assert!(event.end.is_none_or(|end| end == event.start), "{event:?}");
    assert_eq!(event.color, None);
    assert!(seen.unsupported.contains(&Unsupported::Pointer), "{seen:?}");
}

#[test]
fn a_negative_selector_selects_nothing() {
    check("tag=-1 value=07070707 !BadPayload", || {
        let members = [plain(c"first", INT32)];
        let union = schema(NVTX_PAYLOAD_SCHEMA_TYPE_UNION, 0, &members);
        let entries = [plain(c"tag", INT32), entry(c"value", union, 0, 0)];
        mark(&[data(schema(STATIC, 0, &entries), &[-1, 0x0707_0707])])
    });
}

#[test]
fn a_pointer_may_lead_into_a_payload_whose_size_is_left_to_the_tool() {
    let text = c"hello";
    check("text=hello =hello", || {
        let unsized_text = nvtxPayloadData_t {
            size: usize::MAX,
            ..data(CSTRING, text)
        };
        let pointer = schema(STATIC, 0, &[entry(c"text", CSTRING, POINTER, 0)]);
        mark(&[data(pointer, &address(text)), unsized_text])
    });
}

#[test]
fn a_long_array_behind_a_second_pointer_is_read_whole() {
    const LEN: usize = 100_000;
    let (name, values) = (c"name", vec![1_i32; LEN]);
    let entries = [
        entry(c"name", CSTRING, COPIED, 0),
        entry(
            c"values",
            INT32,
            COPIED | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE,
            LEN as u64,
        ),
    ];
    let pointers = [address(name), address(&values[..])];
    let seen = capture(|| mark(&[data(schema(STATIC, 0, &entries), &pointers)]));
    assert_eq!(seen.unsupported, []);
    assert_eq!(shown(&seen).matches('1').count(), LEN);
}

#[test]
fn entries_that_search_one_string_again_and_again_are_cut_short() {
    let overlapping = |code, flags| {
        let hidden = entry(c"s", code, NVTX_PAYLOAD_ENTRY_FLAG_HIDE | flags, 0);
        schema(
            DYNAMIC,
            0,
            &[Entry {
                offset: 1,
                ..hidden
            }; 200],
        )
    };
    let mut text = vec![b'a'; 1 << 14];
    text.push(0);
    // These are fewer entries than the budget has values, so only their bytes can use it up.
    check("?ValueCount", || {
        let strings = overlapping(CSTRING, NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED);
        mark(&[data(overlapping(strings, 0), &text[..])])
    });
}

#[test]
fn a_nested_schema_that_is_registered_late_still_names_its_event() {
    const LATE: u64 = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 31;
    let seen = capture(|| unsafe {
        let outer = schema(STATIC, 0, &[plain(c"inner", LATE)]);
        let inner = [message(), plain(c"x", INT64)];
        let late = nvtxPayloadSchemaAttr_t {
            schemaId: LATE,
            ..attributes(&inner)
        };
        nvtxPayloadSchemaRegister(null_mut(), &late);
        mark(&[data(outer, &[word("real"), 5])]);
    });
    assert_eq!(seen.outline(), "real");
}
