//! `nvtx-tool` against clients that use the raw functions, carelessly or in ways that ours never
//! does.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use nvtx::sys::*;
use nvtx_tests::raw::{data, entry, schema};
use nvtx_tests::{program, seeded, wide};
use nvtx_tool::{Capture, Event, Fault, Tool, capture};
use proptest::prelude::*;
use std::ffi::CStr;
use std::ptr::{null, null_mut, without_provenance_mut};

fn named(name: &'static CStr) -> nvtxEventAttributes_t {
    let message = nvtxMessageValue_t {
        ascii: name.as_ptr(),
    };
    nvtxEventAttributes_t {
        version: 3,
        size: NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        category: 4,
        messageType: 1,
        message,
        ..nvtxEventAttributes_t::ZERO
    }
}

#[test]
fn wide_and_registered_strings_are_decoded() {
    let seen = capture(|| unsafe {
        let domain = nvtxDomainCreateW(wide("dömain 😀").as_ptr());
        assert_eq!(domain, nvtxDomainCreateA(c"dömain 😀".as_ptr()));
        nvtxDomainNameCategoryW(domain, 4, wide("类").as_ptr());
        let message = nvtxMessageValue_t {
            registered: nvtxDomainRegisterStringW(domain, wide("𝒳").as_ptr()),
        };
        nvtxDomainMarkEx(
            domain,
            &nvtxEventAttributes_t {
                messageType: 3,
                message,
                ..named(c"")
            },
        );
        assert_eq!(
            [
                nvtxRangePushW(wide("😀").as_ptr()),
                nvtxRangePushA(c"a".as_ptr()),
                nvtxRangePop(),
                nvtxRangePop()
            ],
            [0, 1, 1, 0]
        );
    });
    assert_eq!((&*seen.outline(), seen.is_balanced()), ("𝒳 😀(a)", true));
    assert_eq!(
        (seen.one("𝒳").domain, seen.one("𝒳").category.unwrap().name),
        ("dömain 😀", Some("类"))
    );
}

#[test]
fn a_careless_client_is_survived_and_counted() {
    let check = |calls: fn(), outline: &str, faults: &[Fault]| {
        let (before, seen) = (faults[0].count(), capture(calls));
        assert_eq!((&*seen.outline(), &*seen.faults), (outline, faults));
        assert!(
            faults[0].count() > before && !seen.records.iter().any(|record| record.is_open()),
            "{seen:?}"
        );
    };
    use Fault::*;
    check(
        || unsafe {
            _ = (
                nvtxRangePushA(null()),
                nvtxMarkW(null()),
                nvtxMarkEx(null()),
                nvtxRangePop(),
            )
        },
        "( )",
        &[NullPointer; 3],
    );
    check(
        || unsafe { nvtxMarkA(c"a\xffb".as_ptr()) },
        "a\u{FFFD}b",
        &[InvalidText],
    );
    check(
        || unsafe { nvtxMarkW([0xD800, 0x61, 0].as_ptr()) },
        "\u{FFFD}a",
        &[InvalidText],
    );
    check(
        || unsafe {
            let depth = nvtxRangePop();
            assert!(depth < 0, "the depth was {depth}");
        },
        "",
        &[UnbalancedPop],
    );
    check(
        || unsafe {
            [nvtxRangeStartA(c"r".as_ptr()); 2]
                .into_iter()
                .chain([0, 1 << 50])
                .for_each(|id| nvtxRangeEnd(id))
        },
        "r",
        &[UnknownEnd; 2],
    );
    check(
        || unsafe { nvtxDomainMarkEx(without_provenance_mut(8), &named(c"m")) },
        "m",
        &[UnknownHandle],
    );
    check(
        || unsafe {
            nvtxMarkEx(&nvtxEventAttributes_t {
                messageType: 3,
                ..named(c"no handle")
            })
        },
        "",
        &[UnknownHandle],
    );
    check(
        || unsafe {
            _ = (
                nvtxMarkPayload(null_mut(), &data(1 << 30, b"x"), 1),
                nvtxCounterSampleInt64(null_mut(), 5, 1),
            )
        },
        "",
        &[UnknownHandle; 2],
    );
    check(
        || unsafe {
            nvtxMarkEx(&nvtxEventAttributes_t {
                size: 0,
                ..named(c"unset")
            })
        },
        "unset",
        &[StructSize],
    );
    check(
        || unsafe {
            nvtxMarkEx(
                [nvtxEventAttributes_t {
                    size: 64,
                    ..named(c"newer")
                }; 2]
                    .as_ptr(),
            )
        },
        "newer",
        &[StructSize],
    );
}

