//! Writes the values that an event carries.

use super::shapes::{self, Shape};
use crate::thread::Encoder;
use crate::thread::Session;
use nvtx_record_format::v3::{BRIEF_LIMIT, tag};
use nvtx_support::{cut_text, hash_of};
use nvtx_tool::__private::{Attributes, Item, Number, Payloads, Values, Visitor};
use std::fmt;

/// The words that are kept free for the ends of arrays and structs, and for the mark of truncation.
const CLOSING_WORDS: usize = 48;
/// The words that a long array leaves for the fields after it.
const LATER_FIELDS_WORDS: usize = 512;

/// With a `shape`, the label has that. If the values do not fit then the encoder is overflowed,
/// unless the writer says to leave some out.
#[inline(always)]
pub(super) fn write(
    session: Session<'_>,
    encoder: &mut Encoder<'_>,
    values: Values<'_>,
    shape: Shape<'_>,
) {
    match (values, shape) {
        (Values::None, _) => {}
        (Values::Number(number), _) => match small(number) {
            Some(word) => _ = encoder.words([word]),
            None => _ = encoder.words(scalar(encode(number))),
        },
        (Values::Payloads(_), Some(payloads)) => shapes::write(session, encoder, payloads),
        (Values::Payloads(payloads), None) => write_fields(session, encoder, payloads),
    }
}

/// The one word of a scalar payload that needs no more.
#[inline(always)]
pub(super) fn small(number: Number) -> Option<u32> {
    match number {
        Number::Unsigned(small @ ..BRIEF_LIMIT) => Some(tag::SMALL | (small as u32) << 8),
        Number::Signed(small) if (small as u64) < BRIEF_LIMIT => {
            Some(tag::SMALL | (small as u32) << 8)
        }
        _ => None,
    }
}

/// The words of an event's one scalar payload.
#[inline(always)]
pub(super) fn scalar((tag, bits): (u32, u64)) -> [u32; 3] {
    [tag | tag::SCALAR, bits as u32, (bits >> 32) as u32]
}

#[inline(always)]
pub(super) fn encode(number: Number) -> (u32, u64) {
    match number {
        Number::Signed(number) => (tag::INT, number as u64),
        Number::Unsigned(number) => (tag::UINT, number),
        Number::Float(number) => (tag::FLOAT, number.to_bits()),
    }
}

#[inline(never)]
fn write_fields(session: Session<'_>, encoder: &mut Encoder<'_>, payloads: &Payloads<'_>) {
    let mut fields = Fields {
        encoder,
        payloads,
        longest_text: session.log().longest_text(),
        left_out: 0,
        is_truncated: false,
        correlation: 0,
    };
    if let Some(attributes) = payloads.amendment() {
        fields.amend(attributes);
    }
    payloads.visit(&mut fields);
    match (fields.is_truncated, session.must_fit()) {
        (false, _) => {}
        (true, true) => _ = encoder.words([tag::TRUNCATED]),
        (true, false) => encoder.set_overflowed(),
    }
}

struct Fields<'a, 'b> {
    encoder: &'a mut Encoder<'b>,
    payloads: &'a Payloads<'a>,
    longest_text: usize,
    /// How deep we are inside an array or struct that found no room.
    left_out: usize,
    is_truncated: bool,
    /// The correlation domain of the next values, or 0.
    correlation: u64,
}

impl Fields<'_, '_> {
    /// Writes a value's tag and name, if there is room for `bytes` more.
    #[inline(always)]
    fn begin(&mut self, tag: u32, name: &str, bytes: usize) -> bool {
        let fits = self.left_out == 0
            && (name.len() + bytes) / 4 + 4 + CLOSING_WORDS <= self.encoder.room();
        if fits {
            self.encoder
                .words([tag | (name.len() as u32) << 8])
                .bytes(name.as_bytes());
        }
        self.is_truncated |= !fits;
        fits
    }

    #[inline(always)]
    fn number(&mut self, name: &str, (tag, bits): (u32, u64)) {
        if self.begin(tag, name, 8) {
            self.encoder.long(bits);
        }
        if self.correlation != 0 && bits != nvtx_sys::NVTX_CORRELATION_VALUE_NONE {
            self.flow(bits);
        }
    }

