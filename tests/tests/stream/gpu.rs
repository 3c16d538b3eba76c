//! A context and a kernel that takes a known time, through unmodified cudarc.

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use std::sync::Arc;

pub const MS: u64 = 1_000_000;

pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub spin: CudaFunction,
}

impl Gpu {
    pub fn new(device: usize) -> Self {
        let context = CudaContext::new(device).unwrap();
        let module = context
            .load_module(include_str!("../../../examples/cuda_stream/kernels.ptx").into())
            .unwrap();
        Self {
            spin: module.load_function("spin").unwrap(),
            context,
        }
    }

    pub fn stream(&self) -> Arc<CudaStream> {
        self.context.new_stream().unwrap()
    }

    pub fn spin(&self, stream: &CudaStream, nanos: u64) {
        let one_thread = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        unsafe {
            stream
                .launch_builder(&self.spin)
                .arg(&nanos)
                .launch(one_thread)
        }
        .unwrap();
    }
}

#[track_caller]
pub fn flush() {
    nvtx::cuda::flush(std::time::Duration::from_secs(30)).unwrap();
}
