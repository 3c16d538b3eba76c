//! Lets a store to a mapped file succeed when its file system has refused the page.
//!
//! A copy-on-write file system needs new space each time that a page is written again. When it has
//! none, the store raises `SIGBUS`, though the page was backed when its chunk was claimed.

use nvtx_support::os::ErrnoGuard;
use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Given the address that faulted. Says whether it was ours, and the store may be tried again. It
/// must not touch the log, and may run on a small signal stack.
pub(crate) type Rescue = fn(*mut u8) -> bool;

type PlainHandler = extern "C" fn(c_int);
type DetailedHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Ours, and what the program did with the signal before.
static HANDLERS: OnceLock<(Rescue, libc::sigaction)> = OnceLock::new();

/// Has `rescue` see each `SIGBUS` from now on, unless the program sets a handler of its own later.
pub(crate) fn catch_bus_errors(rescue: Rescue) {
    // SAFETY: an action may be zeros, the calls use only these two, and `handle` fits the flags.
    unsafe {
        let mut before: libc::sigaction = zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &raw mut before);
        if HANDLERS.set((rescue, before)).is_ok() {
            // The program's handler is to run with the mask and on the stack that it asked for.
            let mut ours = before;
            ours.sa_sigaction = handle as DetailedHandler as usize;
            ours.sa_flags = before.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
            libc::sigaction(libc::SIGBUS, &raw const ours, null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some((rescue, before)) = HANDLERS.get() else {
        return;
    };
    // SAFETY: the kernel passes the signal's details, which have an address for this code. The
    // flags of the program's handler say which kind it is.
    unsafe {
        let (errno, code) = (ErrnoGuard::new(), (*info).si_code);
        if code == libc::BUS_ADRERR && rescue((*info).si_addr().cast()) {
            return;
        }
        drop(errno);
        let is_fault = (libc::BUS_ADRALN..=libc::BUS_MCEERR_AR).contains(&code);
        let has_flag = |flag| before.sa_flags & flag != 0;
        let handler = before.sa_sigaction;
        if handler == libc::SIG_IGN && !is_fault {
            return;
        }
        if matches!(handler, libc::SIG_DFL | libc::SIG_IGN) || has_flag(libc::SA_RESETHAND) {
            // A fault comes again by itself, and any other signal has to be sent.
            libc::sigaction(signal, before, null_mut());
            if !is_fault {
                libc::raise(signal);
            }
        } else if has_flag(libc::SA_SIGINFO) {
            transmute::<usize, DetailedHandler>(handler)(signal, info, context);
        } else {
            transmute::<usize, PlainHandler>(handler)(signal);
        }
    }
}
