//! The recorder as a library for `NVTX_INJECTION64_PATH`.

nvtx_tool::export_tool!(|| {
    nvtx_record::Recorder::from_env().map_err(|error| nvtx_sys::log(&format_args!("cannot record: {error}"))).ok()
});
