//! The recorder's one thread-local.
//!
//! glibc allocates a loaded library's ordinary thread-locals with `malloc`, at each thread's first
//! use. So the recorder's own library asks for a word of the room that glibc sets aside in every
//! thread. Code that is linked into a program has its thread-locals there anyway.

pub(crate) use chosen::{set_thread_pointer, thread_pointer};

#[cfg(all(
    feature = "library",
    target_os = "linux",
    target_env = "gnu",
    target_arch = "x86_64"
))]
mod chosen {
    use std::arch::{asm, global_asm};

    global_asm!(
        ".pushsection .tbss.nvtx_record_writer,\"awT\",@nobits",
        ".p2align 3",
        ".globl nvtx_record_writer",
        ".hidden nvtx_record_writer",
        "nvtx_record_writer: .zero 8",
        ".popsection",
    );

    #[inline(always)]
    pub(crate) fn thread_pointer() -> *const () {
        let pointer;
        // SAFETY: this reads the word above, as the compiler does for the initial-exec model.
        unsafe {
            asm!(
                "mov {0}, qword ptr [rip + nvtx_record_writer@GOTTPOFF]",
                "mov {0}, qword ptr fs:[{0}]",
                out(reg) pointer,
                options(nostack, readonly, preserves_flags),
            );
        }
        pointer
    }

    pub(crate) fn set_thread_pointer(pointer: *const ()) {
        // SAFETY: this writes the word above.
        unsafe {
            asm!(
                "mov {0}, qword ptr [rip + nvtx_record_writer@GOTTPOFF]",
                "mov qword ptr fs:[{0}], {1}",
                out(reg) _,
                in(reg) pointer.expose_provenance(),
                options(nostack, preserves_flags),
            );
        }
    }
}

#[cfg(not(all(
    feature = "library",
    target_os = "linux",
    target_env = "gnu",
    target_arch = "x86_64"
)))]
mod chosen {
    use std::cell::Cell;

    thread_local! {
        // With no destructor, it works in a thread's last moments too.
        static POINTER: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
    }

    #[inline(always)]
    pub(crate) fn thread_pointer() -> *const () {
        POINTER.get()
    }

    pub(crate) fn set_thread_pointer(pointer: *const ()) {
        POINTER.set(pointer);
    }
}
