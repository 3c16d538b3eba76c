//! Lets a store to a mapped file succeed when its file system has refused the page.
//!
//! A copy-on-write file system needs new space each time that a page is written again. When it has
//! none, the store raises `SIGBUS`, though the page was backed when its chunk was claimed.

use super::file::{page_size, populate};
use nvtx_support::os::{ErrnoGuard, process_id};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::*};

/// Given the address that faulted. Says whether it was ours, and the store may be tried again.
pub(crate) type Rescue = fn(*mut u8) -> bool;

/// Ours, and what the program did with the signal before.
static HANDLERS: OnceLock<(Rescue, libc::sigaction)> = OnceLock::new();

/// Has `rescue` see each `SIGBUS` from now on, unless the program sets a handler of its own later.
pub(crate) fn catch_bus_errors(rescue: Rescue) {
    // SAFETY: an action may be zeros, the calls use only these two, and `handle` fits the flags.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &raw mut before);
        if HANDLERS.set((rescue, before)).is_ok() {
            ours.sa_sigaction = handle as *const () as usize;
            // The rescue writes to the log's header, which may fault too. A signal stack has no room
            // for that, so the thread's own is used.
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER;
            libc::sigaction(libc::SIGBUS, &raw const ours, null_mut());
        }
    }
}

extern "C" fn handle(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let _errno = ErrnoGuard::new();
    let Some((rescue, before)) = HANDLERS.get() else {
        return;
    };
    // SAFETY: the kernel passes the signal's details, which have an address for this code.
    unsafe {
        let code = (*info).si_code;
        if code == libc::BUS_ADRERR && rescue((*info).si_addr().cast()) {
            return;
        }
        // It is the program's. A fault comes again by itself, and any other signal has to be sent.
        libc::sigaction(libc::SIGBUS, before, null_mut());
        if !(libc::BUS_ADRALN..=libc::BUS_MCEERR_AR).contains(&code) {
            libc::raise(libc::SIGBUS);
        }
    }
}

/// Puts a private copy in place of the page with this address, if that cannot be written. Says
/// whether a store is worth trying again.
///
/// # Safety
/// The page must be of a mapped log, and stay so. Signals must be blocked.
pub(crate) unsafe fn make_page_private(address: *mut u8) -> bool {
    /// The process in which a thread is at it. A second copy would undo the stores to the first.
    static COPYING: AtomicU32 = AtomicU32::new(0);
    if COPYING.swap(process_id(), Acquire) == process_id() {
        return true;
    }
    let size = page_size();
    let page = address.wrapping_sub(address.addr() % size);
    // SAFETY: the caller's contract. No thread can write to the page until the copy is in place.
    let is_writable = unsafe {
        populate(page, size).is_ok()
            || nvtx_support::os::map_pages(size).is_some_and(|copy| {
                copy.as_ptr().copy_from_nonoverlapping(page, size);
                let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                libc::mremap(copy.as_ptr().cast(), size, size, flags, page) != libc::MAP_FAILED
            })
    };
    COPYING.store(0, Release);
    is_writable
}
