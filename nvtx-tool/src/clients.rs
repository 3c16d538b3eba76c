//! The clients in this process that are built on our `nvtx-sys`, and what they offer beyond NVTX.
#![allow(unsafe_code)]

use nvtx_sys::__private::extension::{ClientTable, Header, Text};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::*};

/// Each copy of the crate is a client of its own. Further ones are served, but not asked anything.
static TABLES: [AtomicPtr<ClientTable>; 32] = [const { AtomicPtr::new(null_mut()) }; 32];

/// # Safety
/// `header` must be null, or begin a client's table that is never freed.
pub(crate) unsafe fn add(header: *const Header) {
    // SAFETY: the caller's contract.
    let Some(table) = (unsafe { Header::check::<ClientTable>(header) }) else {
        return;
    };
    let table = std::ptr::from_ref(table).cast_mut();
    for place in &TABLES {
        if place
            .compare_exchange(null_mut(), table, Release, Relaxed)
            .is_ok()
        {
            return;
        }
    }
}

/// The table of each client that is of this release.
pub fn client_tables() -> impl Iterator<Item = &'static ClientTable> {
    // SAFETY: `add`'s contract.
    TABLES
        .iter()
        .map_while(|place| unsafe { place.load(Acquire).as_ref() })
}

/// Writes the first name for this thread that a client has, and gives its length: 0 if none has
/// one.
fn thread_name(
    buffer: &mut [u8],
    question: fn(&ClientTable) -> unsafe extern "C" fn(*mut u8, usize) -> usize,
) -> usize {
    // SAFETY: the pointer and size are those of one buffer.
    let ask = |client: &ClientTable| unsafe { question(client)(buffer.as_mut_ptr(), buffer.len()) };
    client_tables().map(ask).find(|&len| len > 0).unwrap_or(0)
}

/// The name that Rust's std has for this thread.
pub fn rust_thread_name(buffer: &mut [u8]) -> usize {
    thread_name(buffer, |client| client.rust_thread_name)
}

/// The name that this thread was given before there was a tool.
pub fn early_thread_name(buffer: &mut [u8]) -> usize {
    thread_name(buffer, |client| client.early_thread_name)
}

fn first_answer(ask: impl Fn(&ClientTable) -> Text) -> Option<&'static str> {
    // SAFETY: a text that a client answers with lasts.
    client_tables().find_map(|client| str::from_utf8(unsafe { ask(client).bytes() }?).ok())
}

pub(crate) fn early_category_name(domain: &str, id: u32) -> Option<&'static str> {
    // SAFETY: the domain's name lives through the call.
    first_answer(|client| unsafe { (client.early_category_name)(Text::of(domain.as_bytes()), id) })
}

pub(crate) fn early_text(handle: usize) -> Option<&'static str> {
    first_answer(|client| (client.early_text)(handle))
}
