//! Decodes calls in full, into the types that a [`Tool`](crate::Tool) is given.

use crate::decode::payload::Payloads;
use crate::decode::visitor::{Item, Visitor};
use crate::receiver::{Call, Name, Number, Values};
use crate::{Amendment, Event, Field, Value};

pub(super) fn field(name: &'static str, value: Value) -> Field {
    Field {
        name,
        value,
        unit: None,
        scope: None,
    }
}

/// Calls `then` if the values of a range's closing change any of its attributes.
pub(super) fn with_amendment(
    id: Option<u64>,
    values: Values<'_>,
    then: impl FnOnce(&Amendment<'_>),
) {
    let Values::Payloads(payloads) = values else {
        return;
    };
    let Some(given) = payloads.amendment() else {
        return;
    };
    let domain = payloads.domain();
    let category = given.category.and_then(|id| domain.category(id));
    let amendment = Amendment {
        domain: domain.decoded(),
        id,
        name: None,
        category,
        color: given.color,
    };
    match given.name {
        Some(Item::Text(text)) => text.with_str(|name| {
            then(&Amendment {
                name: Some(name),
                ..amendment
            })
        }),
        Some(Item::Registered(handle)) => then(&Amendment {
            name: Some(payloads.string(handle)),
            ..amendment
        }),
        _ => then(&amendment),
    }
}

pub(super) fn with_event(call: &Call<'_>, then: impl FnOnce(&Event<'_>)) {
    call.with_name(|name| {
        let payload = if let Values::Number(number) = call.values {
            Some(value_of(number))
        } else {
            None
        };
        then(&Event {
            domain: call.domain.decoded(),
            name,
            registered: matches!(call.name, Name::Registered(_)),
            category: call.domain.category(call.category),
            color: call.color,
            payload: payload.as_ref(),
            fields: &fields(call.values),
        });
    });
}

pub(super) fn value_of(number: Number) -> Value {
    match number {
        Number::Signed(number) => number.into(),
        Number::Unsigned(number) => number.into(),
        Number::Float(number) => number.into(),
    }
}

#[inline]
pub(super) fn fields(values: Values<'_>) -> Vec<Field> {
    let Values::Payloads(payloads) = values else {
        return Vec::new();
    };
    let mut tree = Tree {
        payloads,
        fields: Vec::new(),
        open: Vec::new(),
        unit: None,
        scope: None,
    };
    payloads.visit(&mut tree);
    tree.fields
}

/// Puts items together as [`Field`]s.
struct Tree<'a> {
    payloads: &'a Payloads<'a>,
    fields: Vec<Field>,
    /// The arrays and structs that have not ended.
    open: Vec<Field>,
    /// Those of the next fields.
    unit: Option<&'static str>,
    scope: Option<&'static str>,
}

impl Visitor<'_> for Tree<'_> {
    fn describe(&mut self, unit: Option<&'static str>, scope: Option<&'static str>) {
        (self.unit, self.scope) = (unit, scope);
    }

    fn item(&mut self, name: &'static str, item: Item<'_>) {
        let named = |value| {
            Some(Field {
                name,
                value,
                unit: self.unit,
                scope: self.scope,
            })
        };
        let whole = match item {
            Item::Int(number) => named(Value::Int(number)),
            Item::Huge(number) => named(number.to_string().into()),
            Item::Float(number) => named(number.into()),
            Item::Bool(flag) => named(flag.into()),
            Item::Text(text) => named(text.with_str(|text| text.into())),
            Item::Registered(handle) => named(self.payloads.string(handle).into()),
            Item::Flags(flags) => named(flags.to_string().into()),
            Item::Bytes(bytes) => named(Value::Bytes(bytes.into())),
            Item::Array => return self.open.extend(named(Value::Array(Vec::new()))),
            Item::Struct => return self.open.extend(named(Value::Struct(Vec::new()))),
            Item::End => self.open.pop(),
        };
        match self.open.last_mut().map(|parent| &mut parent.value) {
            Some(Value::Array(values)) => values.extend(whole.map(|field| field.value)),
            Some(Value::Struct(fields)) => fields.extend(whole),
            _ => self.fields.extend(whole),
        }
    }
}
