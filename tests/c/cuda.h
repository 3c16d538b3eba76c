/* Stands in for the CUDA and OpenCL headers, of which NVTX needs only these opaque types. */
#pragma once
typedef int CUdevice;
typedef struct opaque *CUcontext, *CUstream, *CUevent, *CUarray, *cudaStream_t, *cudaEvent_t, *cudaArray_t;
typedef struct opaque *cl_device_id, *cl_context, *cl_command_queue, *cl_mem, *cl_sampler, *cl_program, *cl_event;
