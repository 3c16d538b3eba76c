//! Copies the schemas that a client registers, and works out what it can of their layout.

use super::roles::Role;
use super::semantics::Semantics;
use super::types::{Entry, Layout, Schema, Storage, TYPES, Type};
use super::{array, read};
use crate::decode::counter::Counter;
use crate::fault::OrFault;
use crate::registry::DomainId;
use crate::text;
use crate::{Fault, Unsupported};
use nvtx_support::arena;
use nvtx_sys::*;

/// A chain of schemas could overflow the stack.
pub(super) const MAX_NESTING: usize = 16;
const MAX_ENTRIES: usize = 1 << 16;
/// The bits of an entry's flags that the header gives a meaning.
const KNOWN_FLAGS: u64 = 0x7F7E;
/// The bits of a schema's flags that say what sort of event it describes.
const EVENT_KIND: u64 = 0xF << 3;

/// Gives the schema's id. If it cannot be used, the reason is counted.
pub(crate) unsafe fn register(
    domain: DomainId,
    from: *const nvtxPayloadSchemaAttr_t,
) -> Option<u64> {
    // SAFETY: the module's contract.
    let given = masked(unsafe { read(from) }?).or_fault(Fault::BadPayload)?;
    let layout = match given.r#type {
        NVTX_PAYLOAD_SCHEMA_TYPE_STATIC => Layout::Static,
        NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC => Layout::Dynamic,
        NVTX_PAYLOAD_SCHEMA_TYPE_UNION => Layout::Union,
        NVTX_PAYLOAD_SCHEMA_TYPE_UNION_WITH_INTERNAL_SELECTOR => Layout::UnionWithInternalSelector,
        _ => return refuse(Unsupported::SchemaType),
    };
    if given.numEntries > MAX_ENTRIES {
        return refuse(Unsupported::SchemaSize);
    }
    // SAFETY: the module's contract.
    let given_entries = Some(unsafe { array(given.entries, given.numEntries) })
        .filter(|entries| !entries.is_empty())?;
    // SAFETY: the module's contract.
    let copy = |index| unsafe { copy_entry(domain, &given_entries[index], layout, index) };
    let entries = arena::keep_slice(given_entries.len(), copy)?;
    let holds_itself = |entry: &Entry| {
        entry.kind.is_none() && entry.storage == Storage::Embedded && entry.code == given.schemaId
    };
    if given.schemaId != 0 && entries.iter().any(holds_itself) {
        return None.or_fault(Fault::BadPayload);
    }
    // SAFETY: the module's contract.
    let name = unsafe { text::optional(given.name) }.unwrap_or("");
    let schema = lay_out(layout, &given, name, entries).or_fault(Fault::BadPayload)?;
    if schema.nesting >= MAX_NESTING {
        return refuse(Unsupported::SchemaSize);
    }
    TYPES.add(domain, given.schemaId, Type::Schema(arena::keep(schema)?))
}

fn refuse(why: Unsupported) -> Option<u64> {
    why.report();
    None
}

/// Clears each member that the mask does not say is set. `None` if one that is needed is missing.
fn masked(given: nvtxPayloadSchemaAttr_t) -> Option<nvtxPayloadSchemaAttr_t> {
    let has = |bit| given.fieldMask & bit != 0;
    let needed = [
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
    ];
    let is_usable = needed.into_iter().all(has)
        && given.r#type != NVTX_PAYLOAD_SCHEMA_TYPE_INVALID
        && given.numEntries > 0;
    is_usable.then_some(nvtxPayloadSchemaAttr_t {
        name: if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) {
            given.name
        } else {
            std::ptr::null()
        },
        flags: if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS) {
            given.flags
        } else {
            0
        },
        payloadStaticSize: if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE) {
            given.payloadStaticSize
        } else {
            0
        },
        packAlign: if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT) {
            given.packAlign
        } else {
            0
        },
        schemaId: if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) {
            given.schemaId
        } else {
            0
        },
        ..given
    })
}