#[test]
fn a_short_struct_is_read_no_further_than_its_size() {
    let short = Box::new([3_u16, 8, 5, 0]);
    let seen = capture(|| unsafe { nvtxMarkEx(short.as_ptr().cast()) });
    assert_eq!(
        (seen.one("").category.unwrap().id, &*seen.faults),
        (5, &[Fault::StructSize][..])
    );
}

#[test]
fn many_domains_and_many_open_ranges_stay_balanced() {
    program(|| {
        let seen = capture(|| {
            let scopes: Vec<_> = (0..300)
                .map(|number| {
                    nvtx::plain::push(
                        nvtx::Event::new("s").domain(nvtx::Domain::named(&number.to_string())),
                    )
                })
                .collect();
            drop((
                (0..66_000).map(|_| nvtx::range!("r")).collect::<Vec<_>>(),
                scopes,
            ));
        });
        assert!(
            seen.is_balanced() && seen.records.len() == 66_300,
            "{} records, {:?}",
            seen.records.len(),
            seen.faults
        );
    })
    .run();
}

#[test]
fn the_forms_of_payload_that_c_clients_use_are_decoded() {
    let seen = capture(|| unsafe {
        let inner = schema(
            1,
            0,
            &[
                entry(c"a", NVTX_PAYLOAD_ENTRY_TYPE_INT8, 0, 0),
                entry(c"b", NVTX_PAYLOAD_ENTRY_TYPE_SHORT, 0, 0),
            ],
        );
        let entries = [
            entry(
                c"",
                NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
                NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
                4,
            ),
            entry(
                c"len",
                NVTX_PAYLOAD_ENTRY_TYPE_UINT8,
                NVTX_PAYLOAD_ENTRY_FLAG_HIDE,
                0,
            ),
            entry(
                c"list",
                NVTX_PAYLOAD_ENTRY_TYPE_UINT16,
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX,
                1,
            ),
            entry(
                c"wide",
                NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF16,
                NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
                0,
            ),
            entry(c"inner", inner, 0, 0),
            entry(
                c"far",
                NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
                NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY,
                0,
            ),
        ];
        let bytes = [
            &b"ab\0x\x02\x01\0\x02\0w\0\0\0\xff?\x03\0"[..],
            &c"copied".as_ptr().expose_provenance().to_ne_bytes(),
        ]
        .concat();
        nvtxRangePushPayload(null_mut(), &data(schema(2, 1, &entries), &*bytes), 1);
        nvtxRangePopPayload(
            null_mut(),
            &data(NVTX_PAYLOAD_ENTRY_TYPE_INT8, &[1_u8, 2]),
            1,
        );
    });
    assert!(seen.is_balanced(), "{seen:?}");
    let fields: Vec<_> = seen
        .one("ab")
        .fields
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        fields,
        [
            "list=[1, 2]",
            "wide=w",
            "inner={a=-1, b=3}",
            "far=copied",
            "=[1, 2]"
        ]
    );
}

