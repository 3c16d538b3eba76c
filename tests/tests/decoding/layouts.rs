//! Entry flags and schema types: arrays, offsets, unions and enums.

use crate::*;
use std::ffi::CStr;

#[test]
fn each_form_of_array_has_its_length() {
    check(
        "fixed=[1, 2] ended=[3] dims=[2, 1] grid=[4, 5] none=-1 empty=[] far=[6] =1",
        || {
            let entries = [
                entry(c"fixed", INT32, NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, 2),
                entry(
                    c"ended",
                    INT32,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
                    0,
                ),
                entry(
                    c"dims",
                    INT32,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
                    0,
                ),
                entry(
                    c"grid",
                    INT32,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX,
                    2,
                ),
                plain(c"none", INT32),
                entry(
                    c"empty",
                    INT32,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX,
                    4,
                ),
                entry(
                    c"far",
                    INT32,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX,
                    1,
                ),
            ];
            mark(&[
                data(
                    schema(DYNAMIC, 0, &entries),
                    &[1, 2, 3, 0, 2, 1, 0, 4, 5, -1, 6],
                ),
                data(INT32, &1),
            ]);
        },
    );
    check("grid=[1, 2, 3, 4, 5, 6] =[2, 3]", || {
        let grid = schema(
            DYNAMIC,
            0,
            &[entry(
                c"grid",
                INT32,
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX,
                1,
            )],
        );
        mark(&[data(grid, &[1, 2, 3, 4, 5, 6]), data(INT32, &[2, 3])]);
    });
}

#[test]
fn offsets_and_pointers_lead_to_their_values_and_the_entries_after_them_are_read() {
    const SIZE: u64 = NVTX_PAYLOAD_ENTRY_TYPE_SIZE;
    const WORD: usize = size_of::<usize>();
    check("base=70 here=80 after=9", || {
        let entries = [
            entry(c"base", SIZE, NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE, 0),
            entry(c"here", SIZE, NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE, 0),
            plain(c"after", SIZE),
        ];
        mark(&[data(
            schema(DYNAMIC, 0, &entries),
            &[3 * WORD, 2 * WORD, 9, 70, 80],
        )]);
    });
    let (blob, elsewhere) = ([5, 6], [7, 8, 0]);
    let address = |values: &[i32]| values.as_ptr().expose_provenance();
    let expected = format!(
        "inside=6 copied=[7, 8] ended=[7, 8] text=ab null=0 outside={} ?Pointer",
        address(&elsewhere)
    );
    check(&expected, || {
        let copied = NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY;
        let entries = [
            entry(c"inside", INT32, NVTX_PAYLOAD_ENTRY_FLAG_POINTER, 0),
            entry(
                c"copied",
                INT32,
                copied | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE,
                2,
            ),
            entry(
                c"ended",
                INT32,
                copied | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
                0,
            ),
            entry(c"text", NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, copied, 2),
            entry(c"null", INT32, copied, 0),
            entry(c"outside", INT32, NVTX_PAYLOAD_ENTRY_FLAG_POINTER, 0),
        ];
        let far = address(&elsewhere);
        let pointers = [
            address(&blob[1..]),
            far,
            far,
            b"abc".as_ptr().expose_provenance(),
            0,
            far,
        ];
        let flags = NVTX_PAYLOAD_SCHEMA_FLAG_DEEP_COPY | NVTX_PAYLOAD_SCHEMA_FLAG_REFERENCED;
        mark(&[
            data(event_schema(flags, &entries), &pointers),
            data(NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED, &blob),
        ]);
    });
}

#[test]
fn a_batchs_offsets_count_from_its_flexible_data() {
    check("label=ab | label=c", || unsafe {
        let label = entry(
            c"label",
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
            NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE,
            0,
        );
        let entries = [
            timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_MARK, OUR_CLOCK),
            label,
        ];
        let events = [1_i64, 4, 2, 7];
        let flexible = b"metaab\0c\0";
        let batch = nvtxEventBatch_t {
            eventSchemaId: nvtxPayloadSchemaRegister(
                null_mut(),
                &nvtxPayloadSchemaAttr_t {
                    payloadStaticSize: 16,
                    ..attributes(&entries)
                },
            ),
            size: size_of_val(&events),
            events: events.as_ptr().cast(),
            flexData: flexible.as_ptr().cast(),
            flexDataOffset: 4,
            flexDataSize: 5,
            ..nvtxEventBatch_t::ZERO
        };
        nvtxEventBatchSubmit(null_mut(), &batch);
    });
}

