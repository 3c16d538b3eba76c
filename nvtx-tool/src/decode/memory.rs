//! The memory that an event's pointers and offsets may lead to.

use super::array;
use super::types::Type;
use crate::registry::DomainId;
use crate::text::terminated;
use nvtx_sys::nvtxPayloadData_t;

/// Made only by `Payloads`, whose contract covers the list.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory<'a> {
    /// All of the event's payloads.
    pub(super) list: &'a [nvtxPayloadData_t],
    pub(super) flexible: Option<Flexible<'a>>,
}

/// The flexible data of a batch: its usable bytes, and how far after `flexData` they begin.
#[derive(Clone, Copy)]
pub(crate) struct Flexible<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) offset: usize,
}

/// The bytes from an address on, if it lies among these.
pub(super) fn from_address(bytes: &[u8], address: usize) -> Option<&[u8]> {
    bytes
        .get(address.checked_sub(bytes.as_ptr().addr())?..)
        .filter(|rest| !rest.is_empty())
}

impl<'a> Memory<'a> {
    /// One of the payloads with its type's id, if its size is stated or follows from that type.
    pub(super) fn payload(&self, domain: DomainId, index: usize) -> Option<(u64, &'a [u8])> {
        let data = self
            .list
            .get(index)
            .filter(|data| !data.payload.is_null())?;
        let size = match data.size {
            usize::MAX => match Type::of(domain, data.schemaId)? {
                // SAFETY: it is a payload of this event, and a string has a terminator.
                Type::Text { unit } => unsafe {
                    terminated(data.payload.cast(), unit).len() + unit
                },
                kind => kind.fixed_size()?,
            },
            size if size <= isize::MAX as usize => size,
            _ => return None,
        };
        // SAFETY: it is a payload of this event.
        Some((data.schemaId, unsafe { array(data.payload.cast(), size) }))
    }

    /// The bytes from an address to the end of the payload or the flexible data that it lies in.
    pub(super) fn at(&self, domain: DomainId, address: usize) -> Option<&'a [u8]> {
        let payloads =
            (0..self.list.len()).filter_map(|index| Some(self.payload(domain, index)?.1));
        payloads
            .chain(self.flexible.map(|flexible| flexible.bytes))
            .find_map(|bytes| from_address(bytes, address))
    }

    /// The bytes from an offset on, which counts from `flexData`.
    pub(super) fn in_flexible(&self, offset: usize) -> Option<&'a [u8]> {
        self.flexible
            .and_then(|flexible| flexible.bytes.get(offset.checked_sub(flexible.offset)?..))
    }
}