#[test]
fn a_batch_of_samples_keeps_its_times() {
    let seen = capture(|| unsafe {
        let header = nvtxSemanticsHeader_t {
            structSize: size_of::<nvtxSemanticsTime_t>() as u32,
            semanticId: 2,
            version: 1,
            next: null(),
        };
        let clock = nvtxSemanticsTime_t {
            header,
            timeDomainId: NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED,
        };
        let (size, semantics) = (size_of::<nvtxCounterAttr_t>(), (&raw const clock).cast());
        let counter = nvtxCounterAttr_t {
            structSize: size,
            schemaId: NVTX_PAYLOAD_ENTRY_TYPE_INT32,
            name: c"c".as_ptr(),
            semantics,
            ..nvtxCounterAttr_t::ZERO
        };
        let (values, times) = ([7_i32, 8, 9], [1000_i64, 10]);
        let batch = nvtxCounterBatch_t {
            counterId: nvtxCounterRegister(null_mut(), &counter),
            counters: values.as_ptr().cast(),
            countersSize: 12,
            flags: NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR,
            timestamps: times.as_ptr(),
            timestampsSize: 16,
        };
        nvtxCounterBatchSubmit(null_mut(), &batch);
    });
    assert_eq!(
        seen.records
            .iter()
            .map(|sample| format!("{}{}", sample.start, sample.fields[0]))
            .collect::<Vec<_>>(),
        ["980=7", "990=8", "1000=9"]
    );
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_schema_over_any_bytes_still_gives_the_event(
        kind in 0..5_u64,
        pack in 0..5_usize,
        entries in prop::collection::vec(
            (
                prop_oneof![1..29_u64, 67..81_u64],
                0..8_u64,
                0..16_u64,
                prop_oneof![0..5_u64, any::<u64>()],
                prop_oneof![4 => Just(0), 1 => 0..40_u64, 1 => any::<u64>()]
            ),
            0..6
        ),
        bytes in prop::collection::vec(0..4_u8, 1..80),
    ) {
        let seen = capture(|| unsafe {
            // Any flag but the one by which a client vouches for a pointer.
            let make = |&(code, array, others, detail, offset): &(u64, u64, u64, u64, u64)| {
                let flags = array << 4 | others & 6 | others >> 3 << 11;
                nvtxPayloadSchemaEntry_t { offset, ..entry(c"f", code, flags, detail) }
            };
            let id = schema(kind, pack, &entries.iter().map(make).collect::<Vec<_>>());
            let two_of_it = entry(c"outer", id, NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, 2);
            nvtxMarkPayload(null_mut(), &data(schema(2, 0, &[two_of_it]), &*bytes), 1);
            nvtxMarkPayload(null_mut(), &data(id, &*bytes), 1);
        });
        prop_assert_eq!(seen.records.len(), 2);
        prop_assert!(!seen.faults.contains(&Fault::ToolPanic), "{seen:?}");
    }
}

#[test]
fn a_tool_that_panics_or_annotates_never_disturbs_the_client() {
    struct Unruly;
    impl Tool for Unruly {
        fn push(&self, event: &Event<'_>) {
            nvtx::scope!("from the tool");
            eprintln!("{}", event.name);
            std::panic::resume_unwind(Box::new(()));
        }
        fn fault(&self, _: Fault) {
            std::panic::resume_unwind(Box::new(()));
        }
        fn name_object(&self, kind: &'static str, handle: u64, name: &str) {
            eprintln!("{kind} {handle} {name}");
        }
    }
    let outcome = program(|| {
        nvtx_tool::install("unruly", Unruly).unwrap();
        assert_eq!(
            [
                nvtx::range_push!("a"),
                nvtx::range_push!("b"),
                nvtx::range_pop!(),
                nvtx::range_pop!()
            ],
            [0, 1, 1, 0]
        );
        assert_eq!(
            (Fault::ToolPanic.count(), Fault::UnbalancedPop.count()),
            (2, 0)
        );
        unsafe { nvtxNameClProgramW(without_provenance_mut(9), wide("program").as_ptr()) };
        let error = Capture::start().unwrap_err().to_string();
        assert!(error.contains("unruly"), "{error}");
    })
    .run();
    assert_eq!(outcome.stderr, "a\nb\nClProgram 9 program\n");
}

#[test]
fn parallel_captures_see_only_their_own_threads() {
    let barrier = std::sync::Barrier::new(4);
    let test = |number: usize| {
        let seen = capture(|| {
            barrier.wait();
            nvtx::mark!("{number}");
            barrier.wait();
        });
        assert_eq!(seen.names(), [number.to_string()]);
    };
    std::thread::scope(|scope| (0..4).for_each(|number| drop(scope.spawn(move || test(number)))));
}
