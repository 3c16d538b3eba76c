//! How much of a core the collector of device ranges takes.

use cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg};
use nvtx_tracing::StreamSpan;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The collector's CPU time so far, by the kernel's account.
fn collector_time() -> Duration {
    let tasks = std::fs::read_dir("/proc/self/task")
        .expect("Linux")
        .flatten()
        .map(|task| task.path());
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let collector = tasks
        .into_iter()
        .find(|task| read(task.join("comm")).trim() == "nvtx-cuda");
    let nanos =
        collector.and_then(|task| read(task.join("schedstat")).split(' ').next()?.parse().ok());
    Duration::from_nanos(nanos.expect("the collector runs"))
}

/// Times `count` kernels of 20 ms.
pub fn launch_kernels(stream: &Arc<CudaStream>, count: u64) {
    let kernels = include_str!("../../examples/cuda_stream/kernels.ptx");
    let spin = stream
        .context()
        .load_module(kernels.into())
        .and_then(|module| module.load_function("spin"));
    let (spin, nanos) = (spin.expect("a kernel"), 20_000_000_u64);
    let one_thread = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };
    for _ in 0..count {
        let _range = nvtx::device_range!(stream, "kernel");
        // SAFETY: the kernel takes one 64-bit number.
        unsafe { stream.launch_builder(&spin).arg(&nanos).launch(one_thread) }.expect("a launch");
    }
}

/// Enters `count` stored spans through one tie, eight deep and 20,000 a second.
pub fn enter_nested_spans(stream: &Arc<CudaStream>, count: u64) {
    nvtx_tracing::init();
    let layers = [(); 7].map(|()| tracing::info_span!("layer"));
    let start = Instant::now();
    for pass in 0..count / 8 {
        std::thread::sleep(Duration::from_micros(400 * pass).saturating_sub(start.elapsed()));
        let _forward = tracing::info_span!("forward")
            .on_stream_nested(stream)
            .entered();
        let mut entered = layers.each_ref().map(tracing::Span::enter);
        entered.reverse();
    }
}

/// Makes `count` device ranges, and prints the collector's share meanwhile and afterwards.
pub fn print_share(count: u64, make_ranges: fn(&Arc<CudaStream>, u64)) {
    let stream = CudaContext::new(0).and_then(|context| context.new_stream());
    let (stream, start) = (stream.expect("a driver"), Instant::now());
    make_ranges(&stream, count);
    nvtx::cuda::flush(Duration::from_secs(600)).expect("the driver works");
    assert_eq!(nvtx::cuda::stats().completed, count);
    let (pending, used) = (start.elapsed(), collector_time());
    std::thread::sleep(Duration::from_secs(1));
    let (share, idle) = (used.div_duration_f64(pending), collector_time() - used);
    let doubt = nvtx::cuda::stats().worst_doubt;
    println!(
        "collector {:.1} {:.2} {}",
        100.0 * share,
        100.0 * idle.as_secs_f64(),
        doubt.as_micros()
    );
}
