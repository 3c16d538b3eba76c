//! Whether a tool has left the file that asks us to consult the CUDA driver.

/// The CUDA driver's library.
pub const CUDA_DRIVER: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn offers_tool() -> bool {
    use core::ffi::CStr;
    use nvtx_support::{os, scratch};
    // SAFETY: the path is a C string.
    let exists = |path: &CStr| unsafe { libc::access(path.as_ptr(), libc::F_OK) } == 0;
    // SAFETY: the call takes nothing.
    let is_root = || unsafe { libc::geteuid() } == 0;
    // On most machines one look shows that neither of the system's files is there.
    if exists(c"/run/nvidia/nvtx")
        && (exists(c"/run/nvidia/nvtx/nvtx-cuda.yaml")
            || is_root() && exists(c"/run/nvidia/nvtx/user.0/nvtx-cuda.yaml"))
    {
        return true;
    }
    let Some(folder) = super::environment::variable("XDG_RUNTIME_DIR") else {
        return false;
    };
    let path = [folder.as_encoded_bytes(), b"/nvidia/nvtx/nvtx-cuda.yaml\0"];
    let is_there = |path: &[u8]| CStr::from_bytes_until_nul(path).is_ok_and(exists);
    scratch::with_joined(&path, is_there) == Some(true) && !is_root() && !os::is_privileged()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn offers_tool() -> bool {
    let has = |variable, file| {
        let folder = super::environment::variable(variable);
        folder.is_some_and(|folder| std::path::Path::new(&folder).join(file).exists())
    };
    cfg!(windows)
        && (has(
            "ProgramFiles",
            r"NVIDIA Corporation\NVTX\runtime\nvtx-cuda.yaml",
        ) || has("LOCALAPPDATA", r"NVIDIA Corporation\NVTX\nvtx-cuda.yaml"))
}
