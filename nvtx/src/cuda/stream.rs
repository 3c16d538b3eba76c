//! A borrowed stream, and names for CUDA's objects.
#![allow(unsafe_code)]

use super::driver::{Context, Owner, RawStream};
use super::rows::StreamKey;
use super::shared::Shared;
use crate::Name;
use crate::resource::Object;
use core::ffi::c_void;
use core::marker::PhantomData;
use nvtx_sys::__private::Attached;
use std::sync::Arc;

pub(super) trait Shares {
    fn share(&self) -> Owner;
}

impl<T: Send + Sync + 'static> Shares for Arc<T> {
    fn share(&self) -> Owner {
        self.clone()
    }
}

impl Shares for Owner {
    fn share(&self) -> Owner {
        self.clone()
    }
}

/// A CUDA stream, borrowed and never destroyed by this crate.
///
/// With the `cudarc` feature, `&CudaStream` and `&Arc<CudaStream>` convert to it. It is not `Send`,
/// because the per-thread default stream is a different stream on each thread.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub(super) raw: RawStream,
    pub(super) owner: Option<&'a dyn Shares>,
    on_one_thread: PhantomData<*const ()>,
}

impl Stream<'_> {
    /// Borrows a `CUstream` or `cudaStream_t` of the given `CUcontext`. The default streams'
    /// handles are fine: 1 is the legacy stream, and 2 the calling thread's own.
    ///
    /// Null always means the legacy stream here. Code that was built with
    /// `--default-stream per-thread` or `CUDA_API_PER_THREAD_DEFAULT_STREAM` means the thread's own
    /// by it, so pass 2 (`CU_STREAM_PER_THREAD`) for such code's null. Otherwise the events go to
    /// the legacy stream, where they make all blocking streams wait for one another.
    ///
    /// # Safety
    /// The stream must belong to the context, and live as long as this value, the guards made
    /// from it, the spans that are tied to it and the entries of spans that inherit such a tie. If
    /// a device range was opened, the context must live until [`flush`](super::flush) has returned
    /// `Ok` after the last one closed, or to the process's end.
    #[inline(always)]
    pub unsafe fn from_raw(stream: *mut c_void, context: *mut c_void) -> Self {
        let raw = RawStream {
            handle: stream.into(),
            context: Context(context.into()),
        };
        Self {
            raw,
            owner: None,
            on_one_thread: PhantomData,
        }
    }
}

impl core::fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.raw.fmt(f)
    }
}

/// Names a CUDA object in the profiler: a [`Stream`], and with the `cudarc` feature its streams,
/// events and contexts. [`Object`] names any raw handle, but labels no row.
pub trait SetName {
    /// A stream's name also labels the row of its device ranges, and a context's is also its
    /// device's.
    fn set_nvtx_name<'a>(&self, name: impl Into<Name<'a>>);
}

impl SetName for Stream<'_> {
    #[inline]
    fn set_nvtx_name<'a>(&self, name: impl Into<Name<'a>>) {
        if let Some(tool) = Attached::present() {
            name.into().source().with_str(|name| {
                // SAFETY: `from_raw`'s contract.
                unsafe { Object::CuStream(self.raw.handle.into()).set_name(name) };
                name_row(tool, self.raw, name);
            });
        }
    }
}

/// During capture the driver will not say which stream this is, and the row keeps its label.
fn name_row(tool: Attached, stream: RawStream, name: &str) {
    if let Some(shared) = Shared::get(tool)
        && let Some(Some(key)) = shared.driver.check(
            shared
                .driver
                .unless_capturing(stream, || StreamKey::of(shared.driver, stream)),
        )
    {
        shared
            .lock()
            .rows
            .make(key, format!("{name} ({})", key.label()));
    }
}
