//! The memory that an event's pointers and offsets may lead to.

use super::array;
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
    /// One of the payloads, if its size is stated.
    pub(super) fn payload(&self, index: usize) -> Option<(u64, &'a [u8])> {
        let data = self
            .list
            .get(index)
            .filter(|data| data.size <= isize::MAX as usize && !data.payload.is_null())?;
        // SAFETY: it is a payload of this event.
        Some((data.schemaId, unsafe {
            array(data.payload.cast(), data.size)
        }))
    }

    /// The bytes from an address to the end of the payload or the flexible data that it lies in.
    pub(super) fn at(&self, address: usize) -> Option<&'a [u8]> {
        let payloads = (0..self.list.len()).filter_map(|index| Some(self.payload(index)?.1));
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
