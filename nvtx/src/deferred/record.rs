//! The bytes and schema of one deferred event.
//!
//! Nsight Systems reads only an event's first payload, and only by a static schema with time
//! semantics and a registered name. So the fields follow the times in one record, where a string
//! has a fixed length, and each distinct layout is a schema.
#![allow(unsafe_code)]

use super::clock::Origin;
use super::{MAX_NAMES, Track};
use crate::RegisteredString;
use crate::domain::Target;
use crate::event::Event;
use crate::name::{Form, Name};
use crate::payload::schema::{Entries, Field};
use crate::payload::set::{AlignedBytes, FieldSet};
use crate::per_domain::PerDomain;
use crate::registry::Interned;
use crate::text::Source;
use core::hash::{Hash, Hasher};
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use nvtx_support::AppendMap;
use nvtx_sys::*;
use once_cell::race::OnceBox;
use std::time::Instant;

/// Past this many layouts, strings are padded to a power of two so that layouts repeat.
const EXACT_LAYOUTS: usize = 1024;
/// Past this many, events of a new layout go without their fields.
const MAX_LAYOUTS: usize = 4096;

pub(super) static UNNAMED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub(super) struct Times {
    pub(super) start: Instant,
    /// `None` for a mark.
    pub(super) end: Option<Instant>,
}

#[repr(C, align(8))]
pub(super) struct Header {
    start: i64,
    end: i64,
    pub(super) scope: u64,
    color: u32,
    category: u32,
    name: [usize; 8 / size_of::<usize>()],
}

impl Header {
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the struct is integers with no padding.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

/// Which of the header's values the schema mentions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Parts {
    range: bool,
    scope: bool,
    color: bool,
    category: bool,
}

pub(super) struct Layout {
    parts: Parts,
    /// Each field and its size.
    fields: Vec<(&'static Field, usize)>,
    ids: PerDomain,
}

/// An event that is ready to be written out.
pub(super) struct Encoded {
    pub(super) header: Header,
    pub(super) schema: u64,
    layout: &'static Layout,
}

impl Header {
    /// All of the event but its name, and which of that it has.
    #[inline(always)]
    fn of(
        target: Target,
        track: Option<&'static Track>,
        event: &Event<'_>,
        times: &Times,
    ) -> (Self, Parts) {
        let origin = Origin::get();
        let start = origin.ticks_at(&times.start);
        let header = Self {
            start,
            end: times
                .end
                .as_ref()
                .map_or(0, |end| origin.ticks_at(end).max(start)),
            scope: track.map_or(NVTX_SCOPE_NONE, |track| track.id(target)),
            color: event.color.map_or(0, u32::from),
            category: event.category.id(target),
            name: Default::default(),
        };
        let parts = Parts {
            range: times.end.is_some(),
            scope: header.scope != NVTX_SCOPE_NONE,
            color: event.color.is_some(),
            category: header.category != 0,
        };
        (header, parts)
    }
}

impl Encoded {
    /// `None` if the tool lacks what the event needs.
    pub(super) fn new(
        target: Target,
        track: Option<&'static Track>,
        event: &Event<'_>,
        fields: &FieldSet,
        times: &Times,
    ) -> Option<Self> {
        if fields.is_empty() {
            return Self::bare(target, track, event, times);
        }
        let (header, parts) = Header::of(target, track, event, times);
        // A string's terminator is left out.
        let exact = fields.iter().map(|(field, bytes)| {
            (
                field,
                (bytes.len() - usize::from(field.shape.is_text())).max(1),
            )
        });
        let padded = exact.clone().map(|(field, size)| {
            (
                field,
                if field.shape.is_text() {
                    size.next_power_of_two()
                } else {
                    size
                },
            )
        });
        let layout = Layout::find(parts, exact, EXACT_LAYOUTS)
            .or_else(|| Layout::find(parts, padded, MAX_LAYOUTS));
        Self::registered(
            target,
            header,
            event.name,
            layout.unwrap_or_else(|| Layout::bare(parts)),
        )
    }