    #[cold]
    fn flow(&mut self, value: impl std::hash::Hash) {
        if self.begin(tag::FLOW, "", 8) {
            self.encoder.long(hash_of((self.correlation, value)));
        }
    }

    fn text(&mut self, name: &str, text: &str) {
        let text = cut_text(text, self.longest_text);
        if self.begin(tag::TEXT, name, text.len()) {
            self.encoder.text(text);
        }
        if self.correlation != 0 && !text.is_empty() {
            self.flow(text);
        }
    }

    /// Texts that are no value.
    fn texts(&mut self, tag: u32, texts: &[&str]) {
        let longest = self.longest_text;
        let texts = texts.iter().map(|text| cut_text(text, longest));
        if self.begin(tag, "", texts.clone().map(|text| text.len() + 8).sum()) {
            for text in texts {
                self.encoder.text(text);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn amend(
        &mut self,
        Attributes {
            name,
            category,
            color,
        }: Attributes<'_>,
    ) {
        match name {
            Some(Item::Text(text)) => text.with_str(|name| self.texts(tag::NEW_NAME, &[name])),
            Some(Item::Registered(handle)) => {
                self.texts(tag::NEW_NAME, &[self.payloads.string(handle)])
            }
            _ => {}
        }
        match category.map(|id| (id, self.payloads.domain().category_name(id))) {
            Some((_, Some(name))) => self.texts(tag::NEW_CATEGORY, &[name]),
            Some((id, None)) if self.begin(tag::NEW_CATEGORY, "", 16) => {
                _ = self.encoder.displayed(&id, 16)
            }
            _ => {}
        }
        if let Some(color) = color {
            self.number("", (tag::NEW_COLOR, color.into()));
        }
    }

    #[inline(never)]
    fn displayed(&mut self, name: &str, value: &dyn fmt::Display, most: usize) {
        let most = most.min(self.longest_text);
        if self.begin(tag::TEXT, name, most) {
            self.encoder.displayed(value, most);
        }
    }
}

impl Visitor<'_> for Fields<'_, '_> {
    #[inline(always)]
    fn item(&mut self, name: &'static str, item: Item<'_>) {
        match item {
            Item::Int(number) => match (i64::try_from(number), u64::try_from(number)) {
                (Ok(number), _) => self.number(name, (tag::INT, number as u64)),
                (_, Ok(number)) => self.number(name, (tag::UINT, number)),
                _ => self.displayed(name, &number, 40),
            },
            Item::Huge(number) => self.displayed(name, &number, 40),
            Item::Float(number) => self.number(name, (tag::FLOAT, number.to_bits())),
            Item::Bool(flag) => self.number(name, (tag::BOOL, flag.into())),
            Item::Text(text) => text.with_str(|text| self.text(name, text)),
            Item::Registered(handle) => self.text(name, self.payloads.string(handle)),
            Item::Flags(flags) => self.displayed(name, &flags, 2048),
            Item::Bytes(bytes) => {
                self.displayed(name, &Hexadecimal(bytes), bytes.len().saturating_mul(2))
            }
            Item::Array | Item::Struct => {
                let tag = if matches!(item, Item::Array) {
                    tag::ARRAY
                } else {
                    tag::STRUCT
                };
                self.left_out += usize::from(!self.begin(tag, name, 0));
            }
            Item::End if self.left_out > 0 => self.left_out -= 1,
            Item::End => _ = self.encoder.words([tag::END]),
        }
    }

    fn unreadable(&mut self, name: &'static str) {
        if self.begin(
            tag::TEXT,
            "nvtx.unreadable",
            name.len().min(self.longest_text),
        ) {
            self.encoder.text(cut_text(name, self.longest_text));
        }
    }

    fn describe(&mut self, unit: Option<&'static str>, scope: Option<&'static str>) {
        self.texts(tag::DESCRIPTION, &[unit.unwrap_or(""), scope.unwrap_or("")]);
    }

    fn correlate(&mut self, domain: u64) {
        self.correlation = domain;
    }

    fn wants_elements(&mut self) -> bool {
        let has_room = self.left_out == 0 && self.encoder.room() > LATER_FIELDS_WORDS;
        self.is_truncated |= !has_room;
        has_room
    }
}

struct Hexadecimal<'a>(&'a [u8]);

impl fmt::Display for Hexadecimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
