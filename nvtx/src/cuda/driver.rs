//! The few driver calls that device ranges need, on the driver that the program has loaded.
//!
//! The methods are safe within this module's parent because every handle there comes from the
//! driver or from a `Stream`, whose contract says how long it lives.
#![allow(unsafe_code, non_snake_case)]

#[cfg(test)]
pub(super) mod simulated;

use crate::registry::{to_bits, to_handle};
use crate::status::CUDA_ERROR;
use core::ffi::{CStr, c_char, c_void};
use core::mem::transmute;
use nvtx_support::os::Library;
use once_cell::race::OnceBox;

const INVALID_CONTEXT: i32 = 201;
const NOT_READY: i32 = 600;
/// Asked about the legacy stream while a stream that it would join is being captured.
const CAPTURE_IMPLICIT: i32 = 906;

/// An opaque handle of the driver's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(super) struct Handle(usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(super) struct Context(pub(super) Handle);

#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct GpuEvent(Handle);

impl Handle {
    pub(super) const PER_THREAD_STREAM: Self = Self(2);

    pub(super) fn bits(self) -> u64 {
        self.0 as u64
    }

    /// The default streams' handles mean a stream of whichever context is current.
    pub(super) fn is_default_stream(self) -> bool {
        self.0 <= 2
    }
}

impl From<*mut c_void> for Handle {
    #[inline(always)]
    fn from(handle: *mut c_void) -> Self {
        Self(to_bits(handle) as usize)
    }
}

impl From<Handle> for *mut c_void {
    fn from(handle: Handle) -> Self {
        to_handle(handle.bits())
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    call: &'static str,
    code: i32,
}

pub(super) type Result<T> = core::result::Result<T, Failure>;

macro_rules! driver {
    ($($name:ident [$($symbol:literal),*] ($($arg:ident: $type:ty),*);)*) => {
        pub(super) struct Driver {
            $($name: unsafe extern "system" fn($($type),*) -> i32,)*
            /// From CUDA 12.
            cuStreamGetId: Option<unsafe extern "system" fn(Handle, &mut u64) -> i32>,
        }

        impl Driver {
            #[allow(clippy::missing_transmute_annotations)]
            fn load() -> core::result::Result<Self, String> {
                let library = Library::already_loaded(nvtx_sys::__private::CUDA_DRIVER)?;
                // SAFETY: each symbol has this signature in `cuda.h`.
                unsafe {
                    Ok(Self {
                        $(
                            $name: transmute(
                                Err(String::new())$(.or_else(|_| library.symbol($symbol)))*?
                            ),
                        )*
                        cuStreamGetId: library
                            .symbol(c"cuStreamGetId")
                            .ok()
                            .map(|symbol| transmute(symbol)),
                    })
                }
            }

            $(fn $name(&self, $($arg: $type),*) -> Result<()> {
                // SAFETY: outputs are references, and handles are live: see the top of the file.
                match unsafe { (self.$name)($($arg),*) } {
                    0 => Ok(()),
                    code => Err(Failure { call: stringify!($name), code }),
                }
            })*
        }
    };
}

driver! {
    cuCtxGetCurrent [c"cuCtxGetCurrent"] (context: &mut Context);
    cuCtxSetCurrent [c"cuCtxSetCurrent"] (context: Context);
    cuEventCreate [c"cuEventCreate"] (event: &mut GpuEvent, flags: u32);
    cuEventDestroy [c"cuEventDestroy_v2"] (event: GpuEvent);
    cuEventElapsedTime [c"cuEventElapsedTime_v2", c"cuEventElapsedTime"]
        (ms: &mut f32, from: GpuEvent, to: GpuEvent);
    cuEventQuery [c"cuEventQuery"] (event: GpuEvent);
    cuEventRecord [c"cuEventRecord"] (event: GpuEvent, stream: Handle);
    cuGetErrorString [c"cuGetErrorString"] (code: i32, text: &mut *const c_char);
    cuStreamCreate [c"cuStreamCreate"] (stream: &mut Handle, flags: u32);
    cuStreamDestroy [c"cuStreamDestroy_v2"] (stream: Handle);
    cuStreamIsCapturing [c"cuStreamIsCapturing"] (stream: Handle, status: &mut u32);
    cuThreadExchangeStreamCaptureMode [c"cuThreadExchangeStreamCaptureMode"] (mode: &mut u32);
}

fn output<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Keeps the first failure for `status`, and logs it.
pub(super) fn report(describe: impl FnOnce() -> String) {
    if CUDA_ERROR.get().is_none() {
        let message = format!("device ranges: {}", describe());
        if CUDA_ERROR.set(Box::new(message.clone())).is_ok() {
            nvtx_sys::__private::log(&message);
        }
    }
}

/// Makes a context current again when dropped.
pub(super) struct Restore<'a>(&'a Driver, Context);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.0.check(self.0.cuCtxSetCurrent(self.1));
    }
}

