//! Decoded events.

use std::fmt;

/// A domain, which lasts for the rest of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Domain {
    /// A small number: 0 for the global domain.
    pub id: u32,
    /// Empty for the global domain.
    pub name: &'static str,
}

impl Domain {
    /// The domain of events that name none.
    pub const GLOBAL: Self = Self { id: 0, name: "" };
}

/// An event's category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Category {
    /// Never 0.
    pub id: u32,
    /// Its name in the event's domain, if it has been given one.
    pub name: Option<&'static str>,
}

/// A mark, or the opening of a range.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Its domain.
    pub domain: Domain,
    /// Empty if the client gave none. Invalid text has become U+FFFD, and text past 16 KiB is cut.
    pub name: &'a str,
    /// Whether the name came as a registered string.
    pub registered: bool,
    /// Its category, if any.
    pub category: Option<Category>,
    /// Its colour as `0xAARRGGBB`, if any.
    pub color: Option<u32>,
    /// Its scalar payload, if any.
    pub payload: Option<&'a Value>,
    /// The fields of all its structured payloads, in order.
    pub fields: &'a [Field],
}

/// An event with times of its own, in nanoseconds on the clock of [`now`](crate::now).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Deferred<'a> {
    /// Its name and attributes.
    pub event: Event<'a>,
    /// When the range began, or the mark was made.
    pub start: u64,
    /// When the range ended, never before `start`; `None` for a mark.
    pub end: Option<u64>,
    /// The name of the scope that it happened in, such as a CUDA stream.
    pub track: Option<&'static str>,
}

/// What the closing of a range changes of the attributes that it opened with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Amendment<'a> {
    /// The range's domain.
    pub domain: Domain,
    /// The id of a start/end range. `None` means this thread's innermost push/pop range in the
    /// domain.
    pub id: Option<u64>,
    /// Its new name, if any.
    pub name: Option<&'a str>,
    /// Its new category, if any.
    pub category: Option<Category>,
    /// Its new colour as `0xAARRGGBB`, if any.
    pub color: Option<u32>,
}

/// A counter's value, or a group's values, at one moment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The counter's domain.
    pub domain: Domain,
    /// The name of the counter or group.
    pub name: &'static str,
    /// The name of its scope, such as one GPU. Counters of one name in different scopes are
    /// different counters.
    pub scope: Option<&'static str>,
    /// The unit that it was registered with. Values and limits have been scaled to it.
    pub unit: Option<&'static str>,
    /// The lower and upper bounds that it was registered with.
    pub limits: (Option<f64>, Option<f64>),
    /// For a sample from a batch, its time on the clock of [`now`](crate::now).
    pub time: Option<u64>,
    /// A single counter has one field, with an empty name.
    pub values: &'a [Field],
}

/// A named value in a structured payload.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// Empty if the schema gave none.
    pub name: &'static str,
    /// Its value.
    pub value: Value,
    /// Its own unit, if it has one. The value has been scaled to it.
    pub unit: Option<&'static str>,
    /// For a counter in a group, the name of its own scope, if it has one.
    pub scope: Option<&'static str>,
}

/// A decoded value. Integers of every width and sign are one variant, so they compare by value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An integer or address.
    Int(i128),
    /// A floating-point number.
    Float(f64),
    /// A variant of an enum named `bool`.
    Bool(bool),
    /// A string, or the name of an enum's variant.
    Text(String),
    /// An array.
    Array(Vec<Value>),
    /// A nested struct.
    Struct(Vec<Field>),
    /// Bytes with no known meaning.
    Bytes(Vec<u8>),
}

macro_rules! values {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

values! {
    Int: i32, u32, i64, u64;
    Float: f32, f64;
    Bool: bool;
    Text: &str, String;
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<T: fmt::Display>(
            f: &mut fmt::Formatter<'_>,
            open: char,
            items: &[T],
            close: char,
        ) -> fmt::Result {
            write!(
                f,
                "{open}{}{close}",
                items
                    .iter()
                    .map(T::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::Array(values) => list(f, '[', values, ']'),
            Self::Struct(fields) => list(f, '{', fields, '}'),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}
