//! The safe layer for cudarc's types.
//!
//! It only reads their handles. cudarc's own calls would consume the application's deferred error
//! and change the thread's current context.
#![allow(unsafe_code)]

use super::driver::Driver;
use super::kept::{SharedStream, SpanStream};
use super::stream::{SetName, Stream};
use crate::Name;
use crate::resource::Object;
use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use std::sync::Arc;

impl<'a> From<&'a CudaStream> for Stream<'a> {
    #[inline(always)]
    fn from(stream: &'a CudaStream) -> Self {
        // SAFETY: the borrow keeps the stream alive, and the collector takes a share of the
        // context.
        let mut raw =
            unsafe { Self::from_raw(stream.cu_stream().cast(), stream.context().cu_ctx().cast()) };
        raw.owner = Some(stream.context());
        raw
    }
}

impl<'a> From<&'a Arc<CudaStream>> for Stream<'a> {
    #[inline(always)]
    fn from(stream: &'a Arc<CudaStream>) -> Self {
        Self::from(&**stream)
    }
}

impl SetName for CudaStream {
    #[inline]
    fn set_nvtx_name<'a>(&self, name: impl Into<Name<'a>>) {
        Stream::from(self).set_nvtx_name(name);
    }
}

impl SetName for CudaEvent {
    #[inline]
    fn set_nvtx_name<'a>(&self, name: impl Into<Name<'a>>) {
        // SAFETY: the borrow keeps the event alive.
        unsafe { Object::CuEvent(self.cu_event().cast()).set_name(name) }
    }
}

impl SetName for CudaContext {
    #[inline]
    fn set_nvtx_name<'a>(&self, name: impl Into<Name<'a>>) {
        let name = name.into();
        // SAFETY: the borrow keeps the context alive.
        unsafe {
            Object::CuContext(self.cu_ctx().cast()).set_name(name);
            Object::CuDevice(self.cu_device()).set_name(name);
        }
    }
}

impl SpanStream for Arc<CudaStream> {
    fn share(&self) -> SharedStream {
        SharedStream::new(self.into(), Keeper(Some(Arc::clone(self))))
    }
}

struct Keeper(Option<Arc<CudaStream>>);

impl Drop for Keeper {
    /// Dropping the last share makes cudarc bind the stream's context to this thread.
    fn drop(&mut self) {
        if let Some(stream) = self.0.take().and_then(Arc::into_inner) {
            let _restore = Driver::get().and_then(|driver| driver.keep_context().ok());
            drop(stream);
        }
    }
}
