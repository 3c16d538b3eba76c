//! Settles an event's fields: every value gets a name of its own, and what a range's closing says
//! wins.

use crate::model::{Amended, Field, Label, Opening, Value};
use std::collections::{HashMap, HashSet};

/// Perfetto keeps one value for each name, and turns these characters into `_` first.
fn as_perfetto_has_it(byte: u8) -> u8 {
    if matches!(byte, b'.' | b'[' | b']') {
        b'_'
    } else {
        byte
    }
}

fn key(name: &str) -> Vec<u8> {
    name.bytes().map(as_perfetto_has_it).collect()
}

fn is_same_name(a: &Field, b: &Field) -> bool {
    let is_same_byte = |(a, b)| as_perfetto_has_it(a) == as_perfetto_has_it(b);
    a.name.len() == b.name.len()
        && a.value.is_shown()
        && b.value.is_shown()
        && a.name.bytes().zip(b.name.bytes()).all(is_same_byte)
}

/// Names a nameless value `payload`, and the second of one name `name (2)`. `earlier` have their
/// names already.
#[inline(always)]
pub(super) fn name_apart(earlier: &[Field], fields: &mut [Field]) {
    if !fields.is_empty() {
        name_some_apart(earlier, fields);
    }
}

fn name_some_apart(earlier: &[Field], fields: &mut [Field]) {
    /// Up to so many are compared pair by pair, which needs no memory.
    const FEW: usize = 12;
    for field in fields.iter_mut().filter(|field| field.value.is_shown()) {
        if field.name.is_empty() || field.name.starts_with(['[', '.']) {
            field.name = format!("payload{}", field.name).into();
        }
    }
    let repeats = |(index, field): (usize, &Field)| {
        earlier
            .iter()
            .chain(&fields[..index])
            .any(|other| is_same_name(field, other))
    };
    if earlier.len() + fields.len() > FEW || fields.iter().enumerate().any(repeats) {
        number_repeats(earlier, fields);
    }
}

/// Gives each repeat the lowest number that is free.
pub(super) fn number_repeats(earlier: &[Field], fields: &mut [Field]) {
    let mut taken: HashSet<_> = earlier.iter().map(|field| key(&field.name)).collect();
    let mut last_numbers = HashMap::new();
    for field in fields.iter_mut().filter(|field| field.value.is_shown()) {
        if taken.insert(key(&field.name)) {
            continue;
        }
        let number = last_numbers.entry(key(&field.name)).or_insert(1);
        let next_name = || {
            *number += 1;
            format!("{} ({number})", field.name).trim_start().to_owned()
        };
        field.name = std::iter::repeat_with(next_name)
            .find(|name| taken.insert(key(name)))
            .unwrap_or_default()
            .into();
    }
}

/// Takes any later name, colour or category out of a closing's fields, and gives them to the
/// opening.
#[inline(always)]
pub(super) fn apply_closing(opening: &mut Opening, closing: &mut Vec<Field>) {
    if !closing.is_empty() {
        amend(opening, closing);
        name_some_apart(&opening.fields, closing);
    }
}

fn amend(opening: &mut Opening, closing: &mut Vec<Field>) {
    let is_amendment = |field: &mut Field| matches!(field.value, Value::Amended(_));
    for field in closing.extract_if(.., is_amendment) {
        let Label {
            name,
            domain_id,
            domain,
            category,
            color,
            origin,
            ..
        } = &*opening.label;
        let mut label = Label::new(
            name,
            *domain_id,
            domain,
            0,
            category.as_deref().unwrap_or(""),
        );
        (label.color, label.origin) = (*color, origin.clone());
        match field.value {
            Value::Amended(Amended::Name(name)) if !name.is_empty() => label.name = name.into(),
            Value::Amended(Amended::Category(category)) => label.category = Some(category.into()),
            Value::Amended(Amended::Color(color)) => label.color = Some(color),
            _ => {}
        }
        opening.label = label.into();
    }
}
