//! Predefined clocks, registered ones, and the mappings between them.

use crate::*;
use nvtx_support::os;
use nvtx_tool::now;
use std::ffi::c_void;
use std::time::{Duration, SystemTime};

pub(crate) const MS: i64 = 1_000_000;
const SECOND: i64 = 1000 * MS;

pub(crate) fn submit_range(clock: u64, start: i64, end: i64) {
    let (begin, finish) = (
        NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN,
        NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END,
    );
    let entries = [
        timestamp(c"start", begin, clock),
        timestamp(c"end", finish, clock),
    ];
    submit(
        event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP, &entries),
        &[start, end],
    );
}

/// The start and end of the one range, which nothing may be wrong with.
#[track_caller]
pub(crate) fn times(calls: impl FnOnce()) -> [i64; 2] {
    let seen = capture(calls);
    assert_eq!(shown(&seen), "");
    [seen.one("").start, seen.one("").end.unwrap()].map(|time| time as i64)
}

pub(crate) fn register(scope: u64, kind: u64, rate: i64, epoch: u64) -> u64 {
    let attributes = nvtxTimeDomainAttr_t {
        scopeId: scope,
        timestampTypeId: kind,
        timerResolution: rate,
        timerStart: epoch,
        ..nvtxTimeDomainAttr_t::ZERO
    };
    unsafe { nvtxTimeDomainRegister(null_mut(), &attributes) }
}

pub(crate) fn own_clock(rate: i64) -> u64 {
    register(
        NVTX_SCOPE_NONE,
        NVTX_TIMESTAMP_TYPE_NONE,
        rate,
        NVTX_TIMER_START_UNKNOWN,
    )
}

pub(crate) fn wall() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64
}

/// Checks that a range of a second, from the clock's present reading, begins now.
#[track_caller]
fn assert_follows(clock: impl FnOnce() -> u64, ticks_per_second: i64, read: impl FnOnce() -> i64) {
    let before = now() as i64;
    let [start, end] = times(|| {
        let (clock, time) = (clock(), read());
        submit_range(clock, time, time + ticks_per_second);
    });
    let slack = (SECOND / ticks_per_second).max(50 * MS);
    assert!(
        (before - slack..now() as i64 + slack).contains(&start) && end - start == SECOND,
        "{before} {start} {end}"
    );
}

#[test]
fn each_wall_clock_has_its_epoch_and_unit() {
    for kind in [
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE,
        NVTX_TIMESTAMP_TYPE_C_TIMESPEC_GET,
        NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK,
        NVTX_TIMESTAMP_TYPE_CPP_HIGH_RESOLUTION_CLOCK,
    ] {
        assert_follows(|| kind, SECOND, wall);
    }
    assert_follows(|| NVTX_TIMESTAMP_TYPE_C_TIME, 1, || wall() / SECOND);
    assert_follows(
        || NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK,
        10 * MS,
        || wall() / 100,
    );
    // 1601, 1958 and 6 January 1980 lie 134,774, 4,383 and -3,657 days before 1970. TAI is 37 s
    // ahead, and GPS 18.
    let days = |count: i64| count * 86_400 * SECOND;
    let file_time = || wall() / 100 + 134_774 * 86_400 * 10 * MS;
    assert_follows(|| NVTX_TIMESTAMP_TYPE_WIN_GSTAFT, 10 * MS, file_time);
    assert_follows(|| NVTX_TIMESTAMP_TYPE_WIN_GSTAFTP, 10 * MS, file_time);
    assert_follows(
        || NVTX_TIMESTAMP_TYPE_CPP_UTC_CLOCK,
        SECOND,
        || wall() + 27 * SECOND,
    );
    assert_follows(
        || NVTX_TIMESTAMP_TYPE_CPP_TAI_CLOCK,
        SECOND,
        || wall() + days(4383) + 37 * SECOND,
    );
    assert_follows(
        || NVTX_TIMESTAMP_TYPE_CPP_GPS_CLOCK,
        SECOND,
        || wall() - days(3657) + 18 * SECOND,
    );
    assert_follows(
        || {
            register(
                0,
                NVTX_TIMESTAMP_TYPE_NONE,
                1000,
                NVTX_TIMER_START_UNIX_EPOCH,
            )
        },
        1000,
        || wall() / MS,
    );
    assert_follows(
        || {
            register(
                0,
                NVTX_TIMESTAMP_TYPE_NONE,
                10 * MS,
                NVTX_TIMER_START_WIN_FILETIME,
            )
        },
        10 * MS,
        file_time,
    );
}

