//! Device ranges leave the GPU's work alone, as far as they can.

use crate::*;
use nvtx::cuda::{self, device_scope};
use std::time::Duration;

#[test]
fn the_pool_outlasts_the_lulls_between_requests() {
    on_double(|gpu, _| {
        let stream = gpu.stream();
        for _ in 0..8 {
            device_scope(&stream, "request", || gpu.spin(&stream, MS));
            std::thread::sleep(Duration::from_millis(300));
        }
        let (counts, [_, streams]) = (double::counts(), double::probes());
        assert!(
            counts.events == counts.events_made && streams <= 1,
            "{counts:?}, {streams} streams"
        );
        flush();
        assert_eq!((double::counts().events, cuda::stats().completed), (0, 8));
    })
    .run();
}

#[test]
fn no_probe_is_sent_while_the_programs_own_events_are_coming() {
    on_double(|gpu, _| {
        let stream = gpu.stream();
        gpu.spin(&stream, 3_600_000 * MS);
        for _ in 0..20 {
            device_scope(&stream, "kernel", || gpu.spin(&stream, 20 * MS));
        }
        std::thread::sleep(Duration::from_millis(300));
        assert_eq!(double::probes(), [0, 0]);
    })
    .run();
}

#[test]
fn on_a_shared_queue_a_device_range_stops_two_streams_from_overlapping() {
    on_double(|gpu, _| {
        let (left, right) = (gpu.stream(), gpu.stream());
        let do_overlap = |first| double::kernel(first + 1)[0] < double::kernel(first)[1];
        gpu.spin(&left, 1_000_000 * MS);
        gpu.spin(&right, MS);
        device_scope(&left, "left", || gpu.spin(&left, MS));
        gpu.spin(&right, MS);
        assert_eq!([do_overlap(0), do_overlap(2)], [true, false]);
    })
    .env("CUDA_DOUBLE", "queues=1")
    .run();
}