    /// The same for an event with no fields.
    #[inline(always)]
    fn bare(
        target: Target,
        track: Option<&'static Track>,
        event: &Event<'_>,
        times: &Times,
    ) -> Option<Self> {
        let (header, parts) = Header::of(target, track, event, times);
        Self::registered(target, header, event.name, Layout::bare(parts))
    }

    /// Has the tool know the layout and the name.
    #[inline(always)]
    fn registered(
        target: Target,
        mut header: Header,
        name: Name<'_>,
        layout: &'static Layout,
    ) -> Option<Self> {
        let schema = layout.ids.get(target, |target| layout.register(target));
        if schema == 0 {
            return None;
        }
        header.name[0] = lasting_name(name).handle(target).expose_provenance();
        (header.name[0] != 0).then_some(Self {
            header,
            schema,
            layout,
        })
    }

    pub(super) fn write(&self, fields: &FieldSet, to: &mut AlignedBytes) {
        to.append(self.header.bytes(), size_of::<Header>());
        for ((_, bytes), &(_, size)) in fields.iter().zip(&self.layout.fields) {
            to.append(bytes, size);
        }
    }
}

static NAMES: Interned<RegisteredString> = Interned::new();

/// The name as a registered string, which is the only form that tools take here.
#[inline(always)]
fn lasting_name(name: Name<'_>) -> Name<'_> {
    let Form::Text(source, _) = name.0 else {
        return name;
    };
    // Nearly all text is fit for a tool as it is, and so can be looked up without a copy.
    let known = if let Source::Str(text) = source {
        NAMES.get(text)
    } else {
        None
    };
    Name::from(known.unwrap_or_else(|| intern(source)))
}

#[inline(never)]
fn intern(source: Source<'_>) -> &'static RegisteredString {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    static TOO_MANY: RegisteredString = RegisteredString::new("(too many names)");
    source.with_str(|text| {
        NAMES.get(text).unwrap_or_else(|| {
            if take_one(&COUNT, MAX_NAMES) {
                return NAMES.get_or_insert(text, RegisteredString::new);
            }
            UNNAMED.fetch_add(1, Relaxed);
            &TOO_MANY
        })
    })
}

fn take_one(count: &AtomicUsize, limit: usize) -> bool {
    count
        .fetch_update(Relaxed, Relaxed, |count| {
            (count < limit).then_some(count + 1)
        })
        .is_ok()
}

impl Parts {
    /// A bit for each member.
    #[inline(always)]
    fn bits(self) -> usize {
        usize::from(self.range)
            | usize::from(self.scope) << 1
            | usize::from(self.color) << 2
            | usize::from(self.category) << 3
    }
}

impl Layout {
    /// The layout with no fields.
    #[inline(always)]
    fn bare(parts: Parts) -> &'static Self {
        static BARE: [OnceBox<Layout>; 16] = [const { OnceBox::new() }; 16];
        #[cold]
        fn make(bits: usize) -> &'static Layout {
            let [range, scope, color, category] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let parts = Parts {
                range,
                scope,
                color,
                category,
            };
            BARE[bits].get_or_init(|| {
                Box::new(Layout {
                    parts,
                    fields: Vec::new(),
                    ids: PerDomain::new(),
                })
            })
        }
        BARE[parts.bits()]
            .get()
            .unwrap_or_else(|| make(parts.bits()))
    }

    /// The layout with these fields, made now only if there are fewer than `limit`.
    fn find(
        parts: Parts,
        fields: impl Iterator<Item = (&'static Field, usize)> + Clone,
        limit: usize,
    ) -> Option<&'static Self> {
        static LAYOUTS: AppendMap<Layout> = AppendMap::new();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let key = |(field, size): (&'static Field, usize)| (core::ptr::from_ref(field), size);
        let mut hasher = std::hash::DefaultHasher::new();
        parts.hash(&mut hasher);
        for field in fields.clone() {
            key(field).hash(&mut hasher);
        }
        let matches = |layout: &Self| {
            layout.parts == parts
                && layout
                    .fields
                    .iter()
                    .copied()
                    .map(key)
                    .eq(fields.clone().map(key))
        };
        let make = || Self {
            parts,
            fields: fields.clone().collect(),
            ids: PerDomain::new(),
        };
        LAYOUTS.get(hasher.finish(), matches).or_else(|| {
            take_one(&COUNT, limit).then(|| LAYOUTS.get_or_insert(hasher.finish(), matches, make))
        })
    }

    fn register(&self, target: Target) -> u64 {
        let clock = nvtxSemanticsTime_t {
            header: nvtxSemanticsHeader_t {
                structSize: size_of::<nvtxSemanticsTime_t>() as u32,
                semanticId: NVTX_SEMANTIC_ID_TIME_V1,
                version: NVTX_TIME_SEMANTIC_VERSION,
                next: core::ptr::null(),
            },
            timeDomainId: nvtx_sys::__private::CLOCK,
        };
        let Parts {
            range,
            scope,
            color,
            category,
        } = self.parts;
        let time = |role| {
            (
                NVTX_PAYLOAD_ENTRY_TYPE_INT64,
                NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP | role,
            )
        };
        let name = (
            NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
            NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE,
        );
        let header = [
            (
                range,
                "nvtx.start",
                offset_of!(Header, start),
                time(NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN),
            ),
            (
                range,
                "nvtx.end",
                offset_of!(Header, end),
                time(NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END),
            ),
            (
                !range,
                "nvtx.time",
                offset_of!(Header, start),
                time(NVTX_PAYLOAD_ENTRY_FLAG_MARK),
            ),
            (
                scope,
                "nvtx.scope",
                offset_of!(Header, scope),
                (NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID, 0),
            ),
            (
                color,
                "nvtx.color",
                offset_of!(Header, color),
                (NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB, 0),
            ),
            (
                category,
                "nvtx.category",
                offset_of!(Header, category),
                (NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY, 0),
            ),
            (true, "nvtx.name", offset_of!(Header, name), name),
        ];
        let mut entries = Entries::default();
        for (_, name, offset, (code, flags)) in header.into_iter().filter(|entry| entry.0) {
            let entry = entries.add(Source::Str(name), code, offset);
            entry.flags = flags | NVTX_PAYLOAD_ENTRY_FLAG_HIDE;
            if flags & NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP != 0 {
                entry.semantics = (&raw const clock).cast();
            }
        }
        let mut end = size_of::<Header>();
        for &(field, size) in &self.fields {
            entries.add_field(target, field, end, size);
            end += size.next_multiple_of(8);
        }
        let kind = if range {
            NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND
        } else {
            NVTX_PAYLOAD_SCHEMA_FLAG_MARK
        };
        entries.register(target, None, kind, Some(end))
    }
}

impl Track {
    fn id(&self, target: Target) -> u64 {
        self.ids.get(target, |target| {
            let Some(register) = target.tool.nvtxScopeRegister() else {
                return NVTX_SCOPE_NONE;
            };
            // A scope's name is a path, in which these characters have a meaning.
            let path = ['\\', '/', '[', ']']
                .iter()
                .fold(self.name.to_owned(), |path, c| {
                    path.replace(*c, &format!("\\{c}"))
                });
            Source::Str(&path).with_c_string(|path| {
                let attributes = nvtxScopeAttr_t {
                    structSize: size_of::<nvtxScopeAttr_t>(),
                    path,
                    ..nvtxScopeAttr_t::ZERO
                };
                // SAFETY: the handle is the tool's, and the path lives through the call.
                unsafe { register(target.handle, &raw const attributes) }
            })
        })
    }
}
