//! Reads the words of a record. `None` always means that the record makes no sense.

use crate::model::{Amended, Field, Value};
use nvtx_record_format::v3::{ENDS_PAYLOAD, tag};
use nvtx_support::cut_text;
use std::rc::Rc;

/// Deeper than any payload that the recorder accepts.
const MAX_NESTING: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

/// A label's names and types for its events' fields. Each has the word with its tag and size.
pub(super) type Shape = Vec<(u32, Rc<str>)>;

/// An array or struct whose values are being read.
struct Parent {
    name: String,
    /// For an array, the index of its next element.
    index: Option<usize>,
}

/// A number of up to eight bytes.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> Option<u64> {
    if let Ok(whole) = bytes.try_into() {
        return Some(u64::from_le_bytes(whole));
    }
    let mut padded = [0; 8];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(u64::from_le_bytes(padded))
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn word(&mut self) -> Option<u32> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u32::from_le_bytes(*word))
    }

    #[inline(always)]
    pub(super) fn long(&mut self) -> Option<u64> {
        Some(u64::from(self.word()?) | u64::from(self.word()?) << 32)
    }

    /// Takes this many bytes, and the padding after them.
    #[inline(always)]
    pub(super) fn take(&mut self, len: u32) -> Option<Self> {
        Some(Self(
            &self
                .0
                .split_off(..(len as usize).checked_next_multiple_of(4)?)?[..len as usize],
        ))
    }

    pub(super) fn as_text(self) -> Option<&'a str> {
        str::from_utf8(self.0).ok()
    }

    pub(super) fn text(&mut self) -> Option<&'a str> {
        let len = self.word()?;
        self.take(len)?.as_text()
    }

    /// A text that the record may end without.
    pub(super) fn optional_text(&mut self) -> Option<&'a str> {
        if self.0.is_empty() {
            Some("")
        } else {
            self.text()
        }
    }

    /// The values that fill the rest of the record. A scalar payload is given this name.
    #[inline(always)]
    pub(super) fn fields(self, scalar_name: &str) -> Option<Vec<Field>> {
        if self.0.is_empty() {
            Some(Vec::new())
        } else {
            self.some_fields(Vec::new(), scalar_name)
        }
    }

    /// The same for an event whose label has this shape.
    pub(super) fn shaped_fields(mut self, shape: &Shape) -> Option<Vec<Field>> {
        // A range that is repeated in a later chunk may have lost them.
        if self.0.is_empty() {
            return Some(Vec::new());
        }
        let (mut fields, len) = (Vec::with_capacity(shape.len()), self.0.len());
        for (word, name) in shape {
            let size = usize::from((word >> 8) as u8);
            let bits = little_endian(self.0.split_off(..size)?)?;
            let value = match (word & 0xFF, size) {
                (tag::INT, 1..) => Value::Int((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)),
                (tag::UINT, 1..) => bits.try_into().map_or(Value::Uint(bits), Value::Int),
                (tag::FLOAT, 4) => Value::Float(f32::from_bits(bits as u32).into()),
                (tag::FLOAT, 8) => Value::Float(f64::from_bits(bits)),
                (tag::BOOL, 1) => Value::Bool(bits != 0),
                (tag::TEXT, 0) => Value::Text(self.text()?.into()),
                _ => return None,
            };
            if word & ENDS_PAYLOAD != 0 {
                self.0 = self.0.get((len - self.0.len()).wrapping_neg() % 4..)?;
            }
            fields.push(Field {
                name: name.clone(),
                value,
            });
        }
        if self.0.is_empty() {
            return Some(fields);
        }
        self.some_fields(fields, "")
    }

    /// The shape at the end of a label.
    pub(super) fn shape(&mut self) -> Option<Shape> {
        let count = self.word()?;
        // Each event repeats the names, so long ones would multiply its size.
        let field = |_| Some((self.word()?, cut_text(self.text()?, 200).into()));
        (0..count).map(field).collect()
    }

    fn some_fields(mut self, mut fields: Vec<Field>, scalar_name: &str) -> Option<Vec<Field>> {
        let mut parents = Vec::<Parent>::new();
        let (mut unit, mut scope) = ("", "");
        while !self.0.is_empty() {
            let head = self.word()?;
            if head & 0x7F == tag::SMALL {
                let (name, value) = (scalar_name.into(), Value::Int((head >> 8).into()));
                fields.push(Field { name, value });
                continue;
            }
            let (tag, own_name) = (head & 0x7F, self.take(head >> 8)?.as_text()?);
            let name: Rc<str> = match parents.last_mut() {
                _ if matches!(
                    tag,
                    tag::SPAN | tag::LIFETIME | tag::FLOW | tag::DESCRIPTION..=tag::NEW_COLOR
                ) =>
                {
                    Field::no_name()
                }
                _ if head & tag::SCALAR != 0 => scalar_name.into(),
                Some(Parent {
                    name,
                    index: Some(index),
                }) => format!("{name}[{}]", std::mem::replace(index, *index + 1)).into(),
                Some(Parent { name, index: None }) => format!("{name}.{own_name}").into(),
                None => own_name.into(),
            };
            let value = match tag {
                tag::INT => Value::Int(self.long()? as i64),
                tag::UINT => self
                    .long()
                    .map(|number| number.try_into().map_or(Value::Uint(number), Value::Int))?,
                tag::FLOAT => Value::Float(f64::from_bits(self.long()?)),
                tag::BOOL => Value::Bool(self.long()? != 0),
                tag::SPAN | tag::LIFETIME => Value::Span {
                    parent: self.long()?,
                    is_range_too: tag == tag::LIFETIME,
                },
                tag::FLOW => Value::Flow(self.long()?),
                tag::NEW_NAME => Value::Amended(Amended::Name(self.text()?.into())),
                tag::NEW_CATEGORY => Value::Amended(Amended::Category(self.text()?.into())),
                tag::NEW_COLOR => Value::Amended(Amended::Color(self.long()? as u32)),
                tag::DESCRIPTION => {
                    // Each value repeats these, so long ones would multiply the record's size.
                    [unit, scope] = [self.text()?, self.text()?].map(|text| cut_text(text, 200));
                    continue;
                }
                tag::TEXT => Value::Text(self.text()?.into()),
                tag::ARRAY | tag::STRUCT if parents.len() < MAX_NESTING => {
                    // Each element repeats this name, so a long one would multiply the record's
                    // size.
                    let name = cut_text(&name, 1000).into();
                    parents.push(Parent {
                        name,
                        index: (tag == tag::ARRAY).then_some(0),
                    });
                    continue;
                }
                tag::END => {
                    parents.pop()?;
                    continue;
                }
                tag::TRUNCATED => {
                    fields.push(Field {
                        name: "nvtx.truncated".into(),
                        value: Value::Bool(true),
                    });
                    continue;
                }
                _ => return None,
            };
            let is_described =
                !(unit.is_empty() && scope.is_empty()) && value.as_number().is_some();
            fields.push(Field { name, value });
            if is_described {
                let name = fields[fields.len() - 1].name.clone();
                let texts = [("unit", unit), ("scope", scope)]
                    .into_iter()
                    .filter(|(_, text)| !text.is_empty());
                fields.extend(texts.map(|(what, text)| Field {
                    name: format!("{name}.{what}").into(),
                    value: Value::Text(text.into()),
                }));
            }
        }
        Some(fields)
    }
}
