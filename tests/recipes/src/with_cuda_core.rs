use nvtx_tracing::StreamSpan;

/// # Safety
/// The stream's context must live until `nvtx::cuda::flush` has returned `Ok`, or the program ends.
pub unsafe fn forward(stream: &cuda_core::Stream, launch_kernels: impl FnOnce()) {
    let (handle, context) = (stream.cu_stream(), stream.context().cu_ctx());
    // SAFETY: the context is the stream's own, and the span closes before the stream can.
    let stream = unsafe { nvtx::cuda::Stream::from_raw(handle.cast(), context.cast()) };
    let span = tracing::info_span!("forward").on_stream_nested(&stream);
    span.in_scope(launch_kernels);
}
