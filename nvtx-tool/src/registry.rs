//! What clients have registered. Every table only grows and takes no lock, so it is whole after a
//! fork, and a handle is looked up before it is trusted.

use crate::decode::schema::Type;
use crate::fault::{Fault, OrFault};
use crate::{Category, Domain};
use nvtx_sys::{AppendMap, NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, hash_of};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

/// Things that a domain knows by number.
pub(crate) struct Table<T: 'static>(AppendMap<(u32, u64, T)>);

impl<T> Table<T> {
    const fn new() -> Self {
        Self(AppendMap::new())
    }

    #[inline]
    pub(crate) fn get(&self, domain: Domain, id: u64) -> Option<&T> {
        let entry = self.0.get(id ^ u64::from(domain.id) << 40, |entry| entry.0 == domain.id && entry.1 == id);
        entry.map(|entry| &entry.2)
    }

    fn get_or_insert(&self, domain: Domain, id: u64, make: impl Fn() -> T) -> &T {
        let matches = |entry: &(u32, u64, T)| entry.0 == domain.id && entry.1 == id;
        &self.0.get_or_insert(id ^ u64::from(domain.id) << 40, matches, || (domain.id, id, make())).2
    }

    /// Adds a value under the id that the client chose, or else under a new one. The first value
    /// under an id stays, since each copy of NVTX may register the same.
    pub(crate) fn add(&self, domain: Domain, chosen: u64, value: T) -> u64
    where
        T: Clone,
    {
        // Schemas, scopes, clocks and counters all split their ids at the same two numbers.
        static NEXT: AtomicU64 = AtomicU64::new(NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START);
        let is_static = (NVTX_PAYLOAD_SCHEMA_ID_STATIC_START..NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START).contains(&chosen);
        let id = if is_static { chosen } else { NEXT.fetch_add(1, Relaxed) };
        self.get_or_insert(domain, id, || value.clone());
        id
    }
}

#[derive(Clone)]
pub(crate) struct Counter {
    pub(crate) name: &'static str,
    pub(crate) schema: u64,
    pub(crate) unit: Option<&'static str>,
    pub(crate) limits: (Option<f64>, Option<f64>),
    pub(crate) clock: u64,
}

/// Schemas and enums.
pub(crate) static TYPES: Table<Type> = Table::new();
pub(crate) static SCOPES: Table<&'static str> = Table::new();
/// The `NVTX_TIMESTAMP_TYPE_*` of each registered clock.
pub(crate) static CLOCKS: Table<u64> = Table::new();
pub(crate) static COUNTERS: Table<Counter> = Table::new();

static CATEGORIES: Table<AtomicUsize> = Table::new();
/// The texts that have been registered in each domain, by handle.
static STRINGS: Table<&'static str> = Table::new();
/// Every text by its handle, which is its address.
static TEXTS: AppendMap<&'static str> = AppendMap::new();
static DOMAINS: AppendMap<Domain> = AppendMap::new();

/// The one lasting copy of a text.
pub(crate) fn intern(text: &str) -> &'static str {
    static BY_TEXT: AppendMap<String> = AppendMap::new();
    // The capacity gives even the empty text an address of its own.
    let text =
        BY_TEXT.get_or_insert(hash_of(text), |known| known == text, || String::with_capacity(text.len().max(1)) + text);
    TEXTS.get_or_insert(text.as_ptr().addr() as u64, |_| true, || text)
}

fn handle_of(text: &'static str) -> *mut c_void {
    text.as_ptr().cast_mut().cast()
}

pub(crate) fn create_domain(name: &str) -> (Domain, *mut c_void) {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let name = intern(name);
    let make = || Domain { id: NEXT.fetch_add(1, Relaxed), name };
    (*DOMAINS.get_or_insert(handle_of(name).addr() as u64, |_| true, make), handle_of(name))
}

#[inline(always)]
pub(crate) fn domain(handle: *mut c_void) -> Domain {
    if handle.is_null() {
        return Domain::GLOBAL;
    }
    DOMAINS.get(handle.addr() as u64, |_| true).or_fault(Fault::UnknownHandle).copied().unwrap_or(Domain::GLOBAL)
}

pub(crate) fn register_string(domain: Domain, text: &str) -> *mut c_void {
    let text = intern(text);
    handle_of(STRINGS.get_or_insert(domain, handle_of(text).addr() as u64, || text))
}

/// A string of another domain's is a fault, but its text is still of use.
#[inline]
pub(crate) fn string(domain: Domain, handle: u64) -> Option<&'static str> {
    STRINGS.get(domain, handle).or_fault(Fault::UnknownHandle).or_else(|| TEXTS.get(handle, |_| true)).copied()
}

pub(crate) fn name_category(domain: Domain, id: u32, name: &str) {
    CATEGORIES.get_or_insert(domain, id.into(), AtomicUsize::default).store(handle_of(intern(name)).addr(), Release);
}

#[inline(always)]
pub(crate) fn category(domain: Domain, id: u32) -> Option<Category> {
    let name = || TEXTS.get(CATEGORIES.get(domain, id.into())?.load(Acquire) as u64, |_| true).copied();
    (id != 0).then(|| Category { id, name: name() })
}
