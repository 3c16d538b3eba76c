//! What the recorder needs to know about the machine.
#![allow(unsafe_code)]

/// Whether the cycle counter runs at one rate, and in step, on all cores.
pub(super) fn has_steady_cycle_counter() -> bool {
    // Linux has tested that itself.
    if let Ok(source) = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource")
        && source.trim() == "tsc"
    {
        return true;
    }
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe)]
    // SAFETY: every x86-64 processor has the instruction, and the first leaf says if the second exists.
    return unsafe {
        use std::arch::x86_64::__cpuid;
        __cpuid(0x8000_0000).eax >= 0x8000_0007 && __cpuid(0x8000_0007).edx & 1 << 8 != 0
    };
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The largest file that the process may write. A byte more would kill it with `SIGXFSZ`.
#[allow(clippy::unnecessary_cast)]
pub(super) fn file_size_limit() -> u64 {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only writes to `limit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) } == 0 && limit.rlim_cur != libc::RLIM_INFINITY
        {
            return limit.rlim_cur as u64;
        }
    }
    u64::MAX
}

/// The name that the system has for this thread, if it keeps one that is cheap to ask for.
pub(super) fn thread_name() -> String {
    #[allow(unused_mut)]
    let mut name = [0_u8; 17];
    #[cfg(target_os = "linux")]
    // SAFETY: the call writes at most 16 bytes.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
    }
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

/// Takes all of a mapping's page faults at once, which is much cheaper than one by one. It fails
/// where a store would have raised `SIGBUS`; kernels before 5.14 just do not know the request.
#[allow(unused_variables)]
pub(super) fn prefault(map: &memmap2::MmapMut) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Err(error) = map.advise(memmap2::Advice::PopulateWrite)
        && error.raw_os_error() == Some(libc::EFAULT)
    {
        return Err(error);
    }
    Ok(())
}
