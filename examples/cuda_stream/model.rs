//! A small model in candle's style: each part makes its span when it is loaded, and enters it on
//! every pass. It knows nothing of NVTX. Its kernels only take time.

use cudarc::driver::{CudaFunction, CudaStream, DriverError, LaunchConfig, PushKernelArg};
use std::sync::Arc;
use tracing::{Span, trace_span};

const LAYERS: usize = 4;

#[derive(Clone)]
pub struct Device {
    pub stream: Arc<CudaStream>,
    pub spin: CudaFunction,
}

struct Operation {
    device: Device,
    nanos: u64,
    span: Span,
}

impl Operation {
    fn load(device: &Device, micros: u64, span: Span) -> Self {
        Self {
            device: device.clone(),
            nanos: 1000 * micros,
            span,
        }
    }

    fn forward(&self) -> Result<(), DriverError> {
        let _enter = self.span.enter();
        let one_thread = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.device.stream.launch_builder(&self.device.spin);
        // SAFETY: the kernel takes one 64-bit number.
        unsafe { launch.arg(&self.nanos).launch(one_thread) }.map(drop)
    }
}

struct Layer {
    attention: Operation,
    mlp: Operation,
    span: Span,
}

impl Layer {
    fn load(device: &Device) -> Self {
        Self {
            attention: Operation::load(device, 2000, trace_span!("attention")),
            mlp: Operation::load(device, 6000, trace_span!("mlp")),
            span: trace_span!("layer"),
        }
    }

    fn forward(&self) -> Result<(), DriverError> {
        let _enter = self.span.enter();
        self.attention.forward()?;
        self.mlp.forward()
    }
}

pub struct Model {
    embeddings: Operation,
    layers: Vec<Layer>,
    span: Span,
}

impl Model {
    pub fn load(device: &Device) -> Self {
        Self {
            embeddings: Operation::load(device, 1000, trace_span!("embeddings")),
            layers: (0..LAYERS).map(|_| Layer::load(device)).collect(),
            span: trace_span!("model"),
        }
    }

    pub fn forward(&self) -> Result<(), DriverError> {
        let _enter = self.span.enter();
        self.embeddings.forward()?;
        self.layers.iter().try_for_each(Layer::forward)
    }
}
