//! `nvToolsExt` as a C library: each of the 105 NVTX functions, exported under its C name.
#![allow(non_snake_case, unsafe_code)]

use core::ffi::{c_char, c_int, c_void};
use nvtx_sys::*;

macro_rules! export {
    ($($module:ident $abi:literal {
        $($(#[$doc:meta])* $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;)*
    })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($arg: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the C function's contract, which is this one's too.
            unsafe { nvtx_sys::$name($($arg),*) }
        }
    )*)*};
}

with_function_table!(export);