impl Driver {
    pub(super) fn get() -> Option<&'static Self> {
        static DRIVER: OnceBox<Driver> = OnceBox::new();
        let driver = DRIVER.get_or_try_init(|| {
            // The collector's thread runs this library's code for good.
            nvtx_support::os::pin_this_library();
            Self::load().map(Box::new)
        });
        driver
            .map_err(|message| report(|| format!("cannot use the CUDA driver: {message}")))
            .ok()
    }

    /// Reports a failure and goes on.
    pub(super) fn check<T>(&self, result: Result<T>) -> Option<T> {
        let describe = |Failure { call, code }| {
            let mut text = core::ptr::null();
            let known = self.cuGetErrorString(code, &mut text).is_ok() && !text.is_null();
            let text = if known {
                // SAFETY: the driver gave a static C string.
                unsafe { CStr::from_ptr(text) }
            } else {
                c"unknown error"
            };
            format!(
                "{call} failed with CUDA error {code}: {}",
                text.to_string_lossy()
            )
        };
        result.map_err(|failure| report(|| describe(failure))).ok()
    }

    #[cfg(feature = "cudarc")]
    pub(super) fn keep_context(&self) -> Result<Restore<'_>> {
        Ok(Restore(
            self,
            output(|current| self.cuCtxGetCurrent(current))?,
        ))
    }

    /// Runs `calls` with the context current, and leaves the thread's as it was.
    pub(super) fn in_context<T>(
        &self,
        context: Context,
        calls: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let current = output(|current| self.cuCtxGetCurrent(current))?;
        if current == context {
            return calls();
        }
        self.cuCtxSetCurrent(context)?;
        let _restore = Restore(self, current);
        calls()
    }

    /// Runs `calls` unless the stream is being captured. A created stream knows its context, so
    /// that is made current only if the driver insists.
    pub(super) fn unless_capturing<T>(
        &self,
        stream: RawStream,
        mut calls: impl FnMut() -> Result<T>,
    ) -> Result<Option<T>> {
        let mut attempt = || match output(|status| self.cuStreamIsCapturing(stream.handle, status))
        {
            Ok(0) => calls().map(Some),
            Ok(_)
            | Err(Failure {
                code: CAPTURE_IMPLICIT,
                ..
            }) => Ok(None),
            Err(failure) => Err(failure),
        };
        if !stream.handle.is_default_stream() {
            match attempt() {
                Err(Failure {
                    code: INVALID_CONTEXT,
                    ..
                }) => {}
                result => return result,
            }
        }
        self.in_context(stream.context, attempt)
    }

    /// An id that, unlike the handle, is not given to a later stream. `None` before CUDA 12.
    pub(super) fn stream_id(&self, stream: Handle) -> Result<Option<u64>> {
        let Some(get) = self.cuStreamGetId else {
            return Ok(None);
        };
        let mut id = 0;
        // SAFETY: as for the other calls.
        match unsafe { get(stream, &mut id) } {
            0 => Ok(Some(id)),
            code => Err(Failure {
                call: "cuStreamGetId",
                code,
            }),
        }
    }

    pub(super) fn create_event(&self) -> Result<GpuEvent> {
        output(|event| self.cuEventCreate(event, 0))
    }

    pub(super) fn destroy_event(&self, event: GpuEvent) -> Result<()> {
        self.cuEventDestroy(event)
    }

    pub(super) fn record(&self, event: GpuEvent, stream: Handle) -> Result<()> {
        self.cuEventRecord(event, stream)
    }

    pub(super) fn is_complete(&self, event: GpuEvent) -> Result<bool> {
        match self.cuEventQuery(event) {
            Err(Failure {
                code: NOT_READY, ..
            }) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Negative if `to` came first.
    pub(super) fn seconds_between(&self, from: GpuEvent, to: GpuEvent) -> Result<f64> {
        output(|ms| self.cuEventElapsedTime(ms, from, to)).map(|ms| f64::from(ms) / 1e3)
    }

    /// A stream that neither waits for the legacy stream nor holds it up.
    pub(super) fn create_stream(&self) -> Result<Handle> {
        const NON_BLOCKING: u32 = 1;
        output(|stream| self.cuStreamCreate(stream, NON_BLOCKING))
    }

    /// Only for a stream from `create_stream`.
    pub(super) fn destroy_stream(&self, stream: Handle) -> Result<()> {
        self.cuStreamDestroy(stream)
    }

    /// Without this, a query from this thread would break another thread's graph capture.
    pub(super) fn relax_capture_mode(&self) -> Result<()> {
        const RELAXED: u32 = 2;
        self.cuThreadExchangeStreamCaptureMode(&mut { RELAXED })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RawStream {
    pub(super) handle: Handle,
    pub(super) context: Context,
}

/// Something whose existence keeps a context alive.
pub(super) type Owner = std::sync::Arc<dyn Send + Sync>;
