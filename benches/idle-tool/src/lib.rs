//! A tool whose callbacks all return at once, so that a benchmark under it measures the client.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case)]

use nvtx_sys::__private::Module;
use nvtx_sys::*;
use std::ffi::{c_char, c_int, c_void};

macro_rules! callbacks {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {
        unsafe fn fill(module: Module, slot: impl Fn(usize) -> *mut *const ()) {
            $($({
                extern $abi fn $name($(_: $type),*) $(-> $result)? {
                    $(1_usize as $result)?
                }
                if module == Module::$module {
                    slot($slot).write($name as *const ());
                }
            })*)*
        }
    };
}

with_function_table!(callbacks);

#[unsafe(no_mangle)]
unsafe extern "system" fn InitializeInjectionNvtx2(tables: NvtxGetExportTableFunc_t) -> c_int {
    let Some(get_table) =
        (*tables(NVTX_ETID_CALLBACKS).cast::<NvtxExportTableCallbacks>()).GetModuleFunctionTable
    else {
        return 0;
    };
    for module in [Module::Core, Module::Core2, Module::Sync] {
        let mut table = std::ptr::null_mut();
        get_table(module.id(), &raw mut table, std::ptr::null_mut());
        fill(module, |slot| table.add(slot).read().cast());
    }
    1
}

#[unsafe(no_mangle)]
unsafe extern "system" fn InitializeInjectionNvtxExtension(info: &nvtxExtModuleInfo_t) -> c_int {
    for module in Module::EXTENSIONS
        .into_iter()
        .filter(|module| module.id() == u32::from(info.moduleId))
    {
        fill(module, |slot| {
            (*info.segments).functionSlots.add(slot).cast()
        });
    }
    1
}
