//! The functions by which a client makes the recorder its tool.

use super::receiver::Recorder;
use super::{current, extension, start};
use crate::system;
use nvtx_support::{contain, os};
use nvtx_tool::__private::{for_each_client, handshake};
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;

/// What a client passes to `InitializeInjectionNvtx2`.
pub type Tables = nvtx_sys::NvtxGetExportTableFunc_t;
/// What it passes to `InitializeInjectionNvtxExtension`.
pub type Module = *mut nvtx_sys::nvtxExtModuleInfo_t;

/// Serves a client, and begins no recording. The client does that through the extension.
///
/// # Safety
/// `tables` must be a client's, by the injection protocol.
pub unsafe extern "system" fn serve_core(tables: Tables) -> c_int {
    // SAFETY: the caller's contract.
    let is_served = unsafe { handshake::serve_core::<Recorder>(tables) };
    for_each_client(|client| {
        // SAFETY: the table begins with its header, and is static.
        unsafe { (client.connect)((&raw const extension::TABLE).cast()) };
    });
    current::tell_clients();
    is_served
}

/// Serves one of a client's extensions.
///
/// # Safety
/// `module` must be a client's, by the injection protocol.
pub unsafe extern "system" fn serve_extension(module: Module) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { handshake::serve_extension::<Recorder>(module) }
}

/// Serves a client. The first to arrive begins a recording, as the environment says.
///
/// # Safety
/// `tables` must be a client's, by the injection protocol.
pub unsafe extern "system" fn begin_and_serve(tables: Tables) -> c_int {
    if system::is_in_static_program() {
        start::note_static_program();
        return 0;
    }
    if !begin_once() {
        return 0;
    }
    // SAFETY: the caller's contract.
    unsafe { serve_core(tables) }
}

/// Says whether there is a recording, or was one. It is out of line, so that no thread-local is
/// looked up before the call.
#[inline(never)]
fn begin_once() -> bool {
    static HAS_BEGUN: OnceLock<bool> = OnceLock::new();
    thread_local!(static IS_BEGINNING: Cell<bool> = const { Cell::new(false) });
    // Even if we refuse and the client closes us, a handler of ours may be registered.
    os::pin_this_library();
    let _errno = os::ErrnoGuard::new();
    let begin = || match start::from_environment() {
        Ok(()) => true,
        Err(error) => {
            nvtx_sys::__private::log(&format_args!("cannot record: {error}"));
            false
        }
    };
    // Beginning allocates, and the allocator may be another client. That one need not wait.
    let is_nested = IS_BEGINNING.replace(true);
    let accepts = is_nested || *HAS_BEGUN.get_or_init(|| contain(begin).unwrap_or(false));
    IS_BEGINNING.set(is_nested);
    accepts
}