#[test]
fn a_union_is_its_selected_member_or_else_its_bytes() {
    let members = [
        plain(c"small", NVTX_PAYLOAD_ENTRY_TYPE_INT8),
        plain(c"wide", INT32),
    ];
    let union = || schema(NVTX_PAYLOAD_SCHEMA_TYPE_UNION, 0, &members);
    check("first=1 a={wide=-2} b={small=3} last=0", || {
        let byte = |name| plain(name, NVTX_PAYLOAD_ENTRY_TYPE_UINT8);
        let entries = [
            byte(c"first"),
            entry(c"a", union(), 0, 0),
            entry(c"b", union(), 0, 3),
            byte(c"last"),
        ];
        mark(&[data(schema(STATIC, 0, &entries), &[1, -2, 3, 0])]);
    });
    check("=01000000 ?UnionWithoutSelector", || {
        mark(&[data(union(), &1)])
    });
    check("which=5 value=01000000 !BadPayload", || {
        mark(&[data(
            schema(
                STATIC,
                0,
                &[plain(c"which", INT32), plain(c"value", union())],
            ),
            &[5, 1],
        )]);
    });
    check(
        "value=0100000002000000 after=3 ?InternalSelector",
        || unsafe {
            let member = schema(
                STATIC,
                0,
                &[
                    plain(c"tag", NVTX_PAYLOAD_ENTRY_TYPE_UNION_SELECTOR),
                    plain(c"number", INT32),
                ],
            );
            let (kind, members) = (
                NVTX_PAYLOAD_SCHEMA_TYPE_UNION_WITH_INTERNAL_SELECTOR,
                [plain(c"member", member)],
            );
            let tagged = nvtxPayloadSchemaRegister(
                null_mut(),
                &nvtxPayloadSchemaAttr_t {
                    r#type: kind,
                    payloadStaticSize: 8,
                    ..attributes(&members)
                },
            );
            mark(&[data(
                schema(
                    STATIC,
                    0,
                    &[plain(c"value", tagged), plain(c"after", INT32)],
                ),
                &[1, 2, 3],
            )]);
        },
    );
}

fn register_enum(id: u64, size: usize) -> u64 {
    let variant = |name: &CStr, value, flag| nvtxPayloadEnum_t {
        name: name.as_ptr(),
        value,
        isFlag: flag,
    };
    let variants = [
        variant(c"read", 1, 1),
        variant(c"write", 2, 1),
        variant(c"none", u64::MAX, 0),
    ];
    let attributes = nvtxPayloadEnumAttr_t {
        fieldMask: 0b11_1100,
        entries: variants.as_ptr(),
        numEntries: variants.len(),
        sizeOfEnum: size,
        schemaId: id,
        ..nvtxPayloadEnumAttr_t::ZERO
    };
    unsafe { nvtxPayloadEnumRegister(null_mut(), &attributes) }
}

#[test]
fn an_enum_gives_its_variant_its_flags_or_its_number() {
    check("=[write, read|write, none, 8]", || {
        mark(&[data(register_enum(0, 4), &[2, 3, -1, 8])])
    });
    check("?EnumSize", || assert_eq!(register_enum(0, 3), 0));
}

#[test]
fn an_unknown_type_costs_only_what_depends_on_it_and_may_be_registered_later() {
    const LATE: u64 = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 11;
    check(
        "before=7 placed=9 | before=7 op=write next=8 placed=9 ?EntryType",
        || {
            let entries = [
                plain(c"before", INT32),
                plain(c"op", LATE),
                plain(c"next", INT32),
                Entry {
                    offset: 12,
                    ..plain(c"placed", INT32)
                },
            ];
            let early = data(schema(STATIC, 0, &entries), &[7, 2, 8, 9]);
            mark(&[early]);
            register_enum(LATE, 4);
            mark(&[early]);
        },
    );
}

