//! Marks and ranges, in each of the forms that a client can send them.

use crate::Fault;
use crate::decode::fields::Usage;
use crate::decode::payload::Payloads;
use crate::decode::sized;
use crate::receiver::{Call, Name, Number, Receiver, Values};
use crate::registry::DomainId;
use crate::text::{Text, Unit};
use nvtx_sys::__private::extension;
use nvtx_sys::*;
use std::ffi::c_int;

/// Marking, pushing or starting.
pub(super) trait CallKind {
    type Answer;
    fn open<R: Receiver>(call: &Call<'_>) -> Self::Answer;
}

macro_rules! call_kinds {
    ($($name:ident: $function:ident -> $answer:ty;)*) => {$(
        pub(super) struct $name;

        impl CallKind for $name {
            type Answer = $answer;

            #[inline(always)]
            fn open<R: Receiver>(call: &Call<'_>) -> $answer {
                R::$function(call)
            }
        }
    )*};
}

call_kinds! {
    Mark: mark -> ();
    Push: push -> c_int;
    Start: start -> nvtxRangeId_t;
}

/// One copy of the receiver's code for all the rarer forms.
#[inline(never)]
fn open_out_of_line<R: Receiver, O: CallKind>(call: &Call<'_>) -> O::Answer {
    O::open::<R>(call)
}

pub(super) unsafe extern "system" fn by_name<R: Receiver, O: CallKind, U: Unit>(
    name: *const U,
) -> O::Answer {
    U::text(name).with_narrow(
        #[inline(always)]
        |name| {
            let call = Call::new(DomainId::GLOBAL, Name::Text(name));
            if size_of::<U>() == 1 {
                O::open::<R>(&call)
            } else {
                open_out_of_line::<R, O>(&call)
            }
        },
    )
}

pub(super) unsafe extern "system" fn global<R: Receiver, O: CallKind>(
    from: *const nvtxEventAttributes_t,
) -> O::Answer {
    by_attributes::<R, O>(DomainId::GLOBAL, from)
}

pub(super) unsafe extern "system" fn in_domain<R: Receiver, O: CallKind>(
    domain: nvtxDomainHandle_t,
    from: *const nvtxEventAttributes_t,
) -> O::Answer {
    by_attributes::<R, O>(DomainId::of(domain), from)
}

/// Each of the commonest forms has a copy of the receiver's code that is made for it alone. Those
/// have the callbacks' calling convention, so that this can end in a jump.
#[inline(always)]
unsafe fn by_attributes<R: Receiver, O: CallKind>(
    domain: DomainId,
    from: *const nvtxEventAttributes_t,
) -> O::Answer {
    // Every version of the struct begins with `version` and `size`.
    let is_usual =
        !from.is_null() && from.is_aligned() && (*from).size == NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    if !is_usual {
        return by_unusual_attributes::<R, O>(domain, from);
    }
    let attributes = &*from;
    match (attributes.messageType, attributes.payloadType) {
        (NVTX_MESSAGE_TYPE_REGISTERED, NVTX_PAYLOAD_UNKNOWN) => {
            by_handle_alone::<R, O>(domain, attributes)
        }
        (NVTX_MESSAGE_TYPE_ASCII, NVTX_PAYLOAD_UNKNOWN) => {
            by_text_alone::<R, O>(domain, attributes)
        }
        (NVTX_MESSAGE_TYPE_REGISTERED, _) => by_handle_and_number::<R, O>(domain, attributes),
        _ => by_any_attributes::<R, O>(domain, attributes),
    }
}

#[inline(never)]
unsafe extern "system" fn by_handle_alone<R: Receiver, O: CallKind>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
) -> O::Answer {
    by_handle::<R, O>(domain, attributes, Values::None)
}

#[inline(always)]
unsafe fn by_handle<R: Receiver, O: CallKind>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
    values: Values<'_>,
) -> O::Answer {
    let name = Name::Registered(attributes.message.registered.addr());
    if attributes.category == 0 && attributes.colorType == NVTX_COLOR_UNKNOWN {
        O::open::<R>(&Call {
            values,
            ..Call::new(domain, name)
        })
    } else {
        O::open::<R>(&Call {
            values,
            ..call_of(domain, attributes, name)
        })
    }
}

