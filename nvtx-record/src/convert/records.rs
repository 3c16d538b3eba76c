//! Reads the words of a record. `None` always means that the record makes no sense.

use super::perfetto::Annotation;
use crate::format::{Head, tag};

pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    /// The next record's head and body.
    #[inline(always)]
    pub(super) fn record(&mut self) -> Option<(Head, Self)> {
        let head = Head::unpack(self.word()?);
        Some((head, Self(self.0.split_off(..8 * usize::from(head.words))?)))
    }

    pub(super) fn text(&mut self) -> Option<&'a str> {
        let len = usize::try_from(self.word()?).ok()?;
        str::from_utf8(&self.0.split_off(..len.checked_next_multiple_of(8)?)?[..len]).ok()
    }

    /// The named values that fill the rest of the body.
    #[inline(always)]
    pub(super) fn values(mut self) -> Option<Vec<Annotation>> {
        let mut values = Vec::new();
        while !self.0.is_empty() {
            values.push(self.value()?);
        }
        Some(values)
    }

    fn value(&mut self) -> Option<Annotation> {
        let mut value = Annotation { name: self.text()?.into(), ..Annotation::default() };
        match self.word()? {
            tag::INT => value.int = Some(self.word()? as i64),
            tag::UINT => value.uint = Some(self.word()?),
            tag::FLOAT => value.double = Some(f64::from_bits(self.word()?)),
            tag::BOOL => value.flag = Some(self.word()? != 0),
            tag::TEXT => value.text = Some(self.text()?.into()),
            _ => return None,
        }
        Some(value)
    }
}
