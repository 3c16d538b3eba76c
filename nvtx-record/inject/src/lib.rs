//! The recorder as a library for `NVTX_INJECTION64_PATH`.
#![allow(unsafe_code, non_snake_case)]

use nvtx_record::__private::{Recorder, serve_client, start_from_env};
use nvtx_sys::__private::{contain, os};
use nvtx_sys::{NvtxGetExportTableFunc_t, nvtxExtModuleInfo_t};
use nvtx_tool::__private::handshake;
use std::ffi::c_int;
use std::sync::OnceLock;

/// The first client to arrive begins the recording.
#[unsafe(no_mangle)]
unsafe extern "system" fn InitializeInjectionNvtx2(tables: NvtxGetExportTableFunc_t) -> c_int {
    static HAS_BEGUN: OnceLock<bool> = OnceLock::new();
    thread_local!(
        static IS_BEGINNING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) }
    );
    // Even if we refuse and the client closes us, a handler of ours may be registered.
    os::pin_this_library();
    let _error = os::ErrnoGuard::new();
    let begin = || {
        start_from_env()
            .inspect_err(|error| nvtx_sys::__private::log(&format_args!("cannot record: {error}")))
            .is_ok()
    };
    // Beginning allocates, and the allocator may be another client. That one need not wait.
    let is_nested = IS_BEGINNING.replace(true);
    let accepts = is_nested || *HAS_BEGUN.get_or_init(|| contain(begin).unwrap_or(false));
    IS_BEGINNING.set(is_nested);
    if accepts {
        // SAFETY: whoever calls this export is an NVTX client.
        unsafe { serve_client(tables) }
    } else {
        0
    }
}

/// What `nvtx-record attach` has a program call in its place. The client then begins the recording.
#[unsafe(no_mangle)]
unsafe extern "system" fn InitializeIdleNvtxRecorder(tables: NvtxGetExportTableFunc_t) -> c_int {
    // SAFETY: whoever calls this export is an NVTX client.
    unsafe { serve_client(tables) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn InitializeInjectionNvtxExtension(
    module: *mut nvtxExtModuleInfo_t,
) -> c_int {
    // SAFETY: whoever calls this export is an NVTX client.
    unsafe { handshake::serve_extension::<Recorder>(module) }
}
