//! Names that were given while there was no tool, kept for one of ours that attaches later.
//!
//! Nothing is replayed, which could pause the attaching thread for long. The tool asks for each
//! name when it first needs it (`client`).

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use nvtx_support::{AppendMap, Texts, cut_text, hash_of, os};

/// The C library's handles for domains and strings that were made early are numbers above this.
const HANDLES: usize = 0x6000_0000;
const MAX_THREAD_NAME: usize = 128;
const MAX_NAMED: u32 = 1 << 16;

static TEXTS: Texts = Texts::new(1 << 18);
/// Each key and the number of its name.
static NAMED: AppendMap<(Key, AtomicU32)> = AppendMap::new();
static NAMED_COUNT: AtomicU32 = AtomicU32::new(0);
/// Until it is set, nobody touches the thread-local, which a loaded library may have to allocate.
static IS_ANY_THREAD_NAMED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// It ends with its thread, whose id may then go to another.
    static OWN_NAME: Cell<(u8, [u8; MAX_THREAD_NAME])> = const {
        Cell::new((0, [0; MAX_THREAD_NAME]))
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Key {
    /// The hash of its domain's name, and its id.
    Category(u64, u32),
    Thread(u32),
}

fn remember(key: Key, name: &str) -> Option<()> {
    let (number, _) = TEXTS.add(name)?;
    let make = || (NAMED_COUNT.fetch_add(1, Relaxed) < MAX_NAMED).then(|| (key, AtomicU32::new(0)));
    NAMED
        .try_get_or_insert(hash_of(key), |entry| entry.0 == key, make)?
        .1
        .store(number, Release);
    Some(())
}

fn recall(key: Key) -> Option<&'static str> {
    let is_any = NAMED_COUNT.load(Relaxed) > 0;
    TEXTS.get(
        is_any
            .then(|| NAMED.get(hash_of(key), |entry| entry.0 == key))??
            .1
            .load(Acquire),
    )
}

/// The global domain's name is empty.
pub fn name_category(domain: &str, id: u32, name: &str) {
    remember(Key::Category(hash_of(domain.as_bytes()), id), name);
}

pub(crate) fn category_name(domain: &[u8], id: u32) -> Option<&'static str> {
    recall(Key::Category(hash_of(domain), id))
}

/// Keeps the calling thread's name.
pub fn name_own_thread(name: &str) {
    let (name, mut bytes) = (cut_text(name, MAX_THREAD_NAME), [0; MAX_THREAD_NAME]);
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    OWN_NAME.set((name.len() as u8, bytes));
    IS_ANY_THREAD_NAMED.store(true, Relaxed);
}

/// Keeps the name of the thread with this id.
pub fn name_thread(thread: u32, name: &str) {
    if thread == os::thread_id() {
        name_own_thread(name)
    } else {
        _ = remember(Key::Thread(thread), name)
    }
}

/// Passes on the calling thread's name, which is empty if it was given none.
pub(crate) fn with_own_name<R>(then: impl FnOnce(&str) -> R) -> R {
    let own = IS_ANY_THREAD_NAMED
        .load(Relaxed)
        .then(|| OWN_NAME.get())
        .filter(|&(len, _)| len > 0);
    let own = own
        .as_ref()
        .and_then(|(len, bytes)| str::from_utf8(&bytes[..usize::from(*len)]).ok());
    then(
        own.or_else(|| recall(Key::Thread(os::thread_id())))
            .unwrap_or(""),
    )
}

/// A handle that stands for a domain's name or a registered string, or 0 if there is no buffer.
pub fn handle_for(text: &str) -> usize {
    TEXTS
        .add(text)
        .map_or(0, |(number, _)| HANDLES + number as usize)
}

/// The text behind a handle that was given out with no tool.
pub fn text_of(handle: usize) -> Option<&'static str> {
    TEXTS.get(handle.checked_sub(HANDLES)?.try_into().ok()?)
}