#[inline(never)]
unsafe extern "system" fn by_text_alone<R: Receiver, O: CallKind>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
) -> O::Answer {
    Unit::text(attributes.message.ascii).with_narrow(
        #[inline(always)]
        |name| O::open::<R>(&call_of(domain, attributes, Name::Text(name))),
    )
}

/// Passes on an event that our client sent through the recorder's extension.
///
/// # Safety
/// The event must be what the extension requires.
#[inline(always)]
pub unsafe fn with_call<T>(event: &extension::Event<'_>, then: impl Fn(Call<'_>) -> T) -> T {
    let (domain, attributes) = (DomainId::of(event.domain), event.attributes);
    let name = if attributes.messageType == NVTX_MESSAGE_TYPE_REGISTERED {
        let name = Name::Registered(attributes.message.registered.addr());
        // The two commonest forms each get a copy of `then` that is made for them alone.
        if attributes.payloadType == NVTX_PAYLOAD_UNKNOWN {
            return then(call_of(domain, attributes, name));
        }
        name
    } else {
        let text = event.text.bytes().unwrap_or_default();
        match event.site.addr() {
            0 => Name::Text(text),
            site if attributes.payloadType == NVTX_PAYLOAD_UNKNOWN => {
                return then(call_of(domain, attributes, Name::AtSite(text, site)));
            }
            site => Name::AtSite(text, site),
        }
    };
    with_values(
        domain,
        attributes,
        #[inline(always)]
        |values| {
            then(Call {
                values,
                ..call_of(domain, attributes, name)
            })
        },
    )
}

#[inline(never)]
unsafe extern "system" fn by_handle_and_number<R: Receiver, O: CallKind>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
) -> O::Answer {
    match number_of(attributes) {
        Some(number) => by_handle::<R, O>(domain, attributes, Values::Number(number)),
        None => by_any_attributes::<R, O>(domain, attributes),
    }
}

#[inline(always)]
unsafe fn number_of(attributes: &nvtxEventAttributes_t) -> Option<Number> {
    let value = &attributes.payload;
    Some(match attributes.payloadType {
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => Number::Unsigned(value.ullValue),
        NVTX_PAYLOAD_TYPE_INT64 => Number::Signed(value.llValue),
        NVTX_PAYLOAD_TYPE_DOUBLE => Number::Float(value.dValue),
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => Number::Unsigned(value.uiValue.into()),
        NVTX_PAYLOAD_TYPE_INT32 => Number::Signed(value.iValue.into()),
        NVTX_PAYLOAD_TYPE_FLOAT => Number::Float(value.fValue.into()),
        _ => return None,
    })
}

/// A null struct still makes an event, so that its pop has something to close.
#[cold]
#[inline(never)]
unsafe extern "system" fn by_unusual_attributes<R: Receiver, O: CallKind>(
    domain: DomainId,
    from: *const nvtxEventAttributes_t,
) -> O::Answer {
    let mut attributes = nvtxEventAttributes_t::ZERO;
    if from.is_null() {
        Fault::NullPointer.report();
    } else {
        attributes = sized(
            attributes,
            from,
            (&raw const (*from).size).read_unaligned().into(),
        );
    }
    by_any_attributes::<R, O>(domain, &attributes)
}

#[inline(always)]
fn call_of<'a>(domain: DomainId, attributes: &nvtxEventAttributes_t, name: Name<'a>) -> Call<'a> {
    let color = (attributes.colorType == NVTX_COLOR_ARGB).then_some(attributes.color);
    Call {
        category: attributes.category,
        color,
        ..Call::new(domain, name)
    }
}

/// The type codes say which member of each union is set.
#[inline(never)]
unsafe extern "system" fn by_any_attributes<R: Receiver, O: CallKind>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
) -> O::Answer {
    with_message(attributes.messageType, attributes.message, |name| {
        by_any_payload::<R, O>(call_of(domain, attributes, name), attributes)
    })
}

