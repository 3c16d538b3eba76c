//! What a capture saw.

use crate::{Category, Fault, Field, Unsupported, Value};

/// What a [`Record`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A mark.
    Mark,
    /// A push/pop range.
    Scope,
    /// A start/end range.
    Range,
    /// A range or mark with times of its own.
    Deferred,
    /// A counter's sample, with its values as fields.
    Counter,
}

/// One event of a capture.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// What it is.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Whether the name came as a registered string.
    pub registered: bool,
    /// Its domain's name; empty for the global domain.
    pub domain: &'static str,
    /// The native id of the thread that made it.
    pub thread: u32,
    /// The last name that the thread was given.
    pub thread_name: Option<String>,
    /// The index of the innermost captured push/pop range, of any domain, that the thread was in.
    pub parent: Option<usize>,
    /// When it began, on the clock of [`now`](crate::now).
    pub start: u64,
    /// When it ended; `None` for a range that was still open, and for all that is not a range.
    pub end: Option<u64>,
    /// Its category, if any.
    pub category: Option<Category>,
    /// Its colour as `0xAARRGGBB`, if any.
    pub color: Option<u32>,
    /// Its scalar payload, if any.
    pub payload: Option<Value>,
    /// The fields of its structured payloads.
    pub fields: Vec<Field>,
    /// A deferred event's track, or a counter's scope.
    pub track: Option<&'static str>,
}

impl Record {
    /// The value of the field with this name.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields
            .iter()
            .find(|field| field.name == name)
            .map(|field| &field.value)
    }

    /// Whether this is a push/pop or start/end range that had not closed.
    pub fn is_open(&self) -> bool {
        matches!(self.kind, Kind::Scope | Kind::Range) && self.end.is_none()
    }
}

/// All that a capture saw.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Captured {
    /// The events, in the order in which they reached the tool.
    pub records: Vec<Record>,
    /// The mistakes that the captured threads made.
    pub faults: Vec<Fault>,
    /// The valid NVTX of theirs that was not decoded.
    pub unsupported: Vec<Unsupported>,
}

impl Captured {
    /// Every record's name.
    pub fn names(&self) -> Vec<&str> {
        self.records
            .iter()
            .map(|record| record.name.as_str())
            .collect()
    }

    /// The records with this name.
    pub fn all(&self, name: &str) -> Vec<&Record> {
        self.records
            .iter()
            .filter(|record| record.name == name)
            .collect()
    }

    /// The one record with this name.
    ///
    /// # Panics
    /// Unless there is exactly one.
    #[track_caller]
    pub fn one(&self, name: &str) -> &Record {
        match self.all(name)[..] {
            [record] => record,
            _ => panic!(
                "expected one record named {name:?} among {:?}",
                self.names()
            ),
        }
    }

    /// Whether every range was closed and there was no fault.
    pub fn is_balanced(&self) -> bool {
        self.faults.is_empty() && !self.records.iter().any(Record::is_open)
    }

    /// The names, with what happened inside each push/pop range in brackets after it:
    /// `step(load decode(done)) idle`.
    pub fn outline(&self) -> String {
        let mut children = vec![Vec::new(); self.records.len() + 1];
        for (index, record) in self.records.iter().enumerate() {
            children[record.parent.map_or(0, |parent| parent + 1)].push(index);
        }
        // A child comes after its parent, so going backwards needs no recursion.
        let mut texts = vec![String::new(); self.records.len()];
        let join = |texts: &mut [String], of: &[usize]| {
            of.iter()
                .map(|&child| std::mem::take(&mut texts[child]))
                .collect::<Vec<_>>()
                .join(" ")
        };
        for (index, Record { name, .. }) in self.records.iter().enumerate().rev() {
            let inside = &children[index + 1];
            texts[index] = if inside.is_empty() {
                name.clone()
            } else {
                format!("{name}({})", join(&mut texts, inside))
            };
        }
        join(&mut texts, &children[0])
    }
}
