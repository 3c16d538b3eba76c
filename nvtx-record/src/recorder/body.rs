//! Encodes the words that follow a record's head.

use crate::format::tag;
use nvtx_tool::{Field, Value};

/// No value is added past this many words. With the longest name and text, a body still fits its 16-bit length.
const FULL: usize = 56_000;
const MAX_TEXT: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Body(pub(super) Vec<u64>);

impl Body {
    pub(super) fn words(&mut self, words: &[u64]) -> &mut Self {
        self.0.extend_from_slice(words);
        self
    }

    /// Its length, then its bytes padded with zeros.
    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        let len = (0..=text.len().min(MAX_TEXT)).rfind(|&len| text.is_char_boundary(len)).unwrap_or(0);
        self.0.push(len as u64);
        self.0.extend(
            text.as_bytes()[..len]
                .chunks(8)
                .map(|bytes| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))),
        );
        self
    }

    pub(super) fn values(&mut self, payload: Option<&Value>, fields: &[Field]) -> &mut Self {
        let mut all = payload
            .map(|value| ("payload", value))
            .into_iter()
            .chain(fields.iter().map(|field| (field.name, &field.value)));
        if all.try_for_each(|(name, value)| self.value(name, value)).is_none() {
            self.text("nvtx.truncated").words(&[tag::BOOL, 1]);
        }
        self
    }

    /// Arrays and structs are flattened, as `name[0]` and `name.field`.
    fn value(&mut self, name: &str, value: &Value) -> Option<()> {
        if self.0.len() > FULL {
            return None;
        }
        match value {
            Value::Array(values) => {
                return values
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, value)| self.value(&format!("{name}[{index}]"), value));
            }
            Value::Struct(fields) => {
                return fields.iter().try_for_each(|field| self.value(&format!("{name}.{}", field.name), &field.value));
            }
            &Value::Int(number) if i64::try_from(number).is_ok() => self.text(name).words(&[tag::INT, number as u64]),
            &Value::Int(number) if u64::try_from(number).is_ok() => self.text(name).words(&[tag::UINT, number as u64]),
            Value::Float(number) => self.text(name).words(&[tag::FLOAT, number.to_bits()]),
            &Value::Bool(flag) => self.text(name).words(&[tag::BOOL, flag.into()]),
            Value::Text(text) => self.text(name).words(&[tag::TEXT]).text(text),
            other => self.text(name).words(&[tag::TEXT]).text(&other.to_string()),
        };
        Some(())
    }
}
