//! How much of a core the collector of device ranges takes.

use cudarc::driver::{CudaStream, LaunchConfig, PushKernelArg};
use nvtx_support::hash_of;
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

/// Times `count` kernels of about 20 ms, and prints the collector's share meanwhile and afterwards.
pub fn print_share(stream: &CudaStream, case: &str, count: u64) {
    let kernels = include_str!("../../examples/cuda_stream/kernels.ptx");
    let spin = stream
        .context()
        .load_module(kernels.into())
        .and_then(|module| module.load_function("spin"));
    let (spin, start) = (spin.expect("a kernel"), Instant::now());
    let one_thread = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };
    for kernel in 0..count {
        let nanos = if case == "collector" {
            20_000_000
        } else {
            hash_of(kernel) % 40_000_000
        };
        let _range = nvtx::device_range!(stream, "kernel");
        // SAFETY: the kernel takes one 64-bit number.
        unsafe { stream.launch_builder(&spin).arg(&nanos).launch(one_thread) }.expect("a launch");
    }
    nvtx::cuda::flush(Duration::from_secs(600)).expect("the driver works");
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
