//! Clocks that are reached through others, and timer sources that come and go.

use crate::clocks::{MS, own_clock, register, submit_range, times, wall};
use crate::*;
use nvtx_tool::now;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[test]
fn one_sync_point_with_a_cpp_clock_takes_that_clocks_unit() {
    for unit in [1, 100] {
        let [start, end] = times(|| unsafe {
            let (own, cpp) = (own_clock(1_000_000), NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK);
            nvtxTimeSyncPoint(null_mut(), own, cpp, 5_000, wall() / unit);
            submit_range(own, 5_000, 15_000);
        });
        assert_eq!(end - start, 10 * MS, "in units of {unit} ns");
    }
}

#[test]
fn a_clock_with_many_mappings_keeps_the_one_that_leads_to_ours() {
    let [start, end] = times(|| unsafe {
        let hub = own_clock(1000 * MS);
        let devices = [(); 16].map(|()| own_clock(1000 * MS));
        for device in devices {
            nvtxTimeSyncPoint(null_mut(), device, hub, 0, 0);
        }
        let host = register(0, NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK, 0, 0);
        nvtxTimeSyncPoint(null_mut(), hub, host, 0, now() as i64);
        submit_range(devices[15], 0, MS);
    });
    assert_eq!(end - start, MS);
}

unsafe extern "C" fn counted(calls: *mut c_void) -> i64 {
    unsafe { &*calls.cast::<AtomicUsize>() }.fetch_add(1, Relaxed);
    now() as i64
}

/// Gives a new clock a source for each of the flags. Says how often each was read afterwards.
fn later_readings<const N: usize>(flags: [u64; N]) -> [usize; N] {
    let calls: &[AtomicUsize; N] = Box::leak(Box::new([const { AtomicUsize::new(0) }; N]));
    times(|| unsafe {
        let clock = own_clock(1000 * MS);
        for (flags, calls) in flags.into_iter().zip(calls) {
            let data = std::ptr::from_ref(calls).cast_mut().cast();
            nvtxTimerSourceWithData(null_mut(), clock, flags, Some(counted), data);
            calls.store(0, Relaxed);
        }
        std::thread::sleep(Duration::from_millis(5));
        submit_range(clock, now() as i64 - MS, now() as i64);
    });
    calls.each_ref().map(|calls| calls.load(Relaxed))
}

#[test]
fn a_source_that_was_replaced_or_may_be_torn_down_is_not_called_again() {
    let [replaced, latest] =
        later_readings([NVTX_TIMER_SOURCE_SAFE_CALL_AFTER_PROCESS_TEARDOWN; 2]);
    assert!(
        replaced == 0 && latest > 0,
        "{replaced} and {latest} readings"
    );
    assert_eq!(
        later_readings([0, NVTX_TIMER_SOURCE_UNSAFE_CALL_AFTER_PROCESS_TEARDOWN]),
        [0, 0]
    );
}

#[test]
fn a_half_with_no_time_gives_no_other_range_a_wrong_length() {
    let seen = capture(|| submit_untimed_halves(now() as i64));
    let lengths = ["outer", "no push", "no pop"].map(|name| {
        let record = seen.one(name);
        record.end.map_or(0, |end| end - record.start)
    });
    assert_eq!(lengths, [100, 0, 0]);
    assert_eq!(seen.faults, []);
}
