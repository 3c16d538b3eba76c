//! Describes a pool allocator's blocks to a memory checker such as Compute Sanitizer.
//!
//! ```
//! use nvtx::{Domain, memory::Heap};
//! # let pool: u64 = 0x7000_0000;
//!
//! let heap = Heap::new(Domain::global(), pool, 1 << 20, "activations");
//! let mut block = heap.region(pool, 4096); // keep this beside the allocation
//! block.set_name("layer 3");
//! block.resize(8192);
//! drop(block); // on free
//! ```
//!
//! Addresses are `u64`, as CUDA's device pointers are, and are never read. Nsight Systems ignores
//! all this. The permission calls are in [`sys`](crate::sys).
#![allow(unsafe_code, clippy::needless_update)]

use crate::Domain;
use crate::name::Name;
use crate::registry::{to_bits, to_handle};
use crate::text::Source;
use core::ffi::c_void;
use nvtx_sys::__private::Attached;
use nvtx_sys::*;
use std::sync::Arc;

/// Memory that an allocator hands out in regions. It stays registered until it and all its regions
/// are dropped.
#[derive(Debug)]
#[must_use = "the heap is unregistered when this guard is dropped"]
pub struct Heap(Option<Arc<Registration>>);

/// One allocation in a [`Heap`], until this is dropped.
#[derive(Debug)]
#[must_use = "the region is unregistered when this guard is dropped"]
pub struct Region(Option<(Arc<Registration>, u64)>);

#[derive(Debug)]
struct Registration {
    domain: u64,
    heap: u64,
}

/// A struct of the memory extension, with its two leading members filled in.
macro_rules! versioned {
    ($type:ident { $($field:ident: $value:expr),* $(,)? }) => {
        $type {
            extCompatID: NVTX_EXT_COMPATID_MEM,
            structSize: size_of::<$type>() as u16,
            $($field: $value,)*
            ..$type::ZERO
        }
    };
}

fn pointer(address: u64) -> *const c_void {
    to_handle(address)
}

impl Heap {
    /// Registers `size` bytes from `address`. A checker then treats all outside its regions as
    /// freed.
    #[inline(always)]
    pub fn new<'a>(
        domain: &'static Domain,
        address: u64,
        size: usize,
        name: impl Into<Name<'a>>,
    ) -> Self {
        Self(
            Attached::get().and_then(|tool| {
                Registration::new(tool, domain, address, size, name.into().source())
            }),
        )
    }

    /// Registers an allocation of `size` bytes at `address`, which must lie in the heap.
    #[inline(always)]
    pub fn region(&self, address: u64, size: usize) -> Region {
        Region(
            self.0
                .as_ref()
                .map(|heap| (heap.add_region(address, size), address)),
        )
    }
}

impl Region {
    /// Changes the allocation's size; its address stays.
    #[inline(always)]
    pub fn resize(&mut self, size: usize) {
        if let Some((heap, address)) = &self.0 {
            heap.resize_region(*address, size);
        }
    }

    /// Names the allocation in the checker's reports.
    #[inline(always)]
    pub fn set_name<'a>(&self, name: impl Into<Name<'a>>) {
        if let Some((heap, address)) = &self.0 {
            heap.name_region(*address, name.into().source());
        }
    }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((heap, address)) = &self.0 {
            heap.remove_region(*address);
        }
    }
}

impl Registration {
    #[cold]
    fn new(
        tool: Attached,
        domain: &'static Domain,
        address: u64,
        size: usize,
        name: Source<'_>,
    ) -> Option<Arc<Self>> {
        let register = tool.nvtxMemHeapRegister()?;
        let domain = domain.target(tool).handle;
        let range = nvtxMemVirtualRangeDesc_t {
            size,
            ptr: pointer(address),
        };
        let heap = name.with_c_string(|ascii| {
            let mut heap = versioned!(nvtxMemHeapDesc_t {
                usage: NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                typeSpecificDescSize: size_of_val(&range),
                typeSpecificDesc: (&raw const range).cast(),
                messageType: NVTX_MESSAGE_TYPE_ASCII as u32,
                message: nvtxMessageValue_t { ascii },
            });
            heap.r#type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
            // SAFETY: all that the description points to lives through the call.
            unsafe { register(domain, &raw const heap) }
        });
        Some(Arc::new(Self {
            domain: to_bits(domain),
            heap: to_bits(heap),
        }))
    }

    /// Makes one of the extension's calls. All that `batch` points to must be alive.
    unsafe fn send<B>(&self, function: unsafe fn(nvtxDomainHandle_t, *const B), batch: B) {
        // SAFETY: the handle is the tool's; the caller vouches for the batch.
        unsafe { function(to_handle(self.domain), &raw const batch) }
    }

    #[cold]
    fn add_region(self: &Arc<Self>, address: u64, size: usize) -> Arc<Self> {
        let range = nvtxMemVirtualRangeDesc_t {
            size,
            ptr: pointer(address),
        };
        let batch = versioned!(nvtxMemRegionsRegisterBatch_t {
            regionType: NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
            heap: to_handle(self.heap),
            regionCount: 1,
            regionDescElementSize: size_of_val(&range),
            regionDescElements: (&raw const range).cast(),
        });
        // SAFETY: `range` is alive, and the heap is registered while `self` lives.
        unsafe { self.send(nvtxMemRegionsRegister, batch) };
        Arc::clone(self)
    }

    #[cold]
    fn resize_region(&self, address: u64, size: usize) {
        let range = nvtxMemVirtualRangeDesc_t {
            size,
            ptr: pointer(address),
        };
        let batch = versioned!(nvtxMemRegionsResizeBatch_t {
            regionType: NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
            regionDescCount: 1,
            regionDescElementSize: size_of_val(&range),
            regionDescElements: (&raw const range).cast(),
        });
        // SAFETY: `range` is alive.
        unsafe { self.send(nvtxMemRegionsResize, batch) };
    }

    #[cold]
    fn name_region(&self, address: u64, name: Source<'_>) {
        name.with_c_string(|ascii| {
            let named = nvtxMemRegionNameDesc_t {
                regionRefType: NVTX_MEM_REGION_REF_TYPE_POINTER,
                nameType: NVTX_MESSAGE_TYPE_ASCII as u32,
                region: nvtxMemRegionRef_t {
                    pointer: pointer(address),
                },
                name: nvtxMessageValue_t { ascii },
                ..nvtxMemRegionNameDesc_t::ZERO
            };
            let batch = versioned!(nvtxMemRegionsNameBatch_t {
                regionCount: 1,
                regionElementSize: size_of_val(&named),
                regionElements: &raw const named,
            });
            // SAFETY: `named` and the name are alive.
            unsafe { self.send(nvtxMemRegionsName, batch) };
        });
    }

    #[cold]
    fn remove_region(&self, address: u64) {
        let region = nvtxMemRegionRef_t {
            pointer: pointer(address),
        };
        let batch = versioned!(nvtxMemRegionsUnregisterBatch_t {
            refType: NVTX_MEM_REGION_REF_TYPE_POINTER,
            refCount: 1,
            refElementSize: size_of_val(&region),
            refElements: &raw const region,
        });
        // SAFETY: `region` is alive.
        unsafe { self.send(nvtxMemRegionsUnregister, batch) };
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the tool gave both handles, and the heap is unregistered once.
        unsafe { nvtxMemHeapUnregister(to_handle(self.domain), to_handle(self.heap)) }
    }
}
