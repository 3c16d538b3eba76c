//! Names for the objects that a program works with.
#![allow(unsafe_code)]

use crate::Domain;
use crate::name::Name;
use crate::registry::{to_bits, to_handle};
use crate::text::Source;
use core::ffi::c_void;
use nvtx_sys::__private::Attached;
use nvtx_sys::*;

/// A name for an address or handle of the program's, which holds until this is dropped.
///
/// ```
/// use nvtx::{Domain, resource::Resource};
/// let weights = vec![0.0_f32; 1024];
/// let _name = Resource::pointer(Domain::global(), weights.as_ptr(), "weights");
/// ```
#[derive(Debug)]
#[must_use = "the name ends when this guard is dropped"]
pub struct Resource(Option<(Attached, u64)>);

impl Resource {
    /// Names an address. The tool does not read what is there.
    #[inline(always)]
    pub fn pointer<'a, T: ?Sized>(
        domain: &'static Domain,
        pointer: *const T,
        name: impl Into<Name<'a>>,
    ) -> Self {
        let Some(tool) = Attached::get() else {
            return Self(None);
        };
        let mut id = identifier_t::ZERO;
        id.pValue = pointer.cast();
        Self::create(
            tool,
            domain,
            NVTX_RESOURCE_TYPE_GENERIC_POINTER,
            id,
            name.into().source(),
        )
    }

    /// Names a number that stands for something, such as a file descriptor.
    #[inline(always)]
    pub fn handle<'a>(domain: &'static Domain, handle: u64, name: impl Into<Name<'a>>) -> Self {
        let Some(tool) = Attached::get() else {
            return Self(None);
        };
        Self::create(
            tool,
            domain,
            NVTX_RESOURCE_TYPE_GENERIC_HANDLE,
            identifier_t { ullValue: handle },
            name.into().source(),
        )
    }

    #[inline(never)]
    fn create(
        tool: Attached,
        domain: &'static Domain,
        kind: i32,
        identifier: identifier_t,
        name: Source<'_>,
    ) -> Self {
        let Some(create) = tool.nvtxDomainResourceCreate() else {
            return Self(None);
        };
        let handle = name.with_c_string(|ascii| {
            let mut attributes = nvtxResourceAttributes_t {
                version: NVTX_VERSION,
                size: NVTX_RESOURCE_ATTRIB_STRUCT_SIZE,
                identifierType: kind,
                identifier,
                messageType: NVTX_MESSAGE_TYPE_ASCII,
                message: nvtxMessageValue_t { ascii },
            };
            // SAFETY: the handle is the tool's, and the name lives through the call.
            unsafe { create(domain.target(tool).handle, &raw mut attributes) }
        });
        Self(Some((tool, to_bits(handle))))
    }
}

impl Drop for Resource {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((tool, handle)) = self.0
            && let Some(destroy) = tool.nvtxDomainResourceDestroy()
        {
            // SAFETY: the tool gave this handle, and it is destroyed once.
            unsafe { destroy(to_handle(handle)) }
        }
    }
}

macro_rules! objects {
    ($($(#[$doc:meta])* $variant:ident($type:ty) => $function:ident,)*) => {
        /// An object of CUDA or OpenCL, by its raw handle.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Object {
            $($(#[$doc])* $variant($type),)*
        }

        #[inline(never)]
        unsafe fn send(object: Object, name: Source<'_>) {
            // SAFETY: the name lives through the call, and the caller vouches for the handle.
            name.with_c_string(|name| unsafe {
                match object {
                    $(Object::$variant(handle) => $function(handle, name),)*
                }
            });
        }
    };
}

objects! {
    /// A `CUdevice` of the CUDA driver API.
    CuDevice(i32) => nvtxNameCuDeviceA,
    /// A `CUcontext`.
    CuContext(*mut c_void) => nvtxNameCuContextA,
    /// A `CUstream`.
    CuStream(*mut c_void) => nvtxNameCuStreamA,
    /// A `CUevent`.
    CuEvent(*mut c_void) => nvtxNameCuEventA,
    /// A device ordinal of the CUDA runtime API.
    CudaDevice(i32) => nvtxNameCudaDeviceA,
    /// A `cudaStream_t`.
    CudaStream(*mut c_void) => nvtxNameCudaStreamA,
    /// A `cudaEvent_t`.
    CudaEvent(*mut c_void) => nvtxNameCudaEventA,
    /// A `cl_device_id`.
    ClDevice(*mut c_void) => nvtxNameClDeviceA,
    /// A `cl_context`.
    ClContext(*mut c_void) => nvtxNameClContextA,
    /// A `cl_command_queue`.
    ClCommandQueue(*mut c_void) => nvtxNameClCommandQueueA,
    /// A `cl_mem`.
    ClMemObject(*mut c_void) => nvtxNameClMemObjectA,
    /// A `cl_sampler`.
    ClSampler(*mut c_void) => nvtxNameClSamplerA,
    /// A `cl_program`.
    ClProgram(*mut c_void) => nvtxNameClProgramA,
    /// A `cl_event`.
    ClEvent(*mut c_void) => nvtxNameClEventA,
}

impl Object {
    /// Names the object in the profiler. For cudarc's types, `nvtx::cuda` does this safely.
    ///
    /// # Safety
    /// The handle must be a live object of that kind, because a tool may pass it to the driver.
    #[inline(always)]
    pub unsafe fn set_name<'a>(self, name: impl Into<Name<'a>>) {
        if Attached::present().is_some() {
            // SAFETY: the caller's contract.
            unsafe { send(self, name.into().source()) }
        }
    }
}
