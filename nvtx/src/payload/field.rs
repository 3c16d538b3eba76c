//! The types that a field can have, and how each is laid out.
//!
//! This module and `schema` use each other, because a field may be an enum with a schema of its own.

use super::schema::EnumType;
use crate::text::Source;
use nvtx_sys::*;

/// What a field holds. The private fields keep sizes and type codes in step.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// An `NVTX_PAYLOAD_ENTRY_TYPE_*`.
    pub(crate) code: u64,
    /// The size of one element, which is also its alignment; 0 for text.
    pub(crate) element: usize,
    pub(crate) array: Option<usize>,
    pub(crate) variants: Option<fn() -> &'static EnumType>,
    /// The UUID of the correlation domain that its values are in.
    pub(crate) correlation: Option<&'static [u8; 16]>,
}

impl Shape {
    /// The shape of a string.
    pub const TEXT: Self = Self::of(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8, 0);

    const fn of(code: u64, element: usize) -> Self {
        Self {
            code,
            element,
            array: None,
            variants: None,
            correlation: None,
        }
    }

    /// An enum travels as the `u32` position of its variant.
    pub const fn of_enum(variants: fn() -> &'static EnumType) -> Self {
        Self {
            variants: Some(variants),
            ..u32::SHAPE
        }
    }

    pub(crate) const fn is_text(self) -> bool {
        self.element == 0
    }

    pub(crate) const fn size(self) -> usize {
        match self.array {
            Some(len) => self.element.saturating_mul(len),
            None => self.element,
        }
    }

    /// Where a field starts in the block of numbers when the one before it ends at `end`.
    #[inline(always)]
    pub(crate) const fn offset_after(self, end: usize) -> usize {
        if self.is_text() {
            end
        } else {
            end.next_multiple_of(self.element)
        }
    }

    /// The size of the block that holds these fields' numbers.
    pub const fn block_size(mut shapes: &[Self]) -> usize {
        let mut end = 0;
        while let [shape, rest @ ..] = shapes {
            (end, shapes) = (shape.offset_after(end).saturating_add(shape.size()), rest);
        }
        end
    }

    /// How many of the shapes are strings.
    pub const fn text_count(mut shapes: &[Self]) -> usize {
        let mut count = 0;
        while let [shape, rest @ ..] = shapes {
            (count, shapes) = (count + shape.is_text() as usize, rest);
        }
        count
    }
}

/// Receives a struct's values in the order of its schema.
pub trait Visitor {
    /// Announces a field. The elements of a number or array follow through `element`, or else one
    /// `text`.
    fn field(&mut self, shape: Shape);
    /// Takes the bytes of a number, or of one element of an array.
    fn element(&mut self, bytes: &[u8]);
    /// Takes a string.
    fn text(&mut self, text: Source<'_>);
}

/// A type that a payload struct's field can have.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of an NVTX payload",
    label = "unsupported field type",
    note = "use a number, bool, string, fixed array or derived enum, or add `#[nvtx(skip)]`"
)]
pub trait FieldType {
    /// How a schema describes it.
    const SHAPE: Shape;
    /// Hands its value to the visitor.
    fn write(&self, visitor: &mut impl Visitor);
}

/// A type that arrays can hold.
#[diagnostic::on_unimplemented(
    message = "an array in an NVTX payload cannot hold `{Self}`",
    note = "use an array of numbers, bools or derived enums, or add `#[nvtx(skip)]`"
)]
pub trait Element: FieldType {}

/// Hands the value of one field to the visitor.
#[inline(always)]
pub fn visit<T: FieldType + ?Sized>(value: &T, visitor: &mut impl Visitor) {
    visitor.field(T::SHAPE);
    value.write(visitor);
}

macro_rules! field_types {
    ($($type:ty: $shape:expr, |$value:ident, $visitor:ident| $write:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl FieldType for $type {
            const SHAPE: Shape = $shape;

            #[inline(always)]
            fn write(&self, $visitor: &mut impl Visitor) {
                let $value = self;
                $write
            }
        }
    )*};
}

macro_rules! numbers {
    ($($type:ty as $sent:ty: $code:ident,)*) => {$(
        field_types!(
            $type: Shape::of($code, size_of::<$sent>()),
            |value, to| to.element(&(*value as $sent).to_ne_bytes());
        );
        #[diagnostic::do_not_recommend]
        impl Element for $type {}
    )*};
}

numbers! {
    i8 as i8: NVTX_PAYLOAD_ENTRY_TYPE_INT8,
    u8 as u8: NVTX_PAYLOAD_ENTRY_TYPE_UINT8,
    i16 as i16: NVTX_PAYLOAD_ENTRY_TYPE_INT16,
    u16 as u16: NVTX_PAYLOAD_ENTRY_TYPE_UINT16,
    i32 as i32: NVTX_PAYLOAD_ENTRY_TYPE_INT32,
    u32 as u32: NVTX_PAYLOAD_ENTRY_TYPE_UINT32,
    i64 as i64: NVTX_PAYLOAD_ENTRY_TYPE_INT64,
    u64 as u64: NVTX_PAYLOAD_ENTRY_TYPE_UINT64,
    isize as i64: NVTX_PAYLOAD_ENTRY_TYPE_INT64,
    usize as u64: NVTX_PAYLOAD_ENTRY_TYPE_UINT64,
    f32 as f32: NVTX_PAYLOAD_ENTRY_TYPE_FLOAT,
    f64 as f64: NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE,
}

/// NVTX has no boolean type; as an enum, tools show the words.
static BOOL: EnumType = EnumType::new("bool", &["false", "true"]);

#[diagnostic::do_not_recommend]
impl Element for bool {}

field_types! {
    bool: Shape { variants: Some(|| &BOOL), ..u8::SHAPE },
        |value, to| to.element(&[u8::from(*value)]);
    str: Shape::TEXT, |value, to| to.text(Source::Str(value));
    String: Shape::TEXT, |value, to| to.text(Source::Str(value));
    std::borrow::Cow<'_, str>: Shape::TEXT, |value, to| to.text(Source::Str(value));
    core::ffi::CStr: Shape::TEXT, |value, to| to.text(Source::C(value));
    std::ffi::CString: Shape::TEXT, |value, to| to.text(Source::C(value));
    core::fmt::Arguments<'_>: Shape::TEXT, |value, to| to.text(Source::Format(*value));
    char: Shape::TEXT, |value, to| to.text(Source::Str(value.encode_utf8(&mut [0; 4])));
    // Nsight Systems exports 128-bit integers blank, so they go as their digits.
    i128: Shape::TEXT, |value, to| to.text(Source::Format(format_args!("{value}")));
    u128: Shape::TEXT, |value, to| to.text(Source::Format(format_args!("{value}")));
}

#[diagnostic::do_not_recommend]
impl<T: Element, const N: usize> FieldType for [T; N] {
    const SHAPE: Shape = Shape {
        array: Some(N),
        ..T::SHAPE
    };

    #[inline(always)]
    fn write(&self, visitor: &mut impl Visitor) {
        for element in self {
            element.write(visitor);
        }
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: FieldType + ?Sized> FieldType for $pointer {
            const SHAPE: Shape = T::SHAPE;

            #[inline(always)]
            fn write(&self, visitor: &mut impl Visitor) {
                T::write(self, visitor);
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);
