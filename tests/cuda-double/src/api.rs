//! The driver's exports.

use crate::gpu::{
    self, CALLS, CURRENT, Gpu, Kernel, MODE, NOT_READY, Recorded, Result, broken, gpu_clock, now,
};
use crate::settings::SETTINGS;
use nvtx_support::os;
use std::ffi::{CStr, c_char, c_void};

thread_local! {
    /// The time that the present call is to wait for, once it has let go of the lock.
    static WAIT_UNTIL: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

fn call(name: &str, work: impl FnOnce(&mut Gpu) -> Result) -> i32 {
    // Bounded, for the threads and benchmarks that never ask.
    let _ = CALLS.try_with(|calls| {
        let mut calls = calls.borrow_mut();
        if calls.len() < 1 << 16 {
            calls.extend([name, " "]);
        }
    });
    let mut gpu = gpu::lock();
    if gpu.exiting {
        broken(&format!("{name} was called while the process was exiting"));
    }
    // A sticky error fails all that touches the device, and still lets a program tidy up.
    let is_harmless = [
        "Current",
        "ErrorString",
        "ErrorName",
        "Destroy",
        "Release",
        "Exchange",
        "Free",
        "Unload",
    ]
    .iter()
    .any(|part| name.contains(part));
    let injected = gpu
        .fail_once
        .take_if(|(failing, _)| name.starts_with(&**failing))
        .map(|(_, code)| code)
        .or(gpu.sticky.filter(|_| !is_harmless));
    let code = injected.or_else(|| work(&mut gpu).err()).unwrap_or(0);
    drop(gpu);
    let until = WAIT_UNTIL.take();
    while SETTINGS.spins && now() < until {
        std::hint::spin_loop();
    }
    std::thread::sleep(std::time::Duration::from_nanos(until.saturating_sub(now())));
    code
}

macro_rules! exports {
    ($gpu:ident; $($($name:ident)|+ ($($arguments:tt)*) $body:block)*) => {
        $(exports!(@each $gpu [$($name)+] ($($arguments)*) $body);)*
    };
    (@each $gpu:ident [$($name:ident)+] $arguments:tt $body:block) => {
        $(exports!(@one $gpu $name $arguments $body);)+
    };
    (@one $gpu:ident $name:ident ($($arg:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_variables)]
        unsafe extern "system" fn $name($($arg: $type),*) -> i32 {
            call(stringify!($name), |$gpu| {
                $body;
                Ok(())
            })
        }
    };
}

extern "C" fn shut_down() {
    gpu::lock().exiting = true;
    // Long enough for a thread that still polls to be caught.
    std::thread::sleep(std::time::Duration::from_millis(20));
}

exports! { gpu;
    cuInit(flags: u32) {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| os::on_exit(shut_down));
    }
    cuGetErrorString | cuGetErrorName(code: i32, text: &mut *const c_char) {
        let message = match code {
            700 => c"an illegal memory access was encountered",
            _ => c"an injected error",
        };
        *text = message.as_ptr();
    }
    cuDeviceGet(device: &mut i32, ordinal: i32) { *device = ordinal }
    cuDeviceGetCount(count: &mut i32) { *count = 2 }
    cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: i32) { *value = 1 }
    cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) {
        gpu.retained[device as usize] += 1;
        *context = 0x1000 + device as usize;
    }
    cuDevicePrimaryCtxRelease_v2(device: i32) { gpu.retained[device as usize] -= 1 }
    cuCtxGetCurrent(context: &mut usize) { *context = CURRENT.get() }
    cuCtxSetCurrent(context: usize) { CURRENT.set(context) }
    cuCtxSynchronize() {
        let context = gpu.current()?;
        let streams = gpu.streams.values().filter(|stream| stream.context == context);
        WAIT_UNTIL.set(streams.map(|stream| stream.busy_until).max().unwrap_or(0));
    }
    cuThreadExchangeStreamCaptureMode(mode: &mut u32) { *mode = MODE.replace(*mode) }

    cuStreamCreate(handle: &mut usize, flags: u32) {
        let stream = gpu.new_stream(gpu.current()?, flags == 0);
        gpu.probes[1] += u64::from(MODE.get() != 0);
        // The lowest free handle, so that handles are reused as soon as can be.
        *handle = (0x2000..).find(|&handle| !gpu.streams.contains_key(&(handle as u64))).unwrap();
        gpu.streams.insert(*handle as u64, stream);
    }
    cuStreamDestroy_v2(handle: usize) {
        let removed = gpu.streams.remove(&(handle as u64));
        let stream = removed.unwrap_or_else(|| broken("a stream was destroyed twice"));
        // Only the collector relaxes its mode.
        if MODE.get() != 0 && stream.creator != os::thread_id() {
            broken("a borrowed stream was destroyed");
        }
    }
    cuStreamGetId(handle: usize, id: &mut u64) {
        let stream = gpu.stream(handle)?;
        *id = match stream.capture {
            None => stream.id,
            Some(_) => broken("a stream's id was asked for during capture"),
        };
    }
    cuStreamSynchronize(stream: usize) { WAIT_UNTIL.set(gpu.stream_for_work(stream)?.busy_until) }
    cuStreamWaitEvent(stream: usize, event: usize, flags: u32) {
        if let Recorded::At(time) = *gpu.event(event)?.1 {
            let stream = gpu.stream_for_work(stream)?;
            stream.busy_until = stream.busy_until.max(time);
        }
    }
    cuStreamIsCapturing(stream: usize, status: &mut u32) {
        *status = gpu.stream(stream)?.capture.is_some().into()
    }
    cuStreamBeginCapture_v2(stream: usize, mode: u32) {
        gpu.stream(stream)?.capture = Some((mode, Vec::new()))
    }
    cuStreamEndCapture(stream: usize, graph: &mut usize) {
        let (_, kernels) = gpu.stream(stream)?.capture.take().ok_or(401)?;
        gpu.graphs.push(kernels);
        *graph = gpu.graphs.len();
    }
    cuGraphInstantiateWithFlags(instance: &mut usize, graph: usize, flags: u64) {
        *instance = graph
    }
    cuGraphLaunch(graph: usize, stream: usize) {
        gpu.graphs[graph - 1].clone().into_iter().try_for_each(|kernel| gpu.launch(stream, kernel))?
    }
    cuGraphDestroy | cuGraphExecDestroy | cuModuleUnload(handle: usize) {}

    cuEventCreate(event: &mut usize, flags: u32) {
        gpu.events_made += 1;
        *event = 0x10_0000 + gpu.events_made as usize;
        gpu.events.insert(*event, (gpu.current()?, Recorded::Never));
        const DISABLE_TIMING: u32 = 2;
        gpu.untimed.extend((flags & DISABLE_TIMING != 0).then_some(*event));
    }
    cuEventDestroy_v2(event: usize) {
        gpu.event(event)?;
        gpu.events.remove(&event);
        gpu.untimed.remove(&event);
    }
    cuEventRecord(event: usize, stream: usize) {
        let state = gpu.stream_for_work(stream)?;
        let (context, is_capturing) = (state.context, state.capture.is_some());
        let when = if is_capturing {
            Recorded::InCapture
        } else {
            Recorded::At(gpu.enqueue(stream, 0, !gpu.untimed.contains(&event))?)
        };
        gpu.probes[0] += u64::from(MODE.get() != 0);
        // Bounded, for the benchmarks. Only the collector relaxes its mode.
        if let (Recorded::At(time), 0, ..100_000) = (when, MODE.get(), gpu.stamps.len()) {
            gpu.stamps.push(time);
        }
        match gpu.event(event)? {
            (own, recorded) if own == context => *recorded = when,
            _ => broken("an event was recorded on a stream of another context"),
        }
    }
    cuEventQuery(event: usize) {
        if gpu.completion(event)? > now() {
            return Err(NOT_READY);
        }
    }
    cuEventSynchronize(event: usize) { WAIT_UNTIL.set(gpu.completion(event)?) }
    cuEventElapsedTime | cuEventElapsedTime_v2(ms: &mut f32, from: usize, to: usize) {
        let (from, to) = (gpu.completion(from)?, gpu.completion(to)?);
        if from.max(to) > now() {
            return Err(NOT_READY);
        }
        *ms = ((gpu_clock(to) as f64 - gpu_clock(from) as f64) / 1e6) as f32;
    }

    cuMemAllocAsync(address: &mut u64, size: usize, stream: usize) {
        *address = vec![0_u64; size.div_ceil(8)].leak().as_mut_ptr() as u64
    }
    cuMemFreeAsync(address: u64, stream: usize) {}
    cuMemsetD8Async(address: u64, byte: u8, size: usize, stream: usize) {
        (address as *mut u8).write_bytes(byte, size)
    }
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, size: usize, stream: usize) {
        from.copy_to(to as *mut u8, size);
        gpu.launch(stream, Kernel::Spin(size as u64 / 10))?;
    }
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, size: usize, stream: usize) {
        to.copy_from(from as *const u8, size);
        gpu.launch(stream, Kernel::Spin(size as u64 / 10))?;
    }
    cuModuleLoadData(module: &mut usize, image: *const c_void) { *module = 1 }
    cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) {
        let is_wanted = |&known: &&CStr| known == CStr::from_ptr(name);
        *function = 1 + [c"spin", c"scale_add"].iter().position(is_wanted).ok_or(500)?;
    }
    cuLaunchKernel(
        function: usize,
        gx: u32, gy: u32, gz: u32,
        bx: u32, by: u32, bz: u32,
        shared: u32,
        stream: usize,
        arguments: *const *const c_void,
        extra: usize
    ) {
        let address = |index| *(*arguments.add(index)).cast::<u64>();
        let kernel = match function {
            1 => Kernel::Spin(address(0)),
            _ => {
                let len = (*(*arguments.add(3)).cast::<u32>()).min(gx * bx) as usize;
                Kernel::ScaleAdd {
                    factor: *(*arguments).cast(),
                    x: address(1) as usize,
                    y: address(2) as usize,
                    len
                }
            }
        };
        gpu.launch(stream, kernel)?;
    }
}

/// Hands on the entry points of the tool in `CUDA_DOUBLE_TOOL`.
#[unsafe(no_mangle)]
unsafe extern "system" fn cuNvtxGetInjectionInitializer(kind: u32, entry: &mut *mut c_void) -> i32 {
    let Some(path) = std::env::var_os("CUDA_DOUBLE_TOOL") else {
        return 1;
    };
    let tool = Box::leak(Box::new(libloading::Library::new(&path).unwrap()));
    *entry = *tool
        .get(if kind == 1 {
            c"InitializeInjectionNvtx2"
        } else {
            c"InitializeInjectionNvtxExtension"
        })
        .unwrap();
    0
}
