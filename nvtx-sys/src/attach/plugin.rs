//! Lets a plugin that holds this code be unloaded at any time, and never under the helper thread.
//!
//! Only `dlopen` can keep a library loaded, and it waits for the loader's lock. A call site must not
//! wait for that. Nor may the helper: the plugin could be unloaded meanwhile, and `dlopen` would
//! return into nothing. So a thread that runs none of our code takes the reference. Its routine is
//! the C library's `setcontext`, with a context that calls `dlopen` and then `pthread_exit`.

use crate::extension;

#[cfg(not(nvtx_disable))]
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

/// It runs at exit too, when other threads may go on making events.
#[cfg_attr(nvtx_disable, expect(dead_code))]
extern "C" fn on_unload() {
    if let Some(recorder) = extension::recorder() {
        (recorder.disconnect)((&raw const extension::CLIENT).cast());
    }
}

pub(super) use chosen::{keep_loaded, release_when_thread_ends};

#[cfg(all(
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
))]
mod chosen {
    use core::ffi::{CStr, c_char, c_int, c_void};
    use core::mem::{transmute, zeroed};
    use core::ptr::{NonNull, null_mut};
    use core::sync::atomic::{AtomicPtr, Ordering::*};
    use nvtx_support::os;

    const ONLY_IF_LOADED: c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    /// How long a call site waits for the reference.
    const TIMEOUT_NS: libc::c_long = 2_000_000;
    const STACK_SIZE: usize = 256 << 10;

    /// The name under which the loader knows this library. Null in the main program.
    static NAME: AtomicPtr<c_char> = AtomicPtr::new(null_mut());
    /// The attempt to take a reference that is under way, if any.
    static ATTEMPT: AtomicPtr<Attempt> = AtomicPtr::new(null_mut());

    /// It has pages of its own, which outlast the plugin if need be.
    #[repr(C, align(16))]
    struct Attempt {
        stack: [u8; STACK_SIZE],
        open: libc::ucontext_t,
        exit: libc::ucontext_t,
        name: [u8; 4096],
        thread: libc::pthread_t,
        process: u32,
    }

    #[cfg(not(nvtx_disable))]
    #[used]
    #[unsafe(link_section = ".init_array")]
    static ON_LOAD: extern "C" fn() = note_name;

    /// `dladdr` takes the loader's lock, which this thread has now.
    #[cfg_attr(nvtx_disable, allow(dead_code))]
    extern "C" fn note_name() {
        unsafe extern "C" {
            static __ehdr_start: u8;
        }
        // SAFETY: `Dl_info` is pointers, and `dladdr` fills it with strings that last as long as
        // this library.
        unsafe {
            // The main program's headers follow the start of its file.
            let headers = libc::getauxval(libc::AT_PHDR) as usize;
            let is_main_program = headers.wrapping_sub((&raw const __ehdr_start).addr()) < 4096;
            let mut about: libc::Dl_info = zeroed();
            if !is_main_program && libc::dladdr(note_name as *const c_void, &raw mut about) != 0 {
                NAME.store(about.dli_fname.cast_mut(), Relaxed);
            }
        }
    }

