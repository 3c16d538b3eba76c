//! Floating-point numbers of every width, as the nearest `f64`.

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Half,
    /// bfloat16: the upper half of a `Single`.
    Brain,
    Single,
    Double,
    /// The 80 bits of x86, whose leading 1 is stored.
    Extended,
    Quadruple,
}

impl Format {
    pub(super) fn of_long_double(size: usize) -> Self {
        match size {
            8 => Self::Double,
            _ if cfg!(any(target_arch = "x86", target_arch = "x86_64")) => Self::Extended,
            _ => Self::Quadruple,
        }
    }

    #[inline(always)]
    pub(super) fn read(self, bits: u128) -> f64 {
        match self {
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits as u64),
            Self::Brain => f32::from_bits((bits as u32) << 16).into(),
            Self::Half => ieee(bits, 5, 10),
            Self::Quadruple => ieee(bits, 15, 112),
            Self::Extended => ieee(bits >> 64 << 63 | bits & u128::from(u64::MAX >> 1), 15, 63),
        }
    }
}

/// A sign, an exponent and a fraction, in the lowest bits. Any above those are padding.
#[cold]
fn ieee(bits: u128, exponent_bits: u32, fraction_bits: u32) -> f64 {
    let (fraction, all_ones) = (bits & ((1 << fraction_bits) - 1), (1 << exponent_bits) - 1);
    let exponent = (bits >> fraction_bits) as i32 & all_ones;
    let share = fraction as f64 / (1_u128 << fraction_bits) as f64;
    let magnitude = match exponent {
        _ if exponent == all_ones && fraction == 0 => f64::INFINITY,
        _ if exponent == all_ones => f64::NAN,
        0 => share * power_of_two(1 - all_ones / 2),
        _ => (1.0 + share) * power_of_two(exponent - all_ones / 2),
    };
    if bits >> (fraction_bits + exponent_bits) & 1 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

/// Too small a power is 0, and too large a one infinite.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent.clamp(-1023, 1024) + 1023) as u64) << 52)
}
