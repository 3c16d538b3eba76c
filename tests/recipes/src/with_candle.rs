use candle_core::{Module, Result, Tensor};
use nvtx_tracing::StreamSpan;

pub fn forward(model: &impl Module, input: &Tensor) -> Result<Tensor> {
    let stream = input.device().as_cuda_device()?.cuda_stream();
    let span = tracing::info_span!("forward").on_stream_nested(&stream);
    span.in_scope(|| model.forward(input))
}