    /// Takes a reference to this library for the helper. False if that needs more time. One thread
    /// calls this at a time, with its signals blocked.
    pub(in crate::attach) fn keep_loaded() -> Result<bool, c_int> {
        let name = NAME.load(Relaxed);
        if name.is_null() {
            return Ok(true);
        }
        // SAFETY: the name is the loader's, and an attempt stays mapped until its thread is joined.
        unsafe {
            let mut attempt = ATTEMPT.load(Relaxed);
            if attempt.is_null() || (*attempt).process != os::process_id() {
                attempt = begin_attempt(CStr::from_ptr(name))?;
                ATTEMPT.store(attempt, Relaxed);
            }
            let mut deadline: libc::timespec = zeroed();
            libc::clock_gettime(libc::CLOCK_REALTIME, &raw mut deadline);
            deadline.tv_nsec = (deadline.tv_nsec + TIMEOUT_NS).min(999_999_999);
            let (mut cancel_state, thread) = (0, (*attempt).thread);
            pthread_setcancelstate(1, &mut cancel_state);
            let joined = libc::pthread_timedjoin_np(thread, null_mut(), &raw const deadline);
            pthread_setcancelstate(cancel_state, &mut 0);
            if joined != 0 {
                return Ok(false);
            }
            ATTEMPT.store(null_mut(), Relaxed);
            os::unmap_pages(NonNull::new_unchecked(attempt.cast()), size_of::<Attempt>());
        }
        Ok(true)
    }

    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }

    fn begin_attempt(name: &CStr) -> Result<*mut Attempt, c_int> {
        let pages = os::map_pages(size_of::<Attempt>()).ok_or(libc::ENOMEM)?;
        // SAFETY: zeros are a valid `Attempt`. glibc passes whole pointers to a context's function,
        // and each function gets the arguments of its real signature. The two never run at once, so
        // each has half of the stack.
        unsafe {
            let attempt = pages.cast::<Attempt>().as_mut();
            let name = name.to_bytes();
            let len = name.len().min(attempt.name.len() - 1);
            attempt.name[..len].copy_from_slice(&name[..len]);
            attempt.process = os::process_id();
            let (stacks, _) = attempt.stack.as_chunks_mut::<{ STACK_SIZE / 2 }>();
            for (context, stack) in [&mut attempt.open, &mut attempt.exit]
                .into_iter()
                .zip(stacks)
            {
                libc::getcontext(context);
                context.uc_stack.ss_sp = stack.as_mut_ptr().cast();
                context.uc_stack.ss_size = stack.len();
            }
            let as_routine = transmute::<*const (), extern "C" fn()>;
            attempt.open.uc_link = &raw mut attempt.exit;
            let (dlopen, exit) = (libc::dlopen as *const (), libc::pthread_exit as *const ());
            let name = attempt.name.as_ptr();
            libc::makecontext(
                &raw mut attempt.open,
                as_routine(dlopen),
                2,
                name,
                ONLY_IF_LOADED,
            );
            libc::makecontext(
                &raw mut attempt.exit,
                as_routine(exit),
                1,
                null_mut::<c_void>(),
            );

            let routine = transmute::<*const (), os::ThreadRoutine>(libc::setcontext as *const ());
            match os::spawn_bare_thread(routine, (&raw mut attempt.open).cast(), STACK_SIZE) {
                Ok(thread) => (&raw mut attempt.thread).write(thread),
                Err(error) => {
                    os::unmap_pages(pages, size_of::<Attempt>());
                    return Err(error);
                }
            }
        }
        Ok(pages.as_ptr().cast())
    }

    /// Gives the reference back once this thread has left our code: `dlclose` is made the
    /// destructor of a thread-specific value.
    pub(in crate::attach) fn release_when_thread_ends() {
        static KEY: core::sync::atomic::AtomicU32 = core::sync::atomic::AtomicU32::new(u32::MAX);
        let name = NAME.load(Relaxed);
        if name.is_null() {
            return;
        }
        // SAFETY: the name is the loader's. `dlclose` takes one pointer, as a destructor does.
        unsafe {
            if KEY.load(Relaxed) == u32::MAX {
                type Destructor = unsafe extern "C" fn(*mut c_void);
                let close = transmute::<*const (), Destructor>(libc::dlclose as *const ());
                libc::pthread_key_create(KEY.as_ptr(), Some(close));
            }
            // This second reference is only to learn the handle.
            let handle = libc::dlopen(name, ONLY_IF_LOADED);
            if !handle.is_null() {
                libc::dlclose(handle);
                libc::pthread_setspecific(KEY.load(Relaxed), handle);
            }
        }
    }
}

/// musl never unloads a library. On other processors we keep this one loaded.
#[cfg(not(all(
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
)))]
mod chosen {
    pub(in crate::attach) fn keep_loaded() -> Result<bool, core::ffi::c_int> {
        Ok(true)
    }

    pub(in crate::attach) fn release_when_thread_ends() {
        nvtx_support::os::pin_this_library();
    }
}