#[inline(always)]
unsafe fn by_any_payload<R: Receiver, O: CallKind>(
    call: Call<'_>,
    attributes: &nvtxEventAttributes_t,
) -> O::Answer {
    with_values(call.domain, attributes, |values| match values {
        Values::Payloads(payloads) => payloads
            .attributes()
            .over(Call { values, ..call }, open_out_of_line::<R, O>),
        _ => open_out_of_line::<R, O>(&Call { values, ..call }),
    })
}

/// Passes on the payload of these attributes.
#[inline(always)]
unsafe fn with_values<T>(
    domain: DomainId,
    attributes: &nvtxEventAttributes_t,
    then: impl FnOnce(Values<'_>) -> T,
) -> T {
    if attributes.payloadType == NVTX_PAYLOAD_TYPE_EXT {
        let list = std::ptr::with_exposed_provenance(attributes.payload.ullValue as usize);
        return then(Values::Payloads(&Payloads::list(
            domain,
            Usage::Opening,
            list,
            attributes.reserved0.max(0) as usize,
        )));
    }
    let number = number_of(attributes);
    if number.is_none() && attributes.payloadType != NVTX_PAYLOAD_UNKNOWN {
        Fault::BadPayload.report();
    }
    then(number.map_or(Values::None, Values::Number))
}

/// `kind` says which member of the message is set.
#[inline(always)]
pub(super) unsafe fn with_message<T>(
    kind: i32,
    message: nvtxMessageValue_t,
    then: impl FnOnce(Name<'_>) -> T,
) -> T {
    let (text, handle) = match kind {
        NVTX_MESSAGE_TYPE_ASCII => (Unit::text(message.ascii), None),
        NVTX_MESSAGE_TYPE_UNICODE => (Unit::text(message.unicode), None),
        NVTX_MESSAGE_TYPE_REGISTERED => (Text::narrow(b""), Some(message.registered.addr())),
        _ => (Text::narrow(b""), None),
    };
    text.with_narrow(
        #[inline(always)]
        |text| then(handle.map_or(Name::Text(text), Name::Registered)),
    )
}

#[inline(never)]
unsafe fn with_payloads<R: Receiver, O: CallKind>(
    call: Call<'_>,
    list: *const nvtxPayloadData_t,
    count: usize,
) -> O::Answer {
    let payloads = Payloads::list(call.domain, Usage::Opening, list, count);
    payloads.attributes().over(
        Call {
            values: Values::Payloads(&payloads),
            ..call
        },
        open_out_of_line::<R, O>,
    )
}

pub(super) unsafe extern "C" fn by_payloads<R: Receiver, O: CallKind>(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) -> O::Answer {
    with_payloads::<R, O>(
        Call::new(DomainId::of(domain), Name::Text(b"")),
        list,
        count,
    )
}

pub(super) unsafe extern "system" fn pop<R: Receiver>() -> c_int {
    R::pop(DomainId::GLOBAL, Values::None)
}

pub(super) unsafe extern "system" fn pop_in_domain<R: Receiver>(
    domain: nvtxDomainHandle_t,
) -> c_int {
    R::pop(DomainId::of(domain), Values::None)
}

pub(super) unsafe extern "C" fn pop_with_payloads<R: Receiver>(
    domain: nvtxDomainHandle_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) -> c_int {
    let domain = DomainId::of(domain);
    R::pop(
        domain,
        Values::Payloads(&Payloads::list(domain, Usage::Closing, list, count)),
    )
}

/// Id 0 stands for no range, and ending it is no mistake.
pub(super) unsafe extern "system" fn end<R: Receiver>(id: nvtxRangeId_t) {
    if id != 0 {
        R::end(id, Values::None);
    }
}

pub(super) unsafe extern "system" fn end_in_domain<R: Receiver>(
    _: nvtxDomainHandle_t,
    id: nvtxRangeId_t,
) {
    end::<R>(id);
}

pub(super) unsafe extern "C" fn end_with_payloads<R: Receiver>(
    domain: nvtxDomainHandle_t,
    id: nvtxRangeId_t,
    list: *const nvtxPayloadData_t,
    count: usize,
) {
    if id != 0 {
        R::end(
            id,
            Values::Payloads(&Payloads::list(
                DomainId::of(domain),
                Usage::Closing,
                list,
                count,
            )),
        );
    }
}
