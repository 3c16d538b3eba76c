//! Each thing that device ranges assume of the driver, asked of the driver directly.

use crate::gpu::{Gpu, MS};
use crate::on_both_kinds_of_queue;
use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstreamCaptureMode};
use cudarc::driver::{CudaEvent, CudaStream, result};
use nvtx_tests::program;
use nvtx_tool::now;

/// Records an event that keeps its time.
pub fn record(stream: &CudaStream) -> CudaEvent {
    stream
        .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
        .unwrap()
}

fn is_complete(event: &CudaEvent) -> bool {
    match unsafe { sys::cuEventQuery(event.cu_event()) } {
        CUresult::CUDA_ERROR_NOT_READY => false,
        answer => answer.result().map(|()| true).unwrap(),
    }
}

/// Polls without a pause, and gives the CPU times between which the event must have happened.
pub fn watch(event: &CudaEvent, mut not_before: u64) -> [u64; 2] {
    loop {
        let asked = now();
        if is_complete(event) {
            return [not_before, now()];
        }
        not_before = asked;
    }
}

fn nanos_between(from: &CudaEvent, to: &CudaEvent) -> f64 {
    f64::from(unsafe { result::event::elapsed(from.cu_event(), to.cu_event()) }.unwrap()) * 1e6
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_elapsed_times_can_be_negative_and_add_up_across_streams() {
    on_both_kinds_of_queue(program(|| {
        let gpu = Gpu::new(0);
        let events = [gpu.stream(), gpu.context.default_stream(), gpu.stream()].map(|stream| {
            gpu.spin(&stream, 5 * MS);
            let event = record(&stream);
            stream.synchronize().unwrap();
            event
        });
        let [first, second, whole, back] = [(0, 1), (1, 2), (0, 2), (2, 0)]
            .map(|(from, to)| nanos_between(&events[from], &events[to]));
        assert!(
            back < -9e6 && (whole + back).abs() < 2e3,
            "{whole} ns forward, but {back} ns back"
        );
        assert!(
            (first + second - whole).abs() < 2e3,
            "{first} and {second} ns, but {whole} ns in one"
        );
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_events_are_stamped_in_order_between_not_ready_and_ready_by_a_steady_clock() {
    on_both_kinds_of_queue(program(|| {
        let gpu = Gpu::new(0);
        let (stream, recorded) = (gpu.stream(), now());
        let events: Vec<_> = (0..100)
            .map(|_| (gpu.spin(&stream, 10 * MS), record(&stream)).1)
            .collect();
        let windows: Vec<_> = events.iter().map(|event| watch(event, recorded)).collect();
        let times: Vec<_> = events
            .iter()
            .map(|event| nanos_between(&events[0], event))
            .collect();
        assert!(times.is_sorted(), "{times:?}");
        // By how much the best line with this drift misses a window. Below zero it misses none.
        let miss = |ppm: i32| {
            let scale = 1.0 + f64::from(ppm) / 1e6;
            let offsets = |side: usize| {
                windows
                    .iter()
                    .zip(&times)
                    .map(move |(window, gpu)| (window[side] - recorded) as f64 - gpu * scale)
            };
            offsets(0).fold(f64::MIN, f64::max) - offsets(1).fold(f64::MAX, f64::min)
        };
        let ppm = (-1000..=1000)
            .min_by(|&a, &b| miss(a).total_cmp(&miss(b)))
            .unwrap();
        println!(
            "figure: the CPU's clock gains {ppm} ppm, and the windows leave {:.1} us",
            -miss(ppm) / 1e3
        );
        assert!(
            miss(ppm) < 4e3,
            "no line fits: the best misses by {} ns",
            miss(ppm)
        );
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_recording_and_destroying_do_not_wait_and_an_event_can_be_used_again() {
    on_both_kinds_of_queue(program(|| {
        let gpu = Gpu::new(0);
        let busy = gpu.stream();
        let reused = record(&busy);
        watch(&reused, 0);
        gpu.spin(&busy, 1000 * MS);
        reused.record(&busy).unwrap();
        unsafe {
            let own = result::stream::create(result::stream::StreamKind::NonBlocking).unwrap();
            let probe = result::event::create(CUevent_flags::CU_EVENT_DEFAULT).unwrap();
            result::event::record(probe, own).unwrap();
            result::event::destroy(probe).unwrap();
            result::stream::destroy(own).unwrap();
        }
        assert!(
            !is_complete(&reused),
            "a call waited for the GPU, or the event kept its first record"
        );
        busy.synchronize().unwrap();
        assert!(is_complete(&reused), "the reused event is not complete");
    }));
}

#[test]
#[ignore = "needs a CUDA driver"]
fn on_the_driver_stream_ids_are_not_reused_and_a_capture_shows_on_the_legacy_stream() {
    on_both_kinds_of_queue(program(|| {
        let gpu = Gpu::new(0);
        let id_of_a_new_stream = |_| {
            let (stream, mut id) = (gpu.stream(), 0);
            unsafe { sys::cuStreamGetId(stream.cu_stream(), &raw mut id) }
                .result()
                .unwrap();
            id
        };
        let ids: std::collections::BTreeSet<_> = (0..20).map(id_of_a_new_stream).collect();
        assert_eq!(ids.len(), 20);

        let blocking = gpu.context.per_thread_stream();
        blocking
            .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            .unwrap();
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let answer = unsafe { sys::cuStreamIsCapturing(std::ptr::null_mut(), &raw mut status) };
        assert_eq!(answer, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        unsafe { sys::cuStreamIsCapturing(blocking.cu_stream(), &raw mut status) }
            .result()
            .unwrap();
        assert_eq!(
            status,
            sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE
        );
    }));
}
