//! The memory extension: heaps, the regions inside them and who may touch those.

use super::nvtxMessageValue_t;
use core::ffi::c_void;
use core::ptr::{null_mut, without_provenance_mut};

handles! {
    /// A registered heap.
    nvtxMemHeapHandle_t,
    /// A registered region.
    nvtxMemRegionHandle_t,
    /// A set of permissions.
    nvtxMemPermissionsHandle_t,
    /// An array of the CUDA runtime API.
    cudaArray_t,
    /// An array of the CUDA driver API.
    CUarray,
}

/// The heap that holds all of the process's memory.
pub const NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE: nvtxMemHeapHandle_t = null_mut();
/// The permissions of the whole process.
pub const NVTX_MEM_PERMISSIONS_HANDLE_PROCESS_WIDE: nvtxMemPermissionsHandle_t = null_mut();
/// A heap that no tool knows.
pub const NVTX_MEM_HEAP_HANDLE_NO_TOOL: nvtxMemHeapHandle_t = without_provenance_mut(usize::MAX);
/// A region that no tool knows.
pub const NVTX_MEM_REGION_HANDLE_NO_TOOL: nvtxMemRegionHandle_t =
    without_provenance_mut(usize::MAX);
/// Permissions that no tool knows.
pub const NVTX_MEM_PERMISSIONS_HANDLE_NO_TOOL: nvtxMemPermissionsHandle_t =
    without_provenance_mut(usize::MAX);

structs! {
    /// A region, by its first address or by its handle.
    union nvtxMemRegionRef_t {
        pointer: *const c_void,
        handle: nvtxMemRegionHandle_t,
    }
    /// A span of addresses.
    struct nvtxMemVirtualRangeDesc_t {
        size: usize,
        ptr: *const c_void,
    }
    /// A heap to register.
    struct nvtxMemHeapDesc_t {
        extCompatID: u16,
        structSize: u16,
        reserved0: u32,
        usage: u32,
        r#type: u32,
        typeSpecificDescSize: usize,
        typeSpecificDesc: *const c_void,
        category: u32,
        messageType: u32,
        message: nvtxMessageValue_t,
    }
    /// Regions to register in a heap.
    struct nvtxMemRegionsRegisterBatch_t {
        extCompatID: u16,
        structSize: u16,
        regionType: u32,
        heap: nvtxMemHeapHandle_t,
        regionCount: usize,
        regionDescElementSize: usize,
        regionDescElements: *const c_void,
        regionHandleElementsOut: *mut nvtxMemRegionHandle_t,
    }
    /// Regions with their new sizes.
    struct nvtxMemRegionsResizeBatch_t {
        extCompatID: u16,
        structSize: u16,
        regionType: u32,
        regionDescCount: usize,
        regionDescElementSize: usize,
        regionDescElements: *const c_void,
    }
    /// Regions to forget.
    struct nvtxMemRegionsUnregisterBatch_t {
        extCompatID: u16,
        structSize: u16,
        refType: u32,
        refCount: usize,
        refElementSize: usize,
        refElements: *const nvtxMemRegionRef_t,
    }
    /// A region and its name.
    struct nvtxMemRegionNameDesc_t {
        regionRefType: u32,
        nameType: u32,
        region: nvtxMemRegionRef_t,
        name: nvtxMessageValue_t,
        category: u32,
        reserved0: u32,
    }
    /// Regions to name.
    struct nvtxMemRegionsNameBatch_t {
        extCompatID: u16,
        structSize: u16,
        reserved0: u32,
        regionCount: usize,
        regionElementSize: usize,
        regionElements: *const nvtxMemRegionNameDesc_t,
        reserved1: usize,
    }
    /// A region and the accesses it allows.
    struct nvtxMemPermissionsAssignRegionDesc_t {
        flags: u32,
        regionRefType: u32,
        region: nvtxMemRegionRef_t,
    }
    /// Changes to one set of permissions.
    struct nvtxMemPermissionsAssignBatch_t {
        extCompatID: u16,
        structSize: u16,
        reserved0: u32,
        permissions: nvtxMemPermissionsHandle_t,
        regionCount: usize,
        regionElementSize: usize,
        regionElements: *const nvtxMemPermissionsAssignRegionDesc_t,
        reserved1: usize,
    }
    /// A box inside an array of the CUDA runtime API.
    struct nvtxMemCudaArrayRangeDesc_t {
        extCompatID: u16,
        structSize: u16,
        reserved0: u32,
        src: cudaArray_t,
        offset: [usize; 3],
        extent: [usize; 3],
    }
    /// A box inside an array of the CUDA driver API.
    struct nvtxMemCuArrayRangeDesc_t {
        extCompatID: u16,
        structSize: u16,
        reserved0: u32,
        src: CUarray,
        offset: [usize; 3],
        extent: [usize; 3],
    }
    /// Regions whose content is now defined.
    struct nvtxMemMarkInitializedBatch_t {
        extCompatID: u16,
        structSize: u16,
        regionType: u32,
        regionDescCount: usize,
        regionDescElementSize: usize,
        regionDescElements: *const c_void,
    }
}

constants! {
    "What a heap is for." u32 {
        NVTX_MEM_HEAP_USAGE_UNKNOWN = 0,
        NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR = 1,
        NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT = 2,
    }
    "How memory is described." u32 {
        NVTX_MEM_TYPE_UNKNOWN = 0,
        NVTX_MEM_TYPE_VIRTUAL_ADDRESS = 1,
        NVTX_MEM_TYPE_CUDA_ARRAY = 17,
        NVTX_MEM_TYPE_CU_ARRAY = 18,
    }
    "How a region is referred to." u32 {
        NVTX_MEM_REGION_REF_TYPE_UNKNOWN = 0,
        NVTX_MEM_REGION_REF_TYPE_POINTER = 1,
        NVTX_MEM_REGION_REF_TYPE_HANDLE = 2,
    }
    "A flag for creating permissions." i32 {
        NVTX_MEM_PERMISSIONS_CREATE_FLAGS_NONE = 0,
        NVTX_MEM_PERMISSIONS_CREATE_FLAGS_EXCLUDE_GLOBAL_READ = 1,
        NVTX_MEM_PERMISSIONS_CREATE_FLAGS_EXCLUDE_GLOBAL_WRITE = 2,
        NVTX_MEM_PERMISSIONS_CREATE_FLAGS_EXCLUDE_GLOBAL_ATOMIC = 4,
    }
    "An access to a region." u32 {
        NVTX_MEM_PERMISSIONS_REGION_FLAGS_NONE = 0,
        NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ = 1,
        NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE = 2,
        NVTX_MEM_PERMISSIONS_REGION_FLAGS_ATOMIC = 4,
        NVTX_MEM_PERMISSIONS_REGION_FLAGS_RESET = 8,
    }
    "A flag or scope for binding permissions." u32 {
        NVTX_MEM_PERMISSIONS_BIND_FLAGS_NONE = 0,
        NVTX_MEM_PERMISSIONS_BIND_FLAGS_STRICT_WRITE = 2,
        NVTX_MEM_PERMISSIONS_BIND_FLAGS_STRICT_READ = 1,
        NVTX_MEM_PERMISSIONS_BIND_FLAGS_STRICT_ATOMIC = 4,
        NVTX_MEM_PERMISSIONS_BIND_SCOPE_UNKNOWN = 0,
        NVTX_MEM_PERMISSIONS_BIND_SCOPE_CPU_THREAD = 1,
        NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM = 2,
    }
    "Stands for every peer device." i32 {
        NVTX_MEM_CUDA_PEER_ALL_DEVICES = -1,
    }
}