unsafe fn copy_entry(
    domain: DomainId,
    given: &nvtxPayloadSchemaEntry_t,
    layout: Layout,
    index: usize,
) -> Option<Entry> {
    let (kind, flags) = (Type::of(domain, given.r#type), given.flags);
    if flags & !KNOWN_FLAGS != 0
        || flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY
            > NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX
    {
        Unsupported::EntryFlag.report();
    }
    let is_bare_text = matches!(kind, Some(Type::Text { .. }))
        && given.arrayOrUnionDetail == 0
        && flags & NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY == 0;
    let storage = match () {
        () if flags & NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE != 0 => Storage::OffsetFromBase,
        () if flags & NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE != 0 => Storage::OffsetFromHere,
        () if flags & (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY)
            != 0 =>
        {
            Storage::Pointer
        }
        // Only a dynamic schema has room for a string of no stated length.
        () if is_bare_text && layout != Layout::Dynamic => Storage::Pointer,
        () => Storage::Embedded,
    };
    let is_placed =
        given.offset > 0 || index == 0 || !matches!(layout, Layout::Static | Layout::Dynamic);
    let fitting = |number: u64| usize::try_from(number).ok().or_fault(Fault::BadPayload);
    Some(Entry {
        // SAFETY: the module's contract.
        name: unsafe { text::optional(given.name) }.unwrap_or(""),
        code: given.r#type,
        kind,
        flags,
        detail: fitting(given.arrayOrUnionDetail)?,
        storage,
        offset: is_placed.then_some(fitting(given.offset)?),
        // SAFETY: the module's contract.
        semantics: unsafe { Semantics::read(given.semantics) },
        source_slot: None,
    })
}

/// `None` if it could not fit in any memory.
fn lay_out(
    layout: Layout,
    given: &nvtxPayloadSchemaAttr_t,
    name: &'static str,
    entries: &'static mut [Entry],
) -> Option<Schema> {
    let pack = if given.packAlign == 0 {
        usize::MAX
    } else {
        given.packAlign
    };
    let align = entries
        .iter()
        .filter_map(|entry| entry.align(entry.kind))
        .max()
        .unwrap_or(1)
        .min(pack);
    let end = fix_offsets(entries, pack);
    let size = match given.payloadStaticSize {
        _ if layout == Layout::Dynamic => None,
        0 => end
            .and_then(|end| end.checked_next_multiple_of(align))
            .filter(|&size| size > 0),
        size => Some(size),
    };
    let overflows = |entry: &Entry| {
        let has_fixed_elements = |kind: Type| {
            entry.fixed_len(kind).is_some()
                && (kind.schema().is_none() || kind.fixed_size().is_some())
        };
        let end = || {
            entry
                .fixed_size(entry.kind)?
                .checked_add(entry.offset.unwrap_or(0))
                .filter(|&end| end <= isize::MAX as usize)
        };
        entry.kind.is_some_and(has_fixed_elements) && end().is_none()
    };
    if size > Some(isize::MAX as usize) || entries.iter().any(overflows) {
        return None;
    }
    let sources = number_sources(entries);
    let entries: &'static [Entry] = entries;
    let inner = || entries.iter().filter_map(|entry| entry.kind?.schema());
    let has_own_role = |entry: &Entry| Role::of(entry).is_some() || entry.semantics.scope.is_some();
    // A type that is registered later may bring roles.
    let may_have_role = |entry: &Entry| entry.kind.is_none() || has_own_role(entry);
    let has_roles = entries.iter().any(may_have_role) || inner().any(|inner| inner.has_roles);
    let is_group = given.flags & EVENT_KIND == NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP;
    Some(Schema {
        layout,
        event_kind: given.flags & EVENT_KIND,
        counter: is_group.then(|| Counter {
            name,
            ..Counter::default()
        }),
        entries,
        sources,
        has_roles,
        is_complete: entries.iter().all(|entry| entry.kind.is_some())
            && inner().all(|inner| inner.is_complete),
        is_flat: !has_roles && super::flat::is_flat(entries, layout, size),
        size,
        pack,
        align,
        nesting: inner().map(|inner| inner.nesting + 1).max().unwrap_or(0),
    })
}

/// Gives each entry its offset as far as that is the same in all payloads, and then where the last
/// one ends.
fn fix_offsets(entries: &mut [Entry], pack: usize) -> Option<usize> {
    let (mut cursor, mut end) = (Some(0), Some(0));
    for entry in entries {
        entry.offset = entry.place(entry.kind, cursor, pack);
        cursor = entry
            .offset
            .zip(entry.fixed_size(entry.kind))
            .and_then(|(offset, size)| offset.checked_add(size));
        end = end.zip(cursor).map(|(end, cursor)| cursor.max(end));
    }
    end
}

/// Gives a slot to each entry with no fixed offset that a later one depends on, and says how many
/// those are.
fn number_sources(entries: &mut [Entry]) -> usize {
    let mut count = 0;
    for index in 0..entries.len() {
        let Entry { detail, kind, .. } = entries[index];
        let may_be_union = kind.is_none_or(|kind| {
            kind.schema()
                .is_some_and(|schema| schema.layout == Layout::Union)
        });
        let has_source = may_be_union
            || entries[index].array_form() == NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX;
        let needs_slot = |source: &&mut Entry| {
            has_source && source.offset.is_none() && source.source_slot.is_none()
        };
        if let Some(source) = entries[..index].get_mut(detail).filter(needs_slot) {
            source.source_slot = Some(count);
            count += 1;
        }
    }
    count
}
