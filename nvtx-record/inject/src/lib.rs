//! The recorder as a library for `NVTX_INJECTION64_PATH`.

nvtx_record_writer::export_recorder!();
