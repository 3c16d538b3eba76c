//! Which message, colour, category and scope count when an event is given several.

use crate::*;

#[test]
fn a_later_attribute_wins_and_a_closing_is_the_latest() {
    let seen = capture(|| unsafe {
        let (color, category) = (
            NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB,
            NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY,
        );
        let titled = schema(STATIC, 0, &[message()]);
        let nested = schema(STATIC, 0, &[message(), plain(c"inner", titled)]);
        mark(&[
            data(titled, &word("early")),
            data(nested, &[word("middle"), word("nested")]),
            data(color, &1),
            data(color, &2),
        ]);
        nvtxRangePushPayload(
            null_mut(),
            [
                data(titled, &word("first")),
                data(category, &3),
                data(color, &4),
            ]
            .as_ptr(),
            3,
        );
        nvtxRangePopPayload(
            null_mut(),
            [data(titled, &word("popped")), data(color, &5)].as_ptr(),
            2,
        );
        let id = nvtxRangeStartPayload(null_mut(), &data(titled, &word("first")), 1);
        nvtxRangeEndPayload(
            null_mut(),
            id,
            [data(titled, &word("ended")), data(category, &6)].as_ptr(),
            2,
        );
    });
    let attributes =
        |record: &nvtx_tool::Record| (record.color, record.category.map(|category| category.id));
    assert_eq!(
        (seen.names(), shown(&seen)),
        (vec!["nested", "popped", "ended"], "inner={} |  | ".into())
    );
    assert_eq!(
        seen.records.iter().map(attributes).collect::<Vec<_>>(),
        [(Some(2), None), (Some(5), Some(3)), (None, Some(6))]
    );
}

#[test]
fn scopes_count_in_the_headers_order() {
    let names = [
        c"purpose entry",
        c"purpose semantics",
        c"general entry",
        c"batch",
        c"general semantics",
    ];
    for first in 0..=names.len() {
        let seen = capture(|| {
            let scopes: [u64; 5] = std::array::from_fn(|rank| {
                if rank < first {
                    NVTX_SCOPE_NONE
                } else {
                    scope(names[rank], 0)
                }
            });
            let (mark, scope_id) = (
                NVTX_PAYLOAD_ENTRY_FLAG_MARK,
                NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID,
            );
            let time = Entry {
                semantics: in_scope(scopes[1]),
                ..timestamp(c"time", mark, 0)
            };
            let entries = [
                entry(c"own", scope_id, mark, 0),
                time,
                plain(c"general", scope_id),
                Entry {
                    semantics: in_scope(scopes[4]),
                    ..plain(c"n", INT64)
                },
            ];
            let now = unsafe { nvtxTimestampGet() };
            submit_batch(
                event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_MARK, &entries),
                &[scopes[0] as i64, now, scopes[2] as i64, 7],
                scopes[3],
                0,
            );
        });
        assert_eq!(
            (seen.one("").track, &*shown(&seen)),
            (names.get(first).map(|name| name.to_str().unwrap()), "n=7")
        );
    }
}

#[test]
fn paths_threads_processes_and_predefined_scopes_name_tracks() {
    let track_of = |code, id: &dyn Fn() -> u64| {
        let seen = capture(|| {
            submit(
                event_schema(
                    0,
                    &[timestamp(c"time", 0, OUR_CLOCK), plain(c"where", code)],
                ),
                &[1, id() as i64],
            )
        });
        seen.one("")
            .track
            .map_or_else(|| format!("{:?}", seen.unsupported), String::from)
    };
    let of_scope = |id| track_of(NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID, &|| id);
    assert_eq!(
        track_of(NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID, &|| scope(
            c"/a\\/b",
            scope(c"GPU[0]", NVTX_SCOPE_ROOT)
        )),
        "GPU[0]/a/b"
    );
    assert_eq!(
        track_of(NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64, &|| 12),
        "thread 12"
    );
    assert_eq!(
        track_of(NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64, &|| 34),
        "process 34"
    );
    let own_thread = format!("thread {}", nvtx_tool::thread_id());
    let expected = [
        (NVTX_SCOPE_ROOT, "[]"),
        (NVTX_SCOPE_CURRENT_HW_MACHINE, "machine"),
        (NVTX_SCOPE_CURRENT_HW_SOCKET, "[SocketScope]"),
        (NVTX_SCOPE_CURRENT_HW_CPU_PHYSICAL, "[PhysicalCpuScope]"),
        (NVTX_SCOPE_CURRENT_HYPERVISOR, "hypervisor"),
        (NVTX_SCOPE_CURRENT_VM, "virtual machine"),
        (NVTX_SCOPE_CURRENT_KERNEL, "kernel"),
        (NVTX_SCOPE_CURRENT_CONTAINER, "container"),
        (NVTX_SCOPE_CURRENT_OS, "operating system"),
        (NVTX_SCOPE_CURRENT_SW_PROCESS, "[]"),
        (NVTX_SCOPE_CURRENT_SW_THREAD, &own_thread),
        (NVTX_SCOPE_CURRENT_SW_INNERMOST, &own_thread),
    ];
    for (id, track) in expected {
        assert_eq!(of_scope(id), track);
    }
    for track in [
        NVTX_SCOPE_CURRENT_HW_CPU_LOGICAL,
        NVTX_SCOPE_CURRENT_HW_INNERMOST,
    ]
    .map(of_scope)
    {
        assert!(
            track.starts_with(if cfg!(target_os = "linux") {
                "CPU "
            } else {
                "[LogicalCpuScope]"
            }),
            "{track}"
        );
    }
}

#[test]
fn a_role_that_has_no_use_stays_a_field() {
    check("queued=5 where=nic", || {
        let entries = [
            timestamp(c"queued", 0, OUR_CLOCK),
            plain(c"where", NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID),
        ];
        mark(&[data(event_schema(0, &entries), &[5, scope(c"nic", 0)])]);
    });
    let seen = capture(|| {
        let entries = [
            timestamp(c"time", NVTX_PAYLOAD_ENTRY_FLAG_MARK, OUR_CLOCK),
            timestamp(c"queued", 0, OUR_CLOCK),
        ];
        submit(
            event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_MARK, &entries),
            &[9, 5],
        );
    });
    assert_eq!((seen.one("").start, &*shown(&seen)), (9, "queued=5"));
}

#[test]
fn the_halves_of_deferred_ranges_are_joined() {
    let seen = capture(|| submit_halves(1000));
    let mut ranges: Vec<_> = seen
        .records
        .iter()
        .map(|record| (&*record.name, record.end.unwrap() - record.start))
        .collect();
    ranges.sort_unstable();
    assert_eq!(
        (&*ranges, &*seen.faults, seen.one("b").track),
        (&JOINED_HALVES[..], &[][..], Some("queue"))
    );
    let stray = capture(|| {
        submit(
            event_schema(
                NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP,
                &[timestamp(c"time", 0, OUR_CLOCK)],
            ),
            &[5],
        )
    });
    assert_eq!(
        (stray.one("").end, &*stray.faults),
        (None, &[Fault::UnbalancedPop][..])
    );
}
