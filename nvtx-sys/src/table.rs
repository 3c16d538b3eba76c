//! The one declaration of each NVTX function.

/// Calls a macro with the table of all 105 functions.
///
/// A group is a module and the calling convention of its slots. The public functions are all
/// `"system"`, but the headers leave the extensions' slots at C's default, which differs on 32-bit
/// Windows. A line is `slot name(arguments) -> type = result when no tool takes the call`. The
/// caller needs this crate's types and `core::ffi`'s in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! with_function_table {
    ($callback:ident) => {
        $callback! {
            Core "system" {
                /// Marks a moment.
                1 nvtxMarkEx(attributes: *const nvtxEventAttributes_t);
                /// Marks a moment by name.
                2 nvtxMarkA(name: *const c_char);
                /// Marks a moment by name, from wide text.
                3 nvtxMarkW(name: *const wchar_t);
                /// Starts a range that any thread may end.
                4 nvtxRangeStartEx(attributes: *const nvtxEventAttributes_t) -> nvtxRangeId_t = 0;
                /// Starts a range by name.
                5 nvtxRangeStartA(name: *const c_char) -> nvtxRangeId_t = 0;
                /// Starts a range by name, from wide text.
                6 nvtxRangeStartW(name: *const wchar_t) -> nvtxRangeId_t = 0;
                /// Ends a started range.
                7 nvtxRangeEnd(id: nvtxRangeId_t);
                /// Opens a range on this thread's stack.
                8 nvtxRangePushEx(
                    attributes: *const nvtxEventAttributes_t
                ) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Pushes a range by name.
                9 nvtxRangePushA(name: *const c_char) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Pushes a range by name, from wide text.
                10 nvtxRangePushW(name: *const wchar_t) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Closes this thread's innermost range.
                11 nvtxRangePop() -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Names a category.
                12 nvtxNameCategoryA(category: u32, name: *const c_char);
                /// Names a category, from wide text.
                13 nvtxNameCategoryW(category: u32, name: *const wchar_t);
                /// Names a thread by its native id.
                14 nvtxNameOsThreadA(thread: u32, name: *const c_char);
                /// Names a thread by its native id, from wide text.
                15 nvtxNameOsThreadW(thread: u32, name: *const wchar_t);
            }
            Core2 "system" {
                /// Marks a moment in a domain.
                1 nvtxDomainMarkEx(
                    domain: nvtxDomainHandle_t, attributes: *const nvtxEventAttributes_t
                );
                /// Starts a range in a domain.
                2 nvtxDomainRangeStartEx(
                    domain: nvtxDomainHandle_t, attributes: *const nvtxEventAttributes_t
                ) -> nvtxRangeId_t = 0;
                /// Ends a range started in a domain.
                3 nvtxDomainRangeEnd(domain: nvtxDomainHandle_t, id: nvtxRangeId_t);
                /// Opens a range on this thread's stack for a domain.
                4 nvtxDomainRangePushEx(
                    domain: nvtxDomainHandle_t, attributes: *const nvtxEventAttributes_t
                ) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Closes this thread's innermost range in a domain.
                5 nvtxDomainRangePop(
                    domain: nvtxDomainHandle_t
                ) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Names a resource until it is destroyed.
                6 nvtxDomainResourceCreate(
                    domain: nvtxDomainHandle_t, attributes: *mut nvtxResourceAttributes_t
                ) -> nvtxResourceHandle_t = ::core::ptr::null_mut();
                /// Ends the naming of a resource.
                7 nvtxDomainResourceDestroy(resource: nvtxResourceHandle_t);
                /// Names a domain's category.
                8 nvtxDomainNameCategoryA(
                    domain: nvtxDomainHandle_t, category: u32, name: *const c_char
                );
                /// Names a domain's category, from wide text.
                9 nvtxDomainNameCategoryW(
                    domain: nvtxDomainHandle_t, category: u32, name: *const wchar_t
                );
                /// Trades a string for a handle.
                10 nvtxDomainRegisterStringA(
                    domain: nvtxDomainHandle_t, text: *const c_char
                ) -> nvtxStringHandle_t = ::core::ptr::null_mut();
                /// Trades a string for a handle, from wide text.
                11 nvtxDomainRegisterStringW(
                    domain: nvtxDomainHandle_t, text: *const wchar_t
                ) -> nvtxStringHandle_t = ::core::ptr::null_mut();
                /// Creates a domain.
                12 nvtxDomainCreateA(
                    name: *const c_char
                ) -> nvtxDomainHandle_t = ::core::ptr::null_mut();
                /// Creates a domain, from wide text.
                13 nvtxDomainCreateW(
                    name: *const wchar_t
                ) -> nvtxDomainHandle_t = ::core::ptr::null_mut();
                /// Destroys a domain and all that is registered in it.
                14 nvtxDomainDestroy(domain: nvtxDomainHandle_t);
                /// Looks for a tool now, not at the first event.
                15 nvtxInitialize(reserved: *const c_void);
            }
            Cuda "system" {
                /// Names a driver API device.
                1 nvtxNameCuDeviceA(object: CUdevice, name: *const c_char);
                /// Names a driver API device, from wide text.
                2 nvtxNameCuDeviceW(object: CUdevice, name: *const wchar_t);
                /// Names a driver API context.
                3 nvtxNameCuContextA(object: CUcontext, name: *const c_char);
                /// Names a driver API context, from wide text.
                4 nvtxNameCuContextW(object: CUcontext, name: *const wchar_t);
                /// Names a driver API stream.
                5 nvtxNameCuStreamA(object: CUstream, name: *const c_char);
                /// Names a driver API stream, from wide text.
                6 nvtxNameCuStreamW(object: CUstream, name: *const wchar_t);
                /// Names a driver API event.
                7 nvtxNameCuEventA(object: CUevent, name: *const c_char);
                /// Names a driver API event, from wide text.
                8 nvtxNameCuEventW(object: CUevent, name: *const wchar_t);
            }
            CudaRt "system" {
                /// Names a runtime API device.
                1 nvtxNameCudaDeviceA(object: c_int, name: *const c_char);
                /// Names a runtime API device, from wide text.
                2 nvtxNameCudaDeviceW(object: c_int, name: *const wchar_t);
                /// Names a runtime API stream.
                3 nvtxNameCudaStreamA(object: cudaStream_t, name: *const c_char);
                /// Names a runtime API stream, from wide text.
                4 nvtxNameCudaStreamW(object: cudaStream_t, name: *const wchar_t);
                /// Names a runtime API event.
                5 nvtxNameCudaEventA(object: cudaEvent_t, name: *const c_char);
                /// Names a runtime API event, from wide text.
                6 nvtxNameCudaEventW(object: cudaEvent_t, name: *const wchar_t);
            }
            OpenCl "system" {
                /// Names an OpenCL device.
                1 nvtxNameClDeviceA(object: cl_device_id, name: *const c_char);
                /// Names an OpenCL device, from wide text.
                2 nvtxNameClDeviceW(object: cl_device_id, name: *const wchar_t);
                /// Names an OpenCL context.
                3 nvtxNameClContextA(object: cl_context, name: *const c_char);
                /// Names an OpenCL context, from wide text.
                4 nvtxNameClContextW(object: cl_context, name: *const wchar_t);
                /// Names an OpenCL command queue.
                5 nvtxNameClCommandQueueA(object: cl_command_queue, name: *const c_char);
                /// Names an OpenCL command queue, from wide text.
                6 nvtxNameClCommandQueueW(object: cl_command_queue, name: *const wchar_t);
                /// Names an OpenCL memory object.
                7 nvtxNameClMemObjectA(object: cl_mem, name: *const c_char);
                /// Names an OpenCL memory object, from wide text.
                8 nvtxNameClMemObjectW(object: cl_mem, name: *const wchar_t);
                /// Names an OpenCL sampler.
                9 nvtxNameClSamplerA(object: cl_sampler, name: *const c_char);
                /// Names an OpenCL sampler, from wide text.
                10 nvtxNameClSamplerW(object: cl_sampler, name: *const wchar_t);
                /// Names an OpenCL program.
                11 nvtxNameClProgramA(object: cl_program, name: *const c_char);
                /// Names an OpenCL program, from wide text.
                12 nvtxNameClProgramW(object: cl_program, name: *const wchar_t);
                /// Names an OpenCL event.
                13 nvtxNameClEventA(object: cl_event, name: *const c_char);
                /// Names an OpenCL event, from wide text.
                14 nvtxNameClEventW(object: cl_event, name: *const wchar_t);
            }
            Sync "system" {
                /// Announces a synchronisation object.
                1 nvtxDomainSyncUserCreate(
                    domain: nvtxDomainHandle_t, attributes: *const nvtxSyncUserAttributes_t
                ) -> nvtxSyncUser_t = ::core::ptr::null_mut();
                /// Forgets a synchronisation object.
                2 nvtxDomainSyncUserDestroy(object: nvtxSyncUser_t);
                /// This thread begins to wait for the object.
                3 nvtxDomainSyncUserAcquireStart(object: nvtxSyncUser_t);
                /// This thread gave up waiting.
                4 nvtxDomainSyncUserAcquireFailed(object: nvtxSyncUser_t);
                /// This thread now holds the object.
                5 nvtxDomainSyncUserAcquireSuccess(object: nvtxSyncUser_t);
                /// This thread is about to let the object go.
                6 nvtxDomainSyncUserReleasing(object: nvtxSyncUser_t);
            }
            Payload "C" {
                /// Registers a schema; 0 is failure.
                0 nvtxPayloadSchemaRegister(
                    domain: nvtxDomainHandle_t, schema: *const nvtxPayloadSchemaAttr_t
                ) -> u64 = 0;
                /// Registers an enum; 0 is failure.
                1 nvtxPayloadEnumRegister(
                    domain: nvtxDomainHandle_t, variants: *const nvtxPayloadEnumAttr_t
                ) -> u64 = 0;
                /// Marks a moment described by payloads.
                2 nvtxMarkPayload(
                    domain: nvtxDomainHandle_t, payloads: *const nvtxPayloadData_t, count: usize
                );
                /// Pushes a range described by payloads.
                3 nvtxRangePushPayload(
                    domain: nvtxDomainHandle_t, payloads: *const nvtxPayloadData_t, count: usize
                ) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Pops a range and adds payloads to it.
                4 nvtxRangePopPayload(
                    domain: nvtxDomainHandle_t, payloads: *const nvtxPayloadData_t, count: usize
                ) -> c_int = NVTX_NO_PUSH_POP_TRACKING;
                /// Starts a range described by payloads.
                5 nvtxRangeStartPayload(
                    domain: nvtxDomainHandle_t, payloads: *const nvtxPayloadData_t, count: usize
                ) -> nvtxRangeId_t = 0;
                /// Ends a range and adds payloads to it.
                6 nvtxRangeEndPayload(
                    domain: nvtxDomainHandle_t,
                    id: nvtxRangeId_t,
                    payloads: *const nvtxPayloadData_t,
                    count: usize
                );
                /// Whether the tool wants a domain. A tool that does not say wants them all.
                7 nvtxDomainIsEnabled(domain: nvtxDomainHandle_t) -> u8 = u8::from(
                    $crate::__private::Attached::get().is_some()
                );
                /// Reads the tool's clock.
                8 nvtxTimestampGet() -> i64 = 0;
                /// Registers a clock.
                9 nvtxTimeDomainRegister(
                    domain: nvtxDomainHandle_t, clock: *const nvtxTimeDomainAttr_t
                ) -> u64 = 0;
                /// Lets the tool read a clock.
                10 nvtxTimerSource(
                    domain: nvtxDomainHandle_t, clock: u64, flags: u64, read: TimestampProvider
                );
                /// Lets the tool read a clock that needs a pointer.
                11 nvtxTimerSourceWithData(
                    domain: nvtxDomainHandle_t,
                    clock: u64,
                    flags: u64,
                    read: TimestampProviderWithData,
                    data: *mut c_void
                );
                /// Registers a scope.
                12 nvtxScopeRegister(
                    domain: nvtxDomainHandle_t, scope: *const nvtxScopeAttr_t
                ) -> u64 = 0;
                /// Gives one moment on two clocks.
                13 nvtxTimeSyncPoint(
                    domain: nvtxDomainHandle_t, clock1: u64, clock2: u64, time1: i64, time2: i64
                );
                /// Gives several moments on two clocks.
                14 nvtxTimeSyncPointTable(
                    domain: nvtxDomainHandle_t,
                    from: u64,
                    to: u64,
                    points: *const nvtxSyncPoint_t,
                    count: usize
                );
                /// Gives the line that maps one clock to another.
                15 nvtxTimestampConversionFactor(
                    domain: nvtxDomainHandle_t,
                    from: u64,
                    to: u64,
                    slope: f64,
                    from_time: i64,
                    to_time: i64
                );
                /// Submits an event that carries its own times.
                16 nvtxEventSubmit(
                    domain: nvtxDomainHandle_t, payloads: *const nvtxPayloadData_t, count: usize
                );
                /// Submits events that carry their own times.
                17 nvtxEventBatchSubmit(domain: nvtxDomainHandle_t, batch: *const nvtxEventBatch_t);
            }
            Counters "C" {
                /// Registers a counter or group.
                0 nvtxCounterRegister(
                    domain: nvtxDomainHandle_t, counter: *const nvtxCounterAttr_t
                ) -> u64 = 0;
                /// Samples an integer counter.
                1 nvtxCounterSampleInt64(domain: nvtxDomainHandle_t, counter: u64, value: i64);
                /// Samples a floating-point counter.
                2 nvtxCounterSampleFloat64(domain: nvtxDomainHandle_t, counter: u64, value: f64);
                /// Samples a counter or group by its schema.
                3 nvtxCounterSample(
                    domain: nvtxDomainHandle_t, counter: u64, values: *const c_void, size: usize
                );
                /// Samples a counter that has no value.
                4 nvtxCounterSampleNoValue(domain: nvtxDomainHandle_t, counter: u64, reason: u8);
                /// Submits samples with their times.
                5 nvtxCounterBatchSubmit(
                    domain: nvtxDomainHandle_t, batch: *const nvtxCounterBatch_t
                );
            }
            Memory "C" {
                /// Registers a heap.
                0 nvtxMemHeapRegister(
                    domain: nvtxDomainHandle_t, heap: *const nvtxMemHeapDesc_t
                ) -> nvtxMemHeapHandle_t = ::core::ptr::null_mut();
                /// Forgets a heap.
                1 nvtxMemHeapUnregister(domain: nvtxDomainHandle_t, heap: nvtxMemHeapHandle_t);
                /// Forgets all of a heap's regions.
                2 nvtxMemHeapReset(domain: nvtxDomainHandle_t, heap: nvtxMemHeapHandle_t);
                /// Registers regions.
                3 nvtxMemRegionsRegister(
                    domain: nvtxDomainHandle_t, batch: *const nvtxMemRegionsRegisterBatch_t
                );
                /// Resizes regions.
                4 nvtxMemRegionsResize(
                    domain: nvtxDomainHandle_t, batch: *const nvtxMemRegionsResizeBatch_t
                );
                /// Forgets regions.
                5 nvtxMemRegionsUnregister(
                    domain: nvtxDomainHandle_t, batch: *const nvtxMemRegionsUnregisterBatch_t
                );
                /// Names regions.
                6 nvtxMemRegionsName(
                    domain: nvtxDomainHandle_t, batch: *const nvtxMemRegionsNameBatch_t
                );
                /// Sets the accesses that regions allow.
                7 nvtxMemPermissionsAssign(
                    domain: nvtxDomainHandle_t, batch: *const nvtxMemPermissionsAssignBatch_t
                );
                /// Creates a set of permissions.
                8 nvtxMemPermissionsCreate(
                    domain: nvtxDomainHandle_t, flags: i32
                ) -> nvtxMemPermissionsHandle_t = ::core::ptr::null_mut();
                /// Destroys a set of permissions.
                9 nvtxMemPermissionsDestroy(
                    domain: nvtxDomainHandle_t, permissions: nvtxMemPermissionsHandle_t
                );
                /// Empties a set of permissions.
                10 nvtxMemPermissionsReset(
                    domain: nvtxDomainHandle_t, permissions: nvtxMemPermissionsHandle_t
                );
                /// Applies permissions to this thread or its launches.
                11 nvtxMemPermissionsBind(
                    domain: nvtxDomainHandle_t,
                    permissions: nvtxMemPermissionsHandle_t,
                    scope: u32,
                    flags: u32
                );
                /// Undoes the latest bind.
                12 nvtxMemPermissionsUnbind(domain: nvtxDomainHandle_t, scope: u32);
                /// Gives the permissions of all devices.
                13 nvtxMemCudaGetProcessWidePermissions(
                    domain: nvtxDomainHandle_t
                ) -> nvtxMemPermissionsHandle_t = ::core::ptr::null_mut();
                /// Gives the permissions of one device.
                14 nvtxMemCudaGetDeviceWidePermissions(
                    domain: nvtxDomainHandle_t, device: c_int
                ) -> nvtxMemPermissionsHandle_t = ::core::ptr::null_mut();
                /// Sets the access to a peer device's memory.
                15 nvtxMemCudaSetPeerAccess(
                    domain: nvtxDomainHandle_t,
                    permissions: nvtxMemPermissionsHandle_t,
                    peer: c_int,
                    flags: u32
                );
                /// Says that regions hold defined data, in stream order.
                16 nvtxMemCudaMarkInitialized(
                    domain: nvtxDomainHandle_t,
                    stream: cudaStream_t,
                    per_thread: u8,
                    batch: *const nvtxMemMarkInitializedBatch_t
                );
            }
        }
    };
}
