//! A tool linked into an ELF program, found through two weak symbols.
#![allow(unsafe_code)]

pub(super) use chosen::linked_tool;

#[cfg(all(
    any(target_os = "linux", target_os = "android", target_os = "freebsd"),
    any(
        target_arch = "x86",
        target_arch = "x86_64",
        target_arch = "arm",
        target_arch = "aarch64"
    ),
))]
mod chosen {
    use crate::loader::injection::Injection;

    core::arch::global_asm!(
        ".weak InitializeInjectionNvtx2_fnptr",
        ".weak InitializeInjectionNvtxExtension_fnptr"
    );

    unsafe extern "C" {
        static InitializeInjectionNvtx2_fnptr:
            Option<crate::abi::NvtxInitializeInjectionNvtxFunc_t>;
        static InitializeInjectionNvtxExtension_fnptr:
            Option<crate::abi::NvtxExtInitializeInjectionFunc_t>;
    }

    // The references must stay in the object file that holds the `.weak` lines.
    #[inline(never)]
    pub(crate) fn linked_tool() -> Option<Injection> {
        /// The volatile read keeps the optimiser from assuming that a static's address is not null.
        unsafe fn read<T: Copy>(address: *const Option<T>) -> Option<T> {
            // SAFETY: the address is null, or that of a function pointer by the protocol.
            unsafe { *(&raw const address).read_volatile().as_ref()? }
        }
        // SAFETY: whoever defines these symbols makes them a tool's entry points.
        unsafe {
            let core = read(&raw const InitializeInjectionNvtx2_fnptr)?;
            Some(Injection::new(
                core,
                read(&raw const InitializeInjectionNvtxExtension_fnptr),
            ))
        }
    }
}

#[cfg(not(all(
    any(target_os = "linux", target_os = "android", target_os = "freebsd"),
    any(
        target_arch = "x86",
        target_arch = "x86_64",
        target_arch = "arm",
        target_arch = "aarch64"
    ),
)))]
mod chosen {
    pub(crate) fn linked_tool() -> Option<crate::loader::injection::Injection> {
        None
    }
}
