//! Entries whose values lie somewhere else: at an offset, or behind a pointer.

use super::{Member, Reader};
use crate::decode::array;
use crate::decode::memory::from_address;
use crate::decode::schema::MAX_NESTING;
use crate::decode::types::{Storage, Type};
use crate::decode::visitor::Visitor;
use crate::{Unsupported, text};
use nvtx_sys::*;

impl<'a> Reader<'a> {
    /// Follows an offset, or an address. The latter must lead into the event's own memory, unless
    /// the client asked for a copy and so vouches for it. Any other stays an address.
    #[inline(never)]
    pub(super) fn elsewhere(
        &self,
        member: Member<'a>,
        visitor: &mut dyn Visitor<'a>,
    ) -> Option<()> {
        let (word, after) = member.bytes.split_first_chunk()?;
        let (entry, word) = (member.entry, usize::from_ne_bytes(*word));
        let in_event = |address| {
            from_address(self.base, address).or_else(|| self.memory.at(self.domain, address))
        };
        let bytes = match entry.storage {
            Storage::OffsetFromBase if self.memory.flexible.is_some() => {
                self.memory.in_flexible(word)?
            }
            Storage::OffsetFromBase => self.base.get(word..)?,
            Storage::OffsetFromHere => {
                let address = after.as_ptr().addr().wrapping_add(word);
                // An empty array may lie at the very end.
                let at_end = (word == after.len()).then(|| &after[word..]);
                in_event(address)
                    .or(at_end)
                    .or_else(|| self.memory.in_flexible(word))?
            }
            _ => match in_event(word)
                .or_else(|| self.vouched_for(member, word))
                .filter(|_| self.kind_of(entry).is_some())
            {
                Some(bytes) => bytes,
                None => {
                    (word != 0).then(|| self.meet(Unsupported::Pointer));
                    visitor.address(entry.name, word);
                    return Some(());
                }
            },
        };
        let more = if self.is_for_length {
            0
        } else {
            bytes.len().saturating_sub(self.largest_elsewhere.get())
        };
        self.largest_elsewhere
            .set(self.largest_elsewhere.get() + more);
        let credit = more.saturating_mul(MAX_NESTING);
        self.budget.set(self.budget.get().saturating_add(credit));
        self.embedded(Member { bytes, ..member }, visitor).map(drop)
    }

    /// The bytes that the client asked to have copied, if their extent is known.
    fn vouched_for(&self, member: Member<'a>, address: usize) -> Option<&'a [u8]> {
        let (entry, kind) = (member.entry, self.kind_of(member.entry)?);
        if address == 0 || entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY == 0 {
            return None;
        }
        let pointer = std::ptr::with_exposed_provenance::<u8>(address);
        let (element, is_text) = if let Type::Text { unit } = kind {
            (unit, true)
        } else {
            (kind.fixed_size()?, false)
        };
        let is_terminated =
            is_text || entry.array_form() == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED;
        // SAFETY: the flag is the client's word that the value is there.
        unsafe {
            let size = match self.len_of(member, kind)? {
                Some(len) => len.checked_mul(element)?,
                None if is_terminated => text::terminated(pointer, element).len() + element,
                None => element,
            };
            Some(array(pointer, size))
        }
    }
}
