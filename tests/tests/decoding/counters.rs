//! Counters' scopes, scales and samples.

use crate::*;

fn sample<T>(id: u64, value: &T) {
    unsafe {
        nvtxCounterSample(
            null_mut(),
            id,
            std::ptr::from_ref(value).cast(),
            size_of::<T>(),
        )
    }
}

#[test]
fn a_scale_and_normalization_apply_however_a_value_is_sent() {
    check("=350 | =0.5 | =2 | =1 | =-1", || unsafe {
        let power = counter(
            c"power",
            INT64,
            0,
            measured_in(c"W", 1000, NVTX_COUNTER_FLAG_VALUETYPE_ABSOLUTE),
        );
        nvtxCounterSampleInt64(null_mut(), power, 350_000);
        nvtxCounterSampleFloat64(null_mut(), power, 500.0);
        sample(power, &2000_i64);
        let normalized = |code| {
            counter(
                c"share",
                code,
                0,
                measured_in(c"", 1, NVTX_COUNTER_FLAG_NORMALIZE),
            )
        };
        sample(normalized(NVTX_PAYLOAD_ENTRY_TYPE_UINT8), &255_u8);
        sample(normalized(NVTX_PAYLOAD_ENTRY_TYPE_INT16), &i16::MIN);
    });
}

#[test]
fn each_counter_of_a_group_has_its_own_unit_and_scope_and_can_be_zero() {
    let seen = capture(|| unsafe {
        let member = |name, semantics| Entry {
            semantics,
            ..entry(name, INT32, NVTX_PAYLOAD_ENTRY_FLAG_COUNTER, 0)
        };
        let entries = [
            member(c"clock", measured_in(c"GHz", 10, 0)),
            member(c"fan", in_scope(scope(c"case", 0))),
        ];
        let group = counter(
            c"gpu",
            event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP, &entries),
            scope(c"GPU0", 0),
            measured_in(c"%", 2, 0),
        );
        sample(group, &[15, 80]);
        for reason in [
            NVTX_COUNTER_SAMPLE_UNCHANGED,
            NVTX_COUNTER_SAMPLE_ZERO,
            NVTX_COUNTER_SAMPLE_UNAVAILABLE,
        ] {
            nvtxCounterSampleNoValue(null_mut(), group, reason);
        }
    });
    assert_eq!(
        shown(&seen),
        "clock=1.5 fan=40 | clock=0 fan=0 ?UnavailableSample"
    );
    let described: Vec<_> = seen.records[0]
        .fields
        .iter()
        .map(|field| (field.unit, field.scope))
        .collect();
    assert_eq!(
        (seen.records[0].track, described),
        (
            Some("GPU0"),
            vec![(Some("GHz"), None), (None, Some("case"))]
        )
    );
}

#[test]
fn a_batchs_times_come_from_its_array_its_interval_or_its_samples() {
    let times_of = |flags, times: &[i64]| {
        let seen = capture(|| unsafe {
            let entries = [
                entry(c"time", INT64, NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP, 0),
                plain(c"n", INT64),
            ];
            let samples = [100_i64, 7, 200, 8];
            let batch = nvtxCounterBatch_t {
                counterId: counter(c"c", event_schema(0, &entries), 0, on_clock(OUR_CLOCK)),
                counters: samples.as_ptr().cast(),
                countersSize: size_of_val(&samples),
                flags,
                timestamps: if times.is_empty() {
                    null()
                } else {
                    times.as_ptr()
                },
                timestampsSize: size_of_val(times),
            };
            nvtxCounterBatchSubmit(null_mut(), &batch);
        });
        assert_eq!(shown(&seen), "n=7 | n=8");
        [seen.records[0].start, seen.records[1].start]
    };
    assert_eq!(times_of(NVTX_BATCH_FLAG_TIME_SORTED, &[]), [100, 200]);
    assert_eq!(times_of(NVTX_BATCH_FLAG_UNSORTED, &[50, 40]), [50, 40]);
    assert_eq!(
        times_of(NVTX_COUNTER_BATCH_FLAG_BEGINTIME_INTERVAL_PAIR, &[50, 4]),
        [50, 54]
    );
    assert_eq!(
        times_of(NVTX_COUNTER_BATCH_FLAG_ENDTIME_INTERVAL_PAIR, &[50, 4]),
        [46, 50]
    );
}

#[test]
fn a_deferred_event_of_a_counter_group_is_a_sample() {
    let seen = capture(|| unsafe {
        let entries = [
            timestamp(c"time", 0, OUR_CLOCK),
            entry(c"n", INT64, NVTX_PAYLOAD_ENTRY_FLAG_COUNTER, 0),
        ];
        let group = nvtxPayloadSchemaAttr_t {
            name: c"queue".as_ptr(),
            flags: NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP,
            ..attributes(&entries)
        };
        submit_batch(
            nvtxPayloadSchemaRegister(null_mut(), &group),
            &[60, 3],
            scope(c"nic", 0),
            0,
        );
    });
    let sample = seen.one("queue");
    assert_eq!(
        (sample.kind, sample.start, sample.track, &*shown(&seen)),
        (nvtx_tool::Kind::Counter, 60, Some("nic"), "n=3")
    );
}

#[test]
fn what_a_counters_track_cannot_show_is_named() {
    for (flags, counted) in [
        (NVTX_COUNTER_FLAG_VALUETYPE_DELTA, "=5 ?DeltaCounter"),
        (
            NVTX_COUNTER_FLAG_VALUETYPE_DELTA_SINCE_START
                | NVTX_COUNTER_FLAG_INTERPOLATION_UNTIL_NEXT,
            "=5",
        ),
        (
            NVTX_COUNTER_FLAG_INTERPOLATION_POINT,
            "=5 ?PointInterpolation",
        ),
        (
            NVTX_COUNTER_FLAG_INTERPOLATION_SINCE_LAST,
            "=5 ?SinceLastInterpolation",
        ),
        (
            NVTX_COUNTER_FLAG_INTERPOLATION_LINEAR,
            "=5 ?LinearInterpolation",
        ),
    ] {
        check(counted, || {
            sample(counter(c"c", INT32, 0, measured_in(c"", 1, flags)), &5)
        });
    }
}

#[test]
fn the_scope_of_a_samples_timestamp_is_not_that_of_its_counter() {
    let seen = capture(|| {
        let time = Entry {
            semantics: in_scope(scope(c"host", 0)),
            ..entry(c"time", INT64, NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP, 0)
        };
        let entries = [
            time,
            entry(c"heat", INT64, NVTX_PAYLOAD_ENTRY_FLAG_COUNTER, 0),
        ];
        let group = event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP, &entries);
        for device in [c"GPU0", c"GPU1"] {
            let id = counter(c"gpu", group, scope(device, 0), null());
            sample(id, &[unsafe { nvtxTimestampGet() }, 40]);
        }
    });
    let tracks: Vec<_> = seen.records.iter().map(|record| record.track).collect();
    assert_eq!(tracks, [Some("GPU0"), Some("GPU1")]);
}