#[test]
fn each_steady_clock_is_placed_now() {
    for kind in [
        OUR_CLOCK,
        NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK,
        NVTX_TIMESTAMP_TYPE_CPP_HIGH_RESOLUTION_CLOCK,
    ] {
        assert_follows(|| kind, SECOND, || now() as i64);
    }
    assert_follows(
        || nvtx_sys::__private::CLOCK,
        os::ticks_per_second(),
        os::ticks,
    );
    assert_follows(
        || register(0, NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK, MS, 0),
        MS,
        || now() as i64 / 1000,
    );
    #[cfg(target_os = "linux")]
    for (kind, id) in [
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE,
            libc::CLOCK_MONOTONIC_COARSE,
        ),
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW,
            libc::CLOCK_MONOTONIC_RAW,
        ),
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME,
            libc::CLOCK_BOOTTIME,
        ),
    ] {
        assert_follows(
            || kind,
            SECOND,
            || unsafe {
                let mut time = std::mem::zeroed();
                libc::clock_gettime(id, &mut time);
                Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_nanos() as i64
            },
        );
    }
}

/// Checks a range around a sleep, on a clock that we have to measure the rate of.
#[track_caller]
fn assert_measures(clock: impl FnOnce() -> u64, read: impl Fn() -> i64) {
    let mut bounds = [0; 2];
    let [start, end] = times(|| {
        let (clock, before, start) = (clock(), now(), read());
        std::thread::sleep(Duration::from_millis(30));
        let end = read();
        bounds = [before as i64 - MS, now() as i64 + MS];
        submit_range(clock, start, end);
    });
    assert!(
        bounds[0] <= start && start + 29 * MS <= end && end <= bounds[1],
        "{start} to {end}, in {bounds:?}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_cycle_counters_rate_is_measured() {
    assert_measures(
        || NVTX_TIMESTAMP_TYPE_CPU_TSC,
        || unsafe { std::arch::x86_64::_rdtsc() } as i64,
    );
}

#[test]
fn a_timer_source_is_read_to_map_its_clock() {
    unsafe extern "C" fn thrice() -> i64 {
        3 * now() as i64 - 777 * SECOND
    }
    unsafe extern "C" fn divided(divisor: *mut c_void) -> i64 {
        now() as i64 / divisor.addr() as i64
    }
    let with_source =
        |give: &dyn Fn(u64)| Some(own_clock(0)).inspect(|&clock| give(clock)).unwrap();
    let by_seven = std::ptr::without_provenance_mut(7);
    unsafe {
        assert_measures(
            || with_source(&|clock| nvtxTimerSource(null_mut(), clock, 0, Some(thrice))),
            || thrice(),
        );
        assert_measures(
            || {
                with_source(&|clock| {
                    nvtxTimerSourceWithData(null_mut(), clock, 1, Some(divided), by_seven)
                })
            },
            || divided(by_seven),
        );
    }
}

#[test]
fn sync_points_tables_factors_and_chains_convert_exactly() {
    let mapping = |from, to, times: [i64; 2]| unsafe {
        nvtxTimeSyncPoint(null_mut(), from, to, times[0], times[1])
    };
    let two_points = || {
        let clock = own_clock(0);
        mapping(clock, OUR_CLOCK, [0, SECOND]);
        mapping(OUR_CLOCK, clock, [SECOND + 30 * MS, 30_000]);
        clock
    };
    assert_eq!(
        times(|| submit_range(two_points(), 10_000, 50_000)),
        [SECOND + 10 * MS, SECOND + 50 * MS]
    );
    let one_point_and_a_rate = || {
        Some(own_clock(1000))
            .inspect(|&clock| mapping(clock, OUR_CLOCK, [5, SECOND]))
            .unwrap()
    };
    assert_eq!(
        times(|| submit_range(one_point_and_a_rate(), 0, 15)),
        [SECOND - 5 * MS, SECOND + 10 * MS]
    );
    let drifting = || unsafe {
        let (clock, table) = (
            own_clock(0),
            [(200, 4000), (0, 1000), (100, 2000)].map(|(src, dst)| nvtxSyncPoint_t { src, dst }),
        );
        nvtxTimeSyncPointTable(null_mut(), clock, OUR_CLOCK, table.as_ptr(), table.len());
        clock
    };
    assert_eq!(times(|| submit_range(drifting(), 50, 150)), [1500, 3000]);
    let chained = || unsafe {
        let clock = own_clock(0);
        nvtxTimestampConversionFactor(null_mut(), two_points(), clock, 4.0, 1000, 0);
        clock
    };
    assert_eq!(
        times(|| submit_range(chained(), 0, 4000)),
        [SECOND + MS, SECOND + 2 * MS]
    );
}

#[test]
fn a_time_with_no_semantics_is_on_the_clock_of_its_scope() {
    let by_scope = times(|| unsafe {
        let device = scope(c"device", 0);
        nvtxTimestampConversionFactor(
            null_mut(),
            register(device, 0, 0, 0),
            OUR_CLOCK,
            10.0,
            0,
            500,
        );
        let time = |purpose| {
            entry(
                c"time",
                INT64,
                NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP | purpose,
                0,
            )
        };
        let entries = [
            time(NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN),
            time(NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END),
        ];
        submit_batch(
            event_schema(NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND, &entries),
            &[1, 2],
            scope(c"queue", device),
            0,
        );
    });
    assert_eq!(by_scope, [510, 520]);
}

#[test]
fn a_time_that_cannot_be_converted_gives_no_duration_and_is_kept_as_a_field() {
    let check = |clock: &dyn Fn() -> u64, counted: &str| {
        let seen = capture(|| submit_range(clock(), 10, 20));
        assert_eq!(
            (shown(&seen), seen.one("").end),
            (format!("start=10 end=20 {counted}"), None)
        );
    };
    let foreign = if cfg!(windows) {
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC
    } else {
        NVTX_TIMESTAMP_TYPE_WIN_QPC
    };
    for (kind, counted) in [
        (
            NVTX_TIMESTAMP_TYPE_CPU_TSC_NONVIRTUALIZED,
            "?PhysicalCycleCounter",
        ),
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_PROCESS_CPUTIME_ID,
            "?ProcessCpuTime",
        ),
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_THREAD_CPUTIME_ID,
            "?ThreadCpuTime",
        ),
        (NVTX_TIMESTAMP_TYPE_C_CLOCK, "?CClock"),
        (NVTX_TIMESTAMP_TYPE_CPP_FILE_CLOCK, "?FileClock"),
        (NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER, "?GpuTimer"),
        (
            NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME,
            "?DistantTime",
        ),
        (foreign, "?ForeignClock"),
        (NVTX_TIME_DOMAIN_ID_STATIC_START + 5, "!UnknownClock"),
    ] {
        check(&|| kind, counted);
    }
    check(&|| own_clock(1000), "?UnsyncedClock");
    let time = |code| [entry(c"time", code, NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP, 0)];
    crate::check("time=1 ?UnstatedClock", || {
        submit(event_schema(0, &time(INT64)), &[1])
    });
    crate::check("time=0 ?TimestampType", || {
        submit(event_schema(0, &time(NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE)), &[0])
    });
    crate::check("!EndBeforeStart", || submit_range(OUR_CLOCK, 20, 10));
}