#[test]
fn hidden_entries_stay_hidden_at_any_depth_and_other_names_all_arrive() {
    check("inner={=2} x=3 x=4", || {
        let inner = schema(
            STATIC,
            0,
            &[
                entry(c"secret", INT32, NVTX_PAYLOAD_ENTRY_FLAG_HIDE, 0),
                plain(c"", INT32),
            ],
        );
        mark(&[data(
            schema(
                STATIC,
                0,
                &[
                    plain(c"inner", inner),
                    plain(c"x", INT32),
                    plain(c"x", INT32),
                ],
            ),
            &[1, 2, 3, 4],
        )]);
    });
}

#[test]
fn what_a_later_nvtx_adds_is_named_and_is_no_mistake() {
    check(
        "x=1 ?SchemaType ?EntryFlag ?Semantics ?CorrelationRole",
        || {
            assert_eq!(schema(9, 0, &[plain(c"x", INT32)]), 0);
            let size = size_of::<nvtxSemanticsCorrelation_t>() as u32;
            let header = |id, next| nvtxSemanticsHeader_t {
                structSize: size,
                semanticId: id,
                version: 1,
                next,
            };
            let correlation = nvtxSemanticsCorrelation_t {
                header: header(NVTX_SEMANTIC_ID_CORRELATION_V1, null()),
                role: 1,
                ..nvtxSemanticsCorrelation_t::ZERO
            };
            let semantics = &header(99, &correlation.header);
            mark(&[data(
                schema(
                    STATIC,
                    0,
                    &[Entry {
                        semantics,
                        ..entry(c"x", INT32, 1 << 40, 0)
                    }],
                ),
                &1,
            )]);
        },
    );
}

#[test]
fn a_recursive_huge_or_oversized_schema_is_refused_or_read_within_its_bytes() {
    const FIRST: u64 = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 100;
    let with_id = |id, entries: &[Entry]| unsafe {
        nvtxPayloadSchemaRegister(
            null_mut(),
            &nvtxPayloadSchemaAttr_t {
                schemaId: id,
                ..attributes(entries)
            },
        )
    };
    check("!BadPayload", || {
        assert_eq!(with_id(FIRST, &[plain(c"itself", FIRST)]), 0)
    });
    check("n=1 ?EntryType", || {
        with_id(FIRST + 1, &[plain(c"n", INT32), plain(c"other", FIRST + 2)]);
        with_id(FIRST + 2, &[plain(c"back", FIRST + 1)]);
        mark(&[data(FIRST + 1, &[1; 64])]);
    });
    check("!BadPayload ?SchemaSize ?SchemaSize", || unsafe {
        let one = [plain(c"x", INT32)];
        assert_eq!(
            with_id(
                0,
                &[entry(
                    c"x",
                    INT64,
                    NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE,
                    u64::MAX / 2
                )]
            ),
            0
        );
        assert_eq!(
            nvtxPayloadSchemaRegister(
                null_mut(),
                &nvtxPayloadSchemaAttr_t {
                    numEntries: 1 << 30,
                    ..attributes(&one)
                }
            ),
            0
        );
        assert_eq!(
            (0..17).fold(INT32, |inner, _| with_id(0, &[plain(c"x", inner)])),
            0
        );
    });
    check("a=1 !BadPayload", || {
        mark(&[data(
            with_id(0, &[plain(c"a", INT32), plain(c"b", INT64)]),
            &[1, 2],
        )])
    });

    // Each level has a hundred entries at one place, which would make 10³⁰ values of 16 bytes.
    let seen = capture(|| {
        let level = |inner, _| {
            with_id(
                0,
                &[Entry {
                    offset: 1,
                    ..plain(c"x", inner)
                }; 100],
            )
        };
        mark(&[data(
            (0..15).fold(NVTX_PAYLOAD_ENTRY_TYPE_INT8, level),
            &[0_u8; 16],
        )]);
    });
    assert_eq!(
        (seen.faults, seen.unsupported),
        (vec![], vec![Unsupported::ValueCount])
    );
}
