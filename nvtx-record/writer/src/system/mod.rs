//! All that the recorder needs from the operating system, chosen once.

#[cfg(target_os = "linux")]
mod bus_error;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod calls;
#[cfg_attr(unix, path = "unix_file.rs")]
#[cfg_attr(windows, path = "windows_file.rs")]
mod file;
mod table;
mod thread_pointer;

#[cfg(target_os = "linux")]
pub(crate) use bus_error::catch_bus_errors;
pub(crate) use calls::*;
pub use calls::{host_name, is_copy_on_write};
pub(crate) use file::*;
pub(crate) use table::Table;
pub(crate) use thread_pointer::{set_thread_pointer, thread_pointer};

/// Whether the processor says that its cycle counter keeps one rate.
fn claims_steady_cycle_counter() -> bool {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe)]
    // SAFETY: every x86-64 processor has the instruction, and the first leaf says if the second
    // exists.
    return unsafe {
        use std::arch::x86_64::__cpuid;
        __cpuid(0x8000_0000).eax >= 0x8000_0007 && __cpuid(0x8000_0007).edx & 1 << 8 != 0
    };
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether the cycle counter runs at one rate, and in step, on all cores.
///
/// Linux tests that itself, and takes a counter that fails off its list. A virtual machine may
/// prefer its host's clock to a sound counter, but any other choice is a verdict against it.
pub(crate) fn has_steady_cycle_counter() -> bool {
    if !cfg!(target_os = "linux") {
        return claims_steady_cycle_counter();
    }
    let read = |file: &str| {
        std::fs::read_to_string(format!(
            "/sys/devices/system/clocksource/clocksource0/{file}"
        ))
    };
    let is_listed = || {
        read("available_clocksource")
            .is_ok_and(|all| all.split_whitespace().any(|source| source == "tsc"))
    };
    match read("current_clocksource").unwrap_or_default().trim() {
        "tsc" => true,
        "kvm-clock" | "xen" | "hyperv_clocksource_tsc_page" => {
            is_listed() && claims_steady_cycle_counter()
        }
        _ => false,
    }
}
