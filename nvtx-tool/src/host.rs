//! Makes a [`Tool`] the process's tool: from inside the program, or from a library.
#![allow(unsafe_code)]

use crate::Tool;
use crate::adapter::{self, Decoding, TOOL};
use crate::handshake;
use nvtx_support::os;
use nvtx_sys::*;
use std::ffi::c_int;

/// Makes `tool` this process's tool for good, under a name for `nvtx::status()` to show.
///
/// It serves the Rust code that shares this copy of `nvtx-sys`. To reach C code as well, use
/// [`export_tool!`](crate::export_tool).
///
/// # Errors
/// The status, if another tool is attached or named by the environment, or NVTX is disabled.
pub fn install<T: Tool>(name: &'static str, tool: T) -> Result<&'static T, ToolStatus> {
    let status = nvtx_sys::status();
    if !matches!(
        status,
        ToolStatus::NotFound
            | ToolStatus::Ignored(_)
            | ToolStatus::Attached(ToolSource::Program(_))
    ) {
        return Err(status);
    }
    let tool = &*Box::leak(Box::new(tool));
    TOOL.set(Some(tool)).map_err(|_| nvtx_sys::status())?;
    attach(name, handshake::injection::<Decoding>()).map(|()| tool)
}

/// Exports a tool from a `cdylib`, for `NVTX_INJECTION64_PATH` to name.
///
/// The argument is a function or closure that makes the tool, or returns `None` to refuse. It runs
/// once, when the first client arrives.
///
/// ```
/// struct Print;
///
/// impl nvtx_tool::Tool for Print {
///     fn mark(&self, event: &nvtx_tool::Event<'_>) {
///         eprintln!("{}", event.name);
///     }
/// }
///
/// nvtx_tool::export_tool!(|| Some(Print));
/// ```
#[macro_export]
macro_rules! export_tool {
    ($make:expr) => {
        const _: () = {
            use ::core::ffi::c_int;

            #[allow(unsafe_code)]
            #[unsafe(no_mangle)]
            unsafe extern "system" fn InitializeInjectionNvtx2(
                tables: $crate::__private::NvtxGetExportTableFunc_t,
            ) -> c_int {
                let make = $make;
                // SAFETY: whoever calls this export is an NVTX client.
                unsafe { $crate::__private::serve(tables, make) }
            }

            #[allow(unsafe_code)]
            #[unsafe(no_mangle)]
            unsafe extern "system" fn InitializeInjectionNvtxExtension(
                module: *mut $crate::__private::nvtxExtModuleInfo_t,
            ) -> c_int {
                // SAFETY: whoever calls this export is an NVTX client.
                unsafe { $crate::__private::serve_extension(module) }
            }
        };
    };
}

/// # Safety
/// `tables` must be a client's, by the injection protocol.
pub unsafe fn serve<T: Tool>(
    tables: NvtxGetExportTableFunc_t,
    make: impl FnOnce() -> Option<T>,
) -> c_int {
    // Even if we refuse and the client closes us: `make` may have started something.
    os::pin_this_library();
    let _error = os::ErrnoGuard::new();
    let make = || Some(&*Box::leak(Box::new(adapter::contain(make)??)) as &dyn Tool);
    let tool = TOOL
        .get()
        .copied()
        .or_else(|| adapter::exclusively(|_| *TOOL.get_or_init(make)))
        .flatten();
    // SAFETY: the caller's contract.
    tool.map_or(0, |_| unsafe { handshake::serve_core::<Decoding>(tables) })
}

/// # Safety
/// `module` must be a client's, by the injection protocol.
pub unsafe fn serve_extension(module: *mut nvtxExtModuleInfo_t) -> c_int {
    // SAFETY: the caller's contract.
    TOOL.get().copied().flatten().map_or(0, |_| unsafe {
        handshake::serve_extension::<Decoding>(module)
    })
}
