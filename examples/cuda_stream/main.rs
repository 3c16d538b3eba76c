//! Copies and a kernel on two CUDA streams and a graph replayed, under `tracing` spans that are tied
//! to their streams. Then a model, all of whose layers are timed through one line. A profiler shows
//! when the GPU really ran each.
#![allow(unsafe_code)]

mod model;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaModule, CudaSlice, CudaStream, DriverError, LaunchConfig,
    PushKernelArg,
};
use model::{Device, Model};
use nvtx::cuda::SetName;
use nvtx_tracing::StreamSpan;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use tracing::info_span;
use tracing_subscriber::prelude::*;

const LEN: u32 = 1 << 20;
const REPLAYS: u32 = 3;
const REQUESTS: u32 = 3;

/// A stream and the two vectors that only it uses.
struct Lane {
    stream: Arc<CudaStream>,
    x: CudaSlice<f32>,
    y: CudaSlice<f32>,
}

impl Lane {
    fn upload(context: &Arc<CudaContext>, name: &str, input: &[f32]) -> Result<Self, DriverError> {
        let stream = context.new_stream()?;
        stream.set_nvtx_name(name);
        let _span = info_span!("upload", bytes = size_of_val(input))
            .on_stream(&stream)
            .entered();
        Ok(Self {
            x: stream.clone_htod(input)?,
            y: stream.alloc_zeros(input.len())?,
            stream,
        })
    }

    fn scale_add(&mut self, kernel: &CudaFunction, factor: f32) -> Result<(), DriverError> {
        let _span = info_span!("scale_add", factor)
            .on_stream(&self.stream)
            .entered();
        let mut launch = self.stream.launch_builder(kernel);
        // SAFETY: these are the kernel's parameters, and both vectors have `LEN` elements.
        unsafe {
            launch
                .arg(&factor)
                .arg(&self.x)
                .arg(&mut self.y)
                .arg(&LEN)
                .launch(LaunchConfig::for_num_elems(LEN))
        }
        .map(drop)
    }

    fn download(&self) -> Result<Vec<f32>, DriverError> {
        let output = info_span!("download")
            .on_stream(&self.stream)
            .in_scope(|| self.stream.clone_dtoh(&self.y))?;
        self.stream.synchronize().map(|()| output)
    }
}

fn run_two_streams(
    context: &Arc<CudaContext>,
    module: &Arc<CudaModule>,
) -> Result<(), Box<dyn Error>> {
    let kernel = module.load_function("scale_add")?;
    let input: Vec<_> = (0..LEN).map(|index| (index % 1000) as f32).collect();

    let (mut left, mut right) = (
        Lane::upload(context, "left", &input)?,
        Lane::upload(context, "right", &input)?,
    );
    left.scale_add(&kernel, 2.0)?;
    right.scale_add(&kernel, 3.0)?;

    // The span inside the capture is only a launch range. The one around each replay is timed.
    left.stream
        .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    left.scale_add(&kernel, 1.0)?;
    let graph = left
        .stream
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?
        .ok_or("the graph is empty")?;
    for replay in 0..REPLAYS {
        info_span!("replay", replay)
            .on_stream(&left.stream)
            .in_scope(|| graph.launch())?;
    }

    for (lane, factor) in [(left, 2.0 + REPLAYS as f32), (right, 3.0)] {
        if lane
            .download()?
            .iter()
            .zip(&input)
            .any(|(&y, &x)| y != factor * x)
        {
            return Err("the GPU's result is wrong".into());
        }
    }
    nvtx::cuda::flush(Duration::from_secs(5))?;
    let timed = nvtx::cuda::stats().completed;
    println!("Both results are right. Device ranges timed: {timed}.");
    Ok(())
}

fn run_model(context: &Arc<CudaContext>, module: &Arc<CudaModule>) -> Result<(), Box<dyn Error>> {
    let stream = context.new_stream()?;
    stream.set_nvtx_name("model");
    let model = Model::load(&Device {
        stream: Arc::clone(&stream),
        spin: module.load_function("spin")?,
    });
    let before = nvtx::cuda::stats().completed;
    for id in 0..REQUESTS {
        let _request = info_span!("request", id).entered();
        // This is all that it takes.
        info_span!("forward")
            .on_stream_nested(&stream)
            .in_scope(|| model.forward())?;
        stream.synchronize()?;
    }
    nvtx::cuda::flush(Duration::from_secs(5))?;
    let timed = nvtx::cuda::stats().completed - before;
    println!("The model has run. Device ranges timed: {timed}.");
    Ok(())
}

fn run(context: &Arc<CudaContext>) -> Result<(), Box<dyn Error>> {
    context.set_nvtx_name("example");
    // SAFETY: each vector is used on one stream only. cudarc's events cannot be waited for in a
    // capture.
    unsafe { context.disable_event_tracking() };
    let module = context.load_module(include_str!("kernels.ptx").into())?;
    run_two_streams(context, &module)?;
    run_model(context, &module)?;
    println!("{}", nvtx::status());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::registry()
        .with(nvtx_tracing::layer())
        .init();
    // cudarc panics if there is no driver to load.
    // SAFETY: this only loads the system's driver.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        println!("There is no CUDA driver on this machine, so there is nothing to run.");
        return Ok(());
    }
    // The code alone, since the toolkit's stub of a driver cannot put an error into words.
    match CudaContext::new(0) {
        Ok(context) => run(&context)?,
        Err(DriverError(code)) => {
            println!("The CUDA driver has no usable GPU ({code:?}), so there is nothing to run.")
        }
    }
    Ok(())
}
