//! `nvToolsExt` as a C library: each of the 105 NVTX functions, exported under its C name.
#![allow(non_snake_case, unsafe_code)]

mod early;

use core::ffi::{c_char, c_int, c_void};
use nvtx_sys::__private::unpaired;
use nvtx_sys::*;

/// Makes a call, and keeps the name in it if there is no tool to take that.
macro_rules! keeping_names {
    (nvtxDomainCreateA, $call:expr, $name:ident) => { early::handle($call, $name) };
    (nvtxDomainCreateW, $call:expr, $name:ident) => { early::handle($call, $name) };
    (nvtxDomainRegisterStringA, $call:expr, $domain:ident, $text:ident) => {
        early::handle($call, $text)
    };
    (nvtxDomainRegisterStringW, $call:expr, $domain:ident, $text:ident) => {
        early::handle($call, $text)
    };
    (nvtxNameCategoryA, $($rest:tt)*) => { keeping_names!(@global $($rest)*) };
    (nvtxNameCategoryW, $($rest:tt)*) => { keeping_names!(@global $($rest)*) };
    (nvtxDomainNameCategoryA, $($rest:tt)*) => { keeping_names!(@first name_category, $($rest)*) };
    (nvtxDomainNameCategoryW, $($rest:tt)*) => { keeping_names!(@first name_category, $($rest)*) };
    (nvtxNameOsThreadA, $($rest:tt)*) => { keeping_names!(@first name_thread, $($rest)*) };
    (nvtxNameOsThreadW, $($rest:tt)*) => { keeping_names!(@first name_thread, $($rest)*) };
    (@global $call:expr, $($argument:expr),*) => {
        keeping_names!(@first name_category, $call, core::ptr::null_mut(), $($argument),*)
    };
    (@first $keep:ident, $call:expr, $($argument:expr),*) => {{
        early::$keep($($argument),*);
        $call
    }};
    ($other:ident, $call:expr, $($argument:ident),*) => { $call };
}

macro_rules! export {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($arg: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the C function's contract, which is this one's too.
            unsafe { keeping_names!($name, unpaired::$name($($arg),*), $($arg),*) }
        }
    )*)*};
}

with_function_table!(export);
