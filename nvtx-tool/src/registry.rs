//! What clients have registered. Every table only grows, takes no lock and never calls the
//! program's allocator. So it is whole after a fork, and out of memory a registration merely fails.
//!
//! A domain's or string's handle is a small number above a base, and is looked up before it is
//! trusted.

use crate::fault::{Fault, OrFault};
use crate::{Category, Domain, clients};
use nvtx_support::{AppendMap, Texts};
use nvtx_sys::{NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

const DOMAIN_HANDLES: usize = 0x1000_0000;
const STRING_HANDLES: usize = 0x2000_0000;
/// How many there can be of either.
const MAX_HANDLES: u32 = 0x1000_0000;

/// A domain's number, as in [`Domain::id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct DomainId(pub u32);

/// Things that a domain knows by number.
pub(crate) struct Table<T: 'static>(AppendMap<(DomainId, u64, T)>);

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        Self(AppendMap::new())
    }

    #[inline]
    pub(crate) fn get(&self, domain: DomainId, id: u64) -> Option<&'static T> {
        self.entry(domain, id).map(|entry| &entry.2)
    }

    #[inline]
    pub(crate) fn entry(&self, domain: DomainId, id: u64) -> Option<&'static (DomainId, u64, T)> {
        self.0
            .get(key(domain, id), |entry| entry.0 == domain && entry.1 == id)
    }

    pub(crate) fn get_or_insert(&self, domain: DomainId, id: u64, value: T) -> Option<&'static T> {
        let matches = |entry: &(DomainId, u64, T)| entry.0 == domain && entry.1 == id;
        self.0
            .try_get_or_insert(key(domain, id), matches, || Some((domain, id, value)))
            .map(|entry| &entry.2)
    }

    /// Adds a value under the id that the client chose, or else under a new one. The first value
    /// under an id stays, since each copy of NVTX may register the same.
    pub(crate) fn add(&self, domain: DomainId, chosen: u64, value: T) -> Option<u64> {
        // Schemas, scopes, clocks and counters all split their ids at the same two numbers.
        static NEXT: AtomicU64 = AtomicU64::new(NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START);
        let is_static = (NVTX_PAYLOAD_SCHEMA_ID_STATIC_START..NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START)
            .contains(&chosen);
        let id = if is_static {
            chosen
        } else {
            NEXT.fetch_add(1, Relaxed)
        };
        self.get_or_insert(domain, id, value).map(|_| id)
    }
}

fn key(domain: DomainId, id: u64) -> u64 {
    id ^ u64::from(domain.0) << 36
}

/// The number of each category's name among the texts.
static CATEGORIES: Table<AtomicU32> = Table::new();
static CATEGORY_CHANGES: AtomicU32 = AtomicU32::new(0);
/// The texts that have been registered in each domain, by their numbers.
static STRINGS: Table<&'static str> = Table::new();
static TEXTS: Texts = Texts::new(MAX_HANDLES);
static DOMAINS: Texts = Texts::new(MAX_HANDLES);
/// The domains that a client made before we came, by the handles that it gave out itself.
static EARLY_DOMAINS: AppendMap<DomainId> = AppendMap::new();

/// The one lasting copy of a text.
pub(crate) fn intern(text: &str) -> Option<&'static str> {
    TEXTS.add(text).map(|(_, text)| text)
}

impl DomainId {
    /// The domain of events that name none.
    pub const GLOBAL: Self = Self(0);

    pub(crate) fn create(name: &str) -> Option<Self> {
        DOMAINS.add(name).map(|(number, _)| Self(number))
    }

    pub(crate) fn handle(self) -> usize {
        DOMAIN_HANDLES + self.0 as usize
    }

    /// An unknown handle is a fault, and stands for the global domain.
    #[inline(always)]
    pub fn of(handle: *mut std::ffi::c_void) -> Self {
        match handle.addr().wrapping_sub(DOMAIN_HANDLES) {
            _ if handle.is_null() => Self::GLOBAL,
            number if number <= DOMAINS.count() as usize => Self(number as u32),
            _ => Self::of_unknown(handle.addr()),
        }
    }

    #[cold]
    #[inline(never)]
    fn of_unknown(handle: usize) -> Self {
        let early = EARLY_DOMAINS.try_get_or_insert(
            handle as u64,
            |_| true,
            || Self::create(clients::early_text(handle)?),
        );
        early
            .copied()
            .or_fault(Fault::UnknownHandle)
            .unwrap_or(Self::GLOBAL)
    }

    /// Empty for the global domain.
    #[inline]
    pub fn name(self) -> &'static str {
        if self == Self::GLOBAL {
            ""
        } else {
            DOMAINS.get(self.0).unwrap_or("")
        }
    }

    #[inline]
    pub(crate) fn decoded(self) -> Domain {
        Domain {
            id: self.0,
            name: self.name(),
        }
    }

    /// The name that a category has in this domain.
    pub fn category_name(self, id: u32) -> Option<&'static str> {
        let named = CATEGORIES
            .get(self, id.into())
            .and_then(|number| TEXTS.get(number.load(Acquire)));
        named.or_else(|| clients::early_category_name(self.name(), id))
    }

    #[inline(always)]
    pub(crate) fn category(self, id: u32) -> Option<Category> {
        (id != 0).then(|| Category {
            id,
            name: self.category_name(id),
        })
    }
}

/// Gives the string's handle.
pub fn register_string(domain: DomainId, text: &str) -> Option<usize> {
    let (number, text) = TEXTS.add(text)?;
    STRINGS
        .get_or_insert(domain, number.into(), text)
        .map(|_| STRING_HANDLES + number as usize)
}

/// A string of another domain's is a fault, but its text is still of use. An unknown one is empty.
#[inline]
pub(crate) fn string(domain: DomainId, handle: usize) -> &'static str {
    let number = u32::try_from(handle.wrapping_sub(STRING_HANDLES)).unwrap_or(0);
    let registered = STRINGS
        .get(domain, number.into())
        .copied()
        .or_else(|| clients::early_text(handle));
    registered
        .or_fault(Fault::UnknownHandle)
        .or_else(|| TEXTS.get(number))
        .unwrap_or("")
}

pub(crate) fn name_category(domain: DomainId, id: u32, name: &str) -> Option<()> {
    let (number, _) = TEXTS.add(name)?;
    if CATEGORIES
        .get_or_insert(domain, id.into(), AtomicU32::new(0))?
        .swap(number, Release)
        != number
    {
        CATEGORY_CHANGES.fetch_add(1, Release);
    }
    Some(())
}

/// A number that changes whenever a category gets a new name.
#[inline(always)]
pub fn category_changes() -> u32 {
    CATEGORY_CHANGES.load(Acquire)
}
