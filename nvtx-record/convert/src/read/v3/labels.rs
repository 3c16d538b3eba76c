//! Reads labels, and finds their origins in the source.

use super::cursor::{Cursor, Shape};
use crate::model::{Label, Origin};
use nvtx_record_format::v3::ORIGIN_FOLLOWS;
use nvtx_record_format::v3::{AT_SITE, HAS_COLOR, HAS_SHAPE, kind};
use std::collections::HashMap;
use std::rc::Rc;

/// A program has fewer call sites. This bounds what a forged log can make us keep.
const MAX_SITES: usize = 100_000;

/// The latest origin of each registered string's handle, with its text.
#[derive(Default)]
pub(super) struct Sites(HashMap<u32, (String, Rc<Origin>)>);

impl Sites {
    /// Reads any of the records that define a label. Most labels have an empty shape.
    pub(super) fn definition(&mut self, kind: u32, mut body: Cursor<'_>) -> Option<(Label, Shape)> {
        let origin = match kind {
            kind::NAME => None,
            kind::NAME_AT_SITE => self.of_site(body.word()?),
            _ => return self.label(body),
        };
        let label = Label::new(body.as_text()?, 0, "", 0, "");
        Some((Label { origin, ..label }, Shape::new()))
    }

    fn of_site(&self, handle: u32) -> Option<Rc<Origin>> {
        Some(Rc::clone(&self.0.get(&(handle & !AT_SITE))?.1))
    }

    fn label(&mut self, mut body: Cursor<'_>) -> Option<(Label, Shape)> {
        let (domain, category, color, handle) =
            (body.word()?, body.word()?, body.word()?, body.word()?);
        let text = body.text()?;
        let (name, origin) = match handle {
            0 => (text, None),
            AT_SITE.. => (text, self.of_site(handle)),
            _ => text
                .split_once(ORIGIN_FOLLOWS)
                .map_or((text, None), |(name, origin)| {
                    (name, Some(self.origin(handle, origin)))
                }),
        };
        let label = Label::new(
            name,
            domain & !(HAS_COLOR | HAS_SHAPE),
            body.optional_text()?,
            category,
            body.optional_text()?,
        );
        let color = (domain & HAS_COLOR != 0).then_some(color);
        let shape = if domain & HAS_SHAPE != 0 {
            body.shape()?
        } else {
            Shape::new()
        };
        Some((
            Label {
                color,
                origin,
                ..label
            },
            shape,
        ))
    }

    fn origin(&mut self, handle: u32, text: &str) -> Rc<Origin> {
        if let Some((_, origin)) = self.0.get(&handle).filter(|(known, _)| known == text) {
            return Rc::clone(origin);
        }
        let mut parts = text.splitn(3, '\t');
        let place = parts.next().and_then(|place| place.rsplit_once(':'));
        let origin = Rc::new(Origin {
            place: place.and_then(|(file, line)| Some((file.into(), line.parse().ok()?))),
            target_and_level: parts
                .next()
                .zip(parts.next())
                .map(|(target, level)| (target.into(), level.into())),
            ..Origin::default()
        });
        if self.0.len() < MAX_SITES {
            self.0.insert(handle, (text.into(), Rc::clone(&origin)));
        }
        origin
    }
}
