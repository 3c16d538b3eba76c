//! Gathers an event from a name, an attribute struct or payloads.

use super::payload;
use super::text::Unit;
use crate::{Domain, Event, Fault, Field, Value, registry};
use nvtx_sys::*;
use std::borrow::Cow;

/// All that is known of an event. Later sources override earlier ones.
#[derive(Default)]
pub(crate) struct Parts<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) registered: bool,
    pub(crate) category: u32,
    pub(crate) color: Option<u32>,
    pub(crate) payload: Option<Value>,
    pub(crate) fields: Vec<Field>,
    pub(crate) start: Option<u64>,
    pub(crate) end: Option<u64>,
    pub(crate) scope: u64,
}

impl<'a> Parts<'a> {
    #[inline(always)]
    pub(crate) fn event(&self, domain: Domain) -> Event<'_> {
        Event {
            domain,
            name: &self.name,
            registered: self.registered,
            category: registry::category(domain, self.category),
            color: self.color,
            payload: self.payload.as_ref(),
            fields: &self.fields,
        }
    }

    /// A null struct still makes an event, so that its pop has something to close.
    #[inline(always)]
    pub(crate) unsafe fn read_attributes(&mut self, domain: Domain, from: *const nvtxEventAttributes_t) {
        if from.is_null() {
            return Fault::NullPointer.report();
        }
        // SAFETY: the module's contract. Every version begins with `version` and `size`, and the
        // type codes say which member of each union is set.
        unsafe {
            let attributes = match (&raw const (*from).size).read_unaligned() {
                NVTX_EVENT_ATTRIB_STRUCT_SIZE => from.read_unaligned(),
                size => super::sized(nvtxEventAttributes_t::ZERO, from, size.into()),
            };
            self.read_message(domain, attributes.messageType, attributes.message);
            self.category = attributes.category;
            self.color = (attributes.colorType == NVTX_COLOR_ARGB).then_some(attributes.color);
            let value = attributes.payload;
            self.payload = Some(match attributes.payloadType {
                NVTX_PAYLOAD_UNKNOWN => return,
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => value.ullValue.into(),
                NVTX_PAYLOAD_TYPE_INT64 => value.llValue.into(),
                NVTX_PAYLOAD_TYPE_DOUBLE => value.dValue.into(),
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => value.uiValue.into(),
                NVTX_PAYLOAD_TYPE_INT32 => value.iValue.into(),
                NVTX_PAYLOAD_TYPE_FLOAT => value.fValue.into(),
                NVTX_PAYLOAD_TYPE_EXT => {
                    let list = std::ptr::with_exposed_provenance(value.ullValue as usize);
                    return payload::read_all(self, domain, list, attributes.reserved0.max(0) as usize);
                }
                _ => return Fault::BadPayload.report(),
            });
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn read_message(&mut self, domain: Domain, kind: i32, message: nvtxMessageValue_t) {
        // SAFETY: the module's contract; `kind` says which member is set.
        unsafe {
            match kind {
                NVTX_MESSAGE_TYPE_ASCII => self.name = Unit::text(message.ascii),
                NVTX_MESSAGE_TYPE_UNICODE => self.name = Unit::text(message.unicode),
                NVTX_MESSAGE_TYPE_REGISTERED => {
                    self.name = registry::string(domain, message.registered.addr() as u64).unwrap_or("").into();
                    self.registered = true;
                }
                _ => {}
            }
        }
    }
}
