//! Arguments as text, and answers.

use crate::{ANSWER, option};
use nvtx_sys::*;
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const FIRST_HANDLE: usize = 0x10_0000;
/// What each handle stands for. There is no lock, so that a forked child cannot hang here.
static LABELS: [OnceLock<String>; 4096] = [const { OnceLock::new() }; 4096];
static NEXT: AtomicUsize = AtomicUsize::new(0);

pub(crate) trait Answer {
    fn answer(label: Option<String>) -> Self;
}

fn fixed() -> Option<u64> {
    Some(ANSWER.load(Relaxed)).filter(|&answer| answer != u64::MAX)
}

impl Answer for *mut c_void {
    fn answer(label: Option<String>) -> Self {
        std::ptr::without_provenance_mut(fixed().map_or_else(
            || {
                let index = NEXT.fetch_add(1, Relaxed);
                label
                    .zip(LABELS.get(index))
                    .map(|(label, place)| place.set(label));
                FIRST_HANDLE + index
            },
            |answer| answer as usize,
        ))
    }
}

/// Ids need all 64 bits.
impl Answer for u64 {
    fn answer(_: Option<String>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        fixed().unwrap_or_else(|| (1 << 40) + NEXT.fetch_add(1, Relaxed) as u64)
    }
}

macro_rules! plain_answers {
    ($($type:ty = $answer:expr),*) => {$(
        impl Answer for $type {
            fn answer(_: Option<String>) -> Self {
                fixed().map_or($answer, |answer| answer as $type)
            }
        }
    )*};
}
plain_answers!(i32 = 7, u8 = 1, i64 = 1234);

pub(crate) trait Show {
    unsafe fn show(self) -> String;
}

macro_rules! values {
    ($($($type:ty),* => |$value:ident| $show:expr;)*) => {$($(
        impl Show for $type {
            unsafe fn show(self) -> String {
                let $value = self;
                $show
            }
        }
    )*)*};
}

values! {
    u8, i32, u32, i64, usize, f64 => |number| number.to_string();
    u64 => |number| format!("{number:#x}");
    *const c_void => |address| format!("{:#x}", address.addr());
    TimestampProvider, TimestampProviderWithData => |function| function.is_some().to_string();
    *mut c_void => |handle| match handle.addr().checked_sub(FIRST_HANDLE).and_then(
        |index| LABELS.get(index)?.get()
    ) {
        Some(label) => format!("#{label}"),
        None => handle.cast_const().show(),
    };
}

macro_rules! pointers {
    ($($($type:ty),* => |$pointer:ident, $value:pat_param| $show:expr;)*) => {$($(
        impl Show for $type {
            #[allow(unused_variables)]
            unsafe fn show(self) -> String {
                if option("addresses").is_some() || self.is_null() {
                    return format!("{:#x}", self.addr());
                }
                let ($pointer, $value) = (self, *self);
                $show
            }
        }
    )*)*};
}

unsafe fn message(kind: i32, message: nvtxMessageValue_t) -> String {
    match kind {
        NVTX_MESSAGE_TYPE_ASCII => message.ascii.show(),
        NVTX_MESSAGE_TYPE_UNICODE => message.unicode.show(),
        NVTX_MESSAGE_TYPE_REGISTERED if message.registered.is_null() => "null handle".into(),
        NVTX_MESSAGE_TYPE_REGISTERED => message.registered.show(),
        _ => "no name".into(),
    }
}

unsafe fn span(range: *const c_void) -> String {
    let range = *range.cast::<nvtxMemVirtualRangeDesc_t>();
    format!("{}+{}", range.ptr.show(), range.size)
}

pointers! {
    *const c_char => |text, _| format!(
        "{:?}", CStr::from_ptr(text).to_str().expect("a name is UTF-8")
    );
    *const wchar_t => |text, _| {
        let units = (0..).map(|index| text.add(index).read()).take_while(|&unit| unit != 0);
        #[cfg(windows)]
        let text: String = char::decode_utf16(units).map(Result::unwrap).collect();
        #[cfg(not(windows))]
        let text: String = units
            .map(|unit| char::from_u32(i64::from(unit) as u32).unwrap())
            .collect();
        format!("L{text:?}")
    };
    *const nvtxEventAttributes_t => |pointer, event| {
        assert_eq!((event.version, event.size), (NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE));
        let payload = match event.payloadType {
            NVTX_PAYLOAD_UNKNOWN => String::new(),
            NVTX_PAYLOAD_TYPE_EXT => format!(" payloads={}", event.reserved0),
            kind @ 1..=3 => format!(" payload={kind}:{}", event.payload.ullValue),
            kind => format!(" payload={kind}:{}", event.payload.uiValue),
        };
        let category = match event.category {
            0 => String::new(),
            id => format!(" category={id}"),
        };
        let color = match event.colorType {
            0 => String::new(),
            _ => format!(" color={:x}", event.color),
        };
        message(event.messageType, event.message) + &category + &color + &payload
    };
    *mut nvtxResourceAttributes_t => |pointer, resource| {
        format!(
            "{:#x}:{} {}",
            resource.identifierType,
            resource.identifier.ullValue.show(),
            message(resource.messageType, resource.message)
        )
    };
    *const nvtxSyncUserAttributes_t => |pointer, object|
        message(object.messageType, object.message);
    *const nvtxPayloadSchemaAttr_t => |pointer, schema| {
        let entries = std::slice::from_raw_parts(schema.entries, schema.numEntries);
        let shown = entries
            .iter()
            .map(|entry| format!("{}:{}@{}", entry.name.show(), entry.r#type, entry.offset));
        shown.collect::<Vec<_>>().join(" ")
    };
    *const nvtxCounterAttr_t => |pointer, counter|
        format!("{} schema={}", counter.name.show(), counter.schemaId);
    *const nvtxPayloadData_t => |pointer, data| format!("{} bytes", data.size);
    *const nvtxEventBatch_t => |pointer, batch| format!("{} bytes", batch.size);
    *const nvtxMemHeapDesc_t => |pointer, heap| format!(
        "{} {}", span(heap.typeSpecificDesc), message(heap.messageType as i32, heap.message)
    );
    *const nvtxMemRegionsRegisterBatch_t => |pointer, batch| format!(
        "{} in {}", span(batch.regionDescElements), batch.heap.show()
    );
    *const nvtxMemRegionsResizeBatch_t => |pointer, batch| span(batch.regionDescElements);
    *const nvtxMemRegionsUnregisterBatch_t => |pointer, batch| (*batch.refElements).pointer.show();
    *const nvtxMemRegionsNameBatch_t => |pointer, batch| {
        let region = *batch.regionElements;
        format!("{} {}", region.region.pointer.show(), message(region.nameType as i32, region.name))
    };
    *const nvtxPayloadEnumAttr_t, *const nvtxScopeAttr_t, *const nvtxTimeDomainAttr_t,
    *const nvtxSyncPoint_t, *const nvtxCounterBatch_t,
    *const nvtxMemPermissionsAssignBatch_t,
    *const nvtxMemMarkInitializedBatch_t => |pointer, _| "..".into();
}
