//! The clients in this process that are built on our `nvtx-sys`, and what they offer beyond NVTX.
#![allow(unsafe_code)]

use nvtx_sys::__private::extension::{ClientTable, Header, Text};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};

/// Each copy of the crate is a client of its own. Further ones are served, but not asked anything.
static TABLES: [AtomicPtr<ClientTable>; 32] = [const { AtomicPtr::new(null_mut()) }; 32];
/// How many calls are using the tables.
static READERS: AtomicU32 = AtomicU32::new(0);

/// # Safety
/// `header` must be null, or begin a client's table that lasts until it is removed.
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

/// Forgets a client that is about to be unloaded, and waits for the calls that are using it.
pub fn remove_client(header: *const Header) {
    /// A forked child may have inherited a count that no thread of its own will take back.
    const TIMEOUT_MS: u32 = 200;
    for place in &TABLES {
        let _ = place.compare_exchange(header.cast_mut().cast(), null_mut(), SeqCst, SeqCst);
    }
    let mut attempts = 0;
    while READERS.load(SeqCst) > 0 && nvtx_support::sync::pause(&mut attempts, TIMEOUT_MS) {}
}

/// Asks each client that is of this release, until one answers.
fn find_answer<T>(mut ask: impl FnMut(&ClientTable) -> Option<T>) -> Option<T> {
    READERS.fetch_add(1, SeqCst);
    // SAFETY: `add`'s contract, and `remove_client` waits for us.
    let answer = TABLES
        .iter()
        .find_map(|place| ask(unsafe { place.load(SeqCst).as_ref() }?));
    READERS.fetch_sub(1, SeqCst);
    answer
}

/// Passes on the table of each client that is of this release.
pub fn for_each_client(tell: impl Fn(&ClientTable)) {
    find_answer(|client| {
        tell(client);
        None::<()>
    });
}

/// Writes the first name for this thread that a client has, and gives its length: 0 if none has
/// one.
fn thread_name(
    buffer: &mut [u8],
    question: fn(&ClientTable) -> unsafe extern "C" fn(*mut u8, usize) -> usize,
) -> usize {
    let ask = |client: &ClientTable| {
        // SAFETY: the pointer and size are those of one buffer.
        let len = unsafe { question(client)(buffer.as_mut_ptr(), buffer.len()) };
        (len > 0).then_some(len)
    };
    find_answer(ask).unwrap_or(0)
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
    find_answer(|client| str::from_utf8(unsafe { ask(client).bytes() }?).ok())
}

pub(crate) fn early_category_name(domain: &str, id: u32) -> Option<&'static str> {
    // SAFETY: the domain's name lives through the call.
    first_answer(|client| unsafe { (client.early_category_name)(Text::of(domain.as_bytes()), id) })
}

pub(crate) fn early_text(handle: usize) -> Option<&'static str> {
    first_answer(|client| (client.early_text)(handle))
}
