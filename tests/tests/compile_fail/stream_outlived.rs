fn dropped_early(stream: std::sync::Arc<cudarc::driver::CudaStream>) {
    let _range = nvtx::device_range!(&stream, "kernel");
    drop(stream);
}

fn main() {}
