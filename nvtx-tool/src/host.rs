//! Holds the one tool, hands our callbacks to clients, and keeps panics and recursion from them.
#![allow(unsafe_code)]

use crate::balance::Local;
use crate::callbacks::for_each_callback;
use crate::{Fault, Tool};
use nvtx_sys::*;
use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

static TOOL: OnceLock<Option<&'static dyn Tool>> = OnceLock::new();

thread_local! {
    // With no destructor, it works in a thread's last moments too.
    static LOCAL: Local = const { Local::new() };
}

/// Runs a callback's work. `None` if it panicked, or the tool itself caused the call.
#[inline(always)]
pub(crate) fn with_tool<R>(work: impl FnOnce(&dyn Tool, &Local) -> R) -> Option<R> {
    let tool = (*TOOL.get()?)?;
    exclusively(|local| work(tool, local))
}

/// Runs a registration, which must work even for the tool's own calls, since clients keep the answer.
pub(crate) fn register<R>(work: impl FnOnce() -> R) -> Option<R> {
    contain(work)
}

#[inline(always)]
fn exclusively<R>(work: impl FnOnce(&Local) -> R) -> Option<R> {
    LOCAL.with(|local| {
        if local.inside.replace(true) {
            return None;
        }
        let result = contain(|| work(local));
        local.inside.set(false);
        result
    })
}

#[inline(always)]
fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    #[cold]
    fn stopped(panic: Box<dyn std::any::Any + Send>) {
        discard(panic);
        Fault::ToolPanic.report();
    }
    catch_unwind(AssertUnwindSafe(work)).map_err(stopped).ok()
}

/// The value that was thrown may panic again when dropped.
fn discard(panic: Box<dyn std::any::Any + Send>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(std::mem::forget);
}

/// Runs `work`, which must not panic, and drops the events that it causes, as through an allocator.
pub(crate) fn unobserved<R>(work: impl FnOnce() -> R) -> R {
    let was_inside = LOCAL.with(|local| local.inside.replace(true));
    let result = work();
    LOCAL.with(|local| local.inside.set(was_inside));
    result
}

pub(crate) fn report(fault: Fault) {
    thread_local!(static REPORTING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if let Some(Some(tool)) = TOOL.get()
        && !REPORTING.replace(true)
    {
        let _ = unobserved(|| catch_unwind(AssertUnwindSafe(|| tool.fault(fault))).map_err(discard));
        REPORTING.set(false);
    }
}

/// Makes `tool` this process's tool for good, under a name for `nvtx::status()` to show.
///
/// It serves the Rust code that shares this copy of `nvtx-sys`. To reach C code as well, use
/// [`export_tool!`](crate::export_tool).
///
/// # Errors
/// The status, if another tool is attached or named by the environment, or NVTX is disabled.
pub fn install<T: Tool>(name: &'static str, tool: T) -> Result<&'static T, ToolStatus> {
    unsafe extern "system" fn initialize(tables: NvtxGetExportTableFunc_t) -> c_int {
        // SAFETY: `nvtx-sys` follows the protocol.
        unsafe { fill_classic(tables) }.is_some().into()
    }
    unsafe extern "system" fn initialize_extension(module: *mut nvtxExtModuleInfo_t) -> c_int {
        // SAFETY: `nvtx-sys` follows the protocol.
        unsafe { serve_extension(module) }
    }
    let status = nvtx_sys::status();
    if !matches!(status, ToolStatus::NotFound | ToolStatus::Ignored(_) | ToolStatus::Attached(ToolSource::Program(_))) {
        return Err(status);
    }
    let tool = &*Box::leak(Box::new(tool));
    TOOL.set(Some(tool)).map_err(|_| nvtx_sys::status())?;
    // SAFETY: our callbacks have their slots' signatures, and `attach` pins this library.
    attach(name, unsafe { Injection::new(initialize, Some(initialize_extension)) }).map(|()| tool)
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
#[doc(hidden)]
pub unsafe fn serve<T: Tool>(tables: NvtxGetExportTableFunc_t, make: impl FnOnce() -> Option<T>) -> c_int {
    // Even if we refuse and the client closes us: `make` may have started something.
    os::pin_this_library();
    let _error = os::KeptError::new();
    let make = || Some(&*Box::leak(Box::new(contain(make)??)) as &dyn Tool);
    let tool = TOOL.get().copied().or_else(|| exclusively(|_| *TOOL.get_or_init(make))).flatten();
    // SAFETY: the caller's contract.
    tool.and_then(|_| unsafe { fill_classic(tables) }).is_some().into()
}

unsafe fn fill_classic(tables: NvtxGetExportTableFunc_t) -> Option<()> {
    crate::clock::start();
    // SAFETY: by the protocol, the table is null or begins with its size, and a module's table has
    // `size` entries, each null or a slot. A client's older tables are simply shorter.
    unsafe {
        let callbacks = tables(NVTX_ETID_CALLBACKS).cast::<NvtxExportTableCallbacks>();
        if callbacks.is_null() || (*callbacks).struct_size < size_of::<NvtxExportTableCallbacks>() {
            return None;
        }
        let get_table = (*callbacks).GetModuleFunctionTable?;
        for module in Module::CLASSIC {
            let (mut table, mut size): (NvtxFunctionTable, c_uint) = (std::ptr::null_mut(), 0);
            if get_table(module.id(), &raw mut table, &raw mut size) != 0 && !table.is_null() {
                for_each_callback(module, |slot, function| {
                    if slot < size as usize && !table.add(slot).read().is_null() {
                        table.add(slot).read().cast::<*const ()>().write(function);
                    }
                });
            }
        }
    }
    Some(())
}

/// # Safety
/// `module` must be a client's, by the injection protocol.
#[doc(hidden)]
pub unsafe fn serve_extension(module: *mut nvtxExtModuleInfo_t) -> c_int {
    // SAFETY: by the protocol, the pointers are null or valid, and a segment has `slotCount` slots.
    unsafe {
        let Some(info) = module.as_ref().filter(|_| matches!(TOOL.get(), Some(Some(_)))) else { return 0 };
        // Earlier revisions lay their structs out differently.
        let module = match (info.moduleId, info.compatId) {
            (NVTX_EXT_PAYLOAD_MODULEID, 0x103 | NVTX_EXT_PAYLOAD_COMPATID) => Module::Payload,
            (NVTX_EXT_COUNTERS_MODULEID, NVTX_EXT_COUNTERS_COMPATID) => Module::Counters,
            _ => return 0,
        };
        let Some(segment) =
            info.segments.as_ref().filter(|segment| info.segmentsCount > 0 && !segment.functionSlots.is_null())
        else {
            return 0;
        };
        for_each_callback(module, |slot, function| {
            if slot < segment.slotCount {
                segment.functionSlots.add(slot).cast::<*const ()>().write(function);
            }
        });
    }
    1
}
