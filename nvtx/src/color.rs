//! Colours.

/// The colour of an event in the timeline. It converts to and from a `u32` as `0xAARRGGBB`,
/// where a bare `0xRRGGBB` is opaque.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Color(pub(crate) u32);

macro_rules! named {
    ($($name:ident = $rgb:literal),* $(,)?) => {
        impl Color {
            $(#[doc = concat!("The CSS colour of this name, `", stringify!($rgb), "`.")]
            pub const $name: Self = Self(0xFF00_0000 | $rgb);)*
        }
        const NAMED: &[(&str, Color)] = &[$((stringify!($name), Color::$name)),*];
    };
}

named! {
    BLACK = 0x000000,
    BLUE = 0x0000FF,
    BROWN = 0xA52A2A,
    CYAN = 0x00FFFF,
    GOLD = 0xFFD700,
    GRAY = 0x808080,
    GREEN = 0x008000,
    INDIGO = 0x4B0082,
    LIME = 0x00FF00,
    MAGENTA = 0xFF00FF,
    MAROON = 0x800000,
    NAVY = 0x000080,
    OLIVE = 0x808000,
    ORANGE = 0xFFA500,
    PINK = 0xFFC0CB,
    PURPLE = 0x800080,
    RED = 0xFF0000,
    SILVER = 0xC0C0C0,
    TEAL = 0x008080,
    VIOLET = 0xEE82EE,
    WHITE = 0xFFFFFF,
    YELLOW = 0xFFFF00,
}

impl Color {
    /// An opaque colour.
    pub const fn rgb(red: u8, green: u8, blue: u8) -> Self {
        Self::rgba(red, green, blue, 0xFF)
    }

    /// A colour with transparency; an `alpha` of 255 is opaque.
    pub const fn rgba(red: u8, green: u8, blue: u8, alpha: u8) -> Self {
        Self(u32::from_be_bytes([alpha, red, green, blue]))
    }

    /// Reads `#rrggbb`, or the name of one of the constants in any case.
    ///
    /// ```
    /// assert_eq!(nvtx::Color::parse("teal"), nvtx::Color::parse("#008080"));
    /// assert_eq!(nvtx::Color::parse("#+08080"), None);
    /// ```
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix('#') {
            Some(hex) if hex.len() == 6 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                u32::from_str_radix(hex, 16)
                    .ok()
                    .map(|rgb| Self(0xFF00_0000 | rgb))
            }
            _ => NAMED
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(text))
                .map(|&(_, color)| color),
        }
    }
}

impl From<u32> for Color {
    #[inline(always)]
    fn from(argb: u32) -> Self {
        // Nobody who writes `0x008080` means a fully transparent colour.
        Self(if argb >> 24 == 0 {
            0xFF00_0000 | argb
        } else {
            argb
        })
    }
}

impl From<Color> for u32 {
    #[inline(always)]
    fn from(color: Color) -> Self {
        color.0
    }
}
