//! Floats of 8 bits, which are read as `BF16`. That holds each of their values exactly.

use half::bf16;
use safetensors::Dtype;

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// With infinities and NaNs, as in IEEE 754.
    E5M2,
    /// The largest magnitude is NaN.
    E4M3,
    /// In these two, what would be -0 is NaN, and the bias is one more.
    E5M2WithOneZero,
    E4M3WithOneZero,
    /// A power of two, with no sign.
    E8M0,
}

impl Format {
    pub fn of(dtype: Dtype) -> Option<Self> {
        match dtype {
            Dtype::F8_E5M2 => Some(Self::E5M2),
            Dtype::F8_E4M3 => Some(Self::E4M3),
            Dtype::F8_E5M2FNUZ => Some(Self::E5M2WithOneZero),
            Dtype::F8_E4M3FNUZ => Some(Self::E4M3WithOneZero),
            Dtype::F8_E8M0 => Some(Self::E8M0),
            _ => None,
        }
    }

    /// Fills `bytes` with the values whose codes are in its first half.
    pub fn widen_in_place(self, bytes: &mut [u8]) {
        let values: [bf16; 256] = std::array::from_fn(|code| bf16::from_f64(self.value(code as u8)));
        // From the end, so that no code is overwritten before it is read.
        for position in (0..bytes.len() / 2).rev() {
            let value = values[usize::from(bytes[position])];
            bytes[2 * position..][..2].copy_from_slice(&value.to_ne_bytes());
        }
    }

    fn value(self, code: u8) -> f64 {
        let sign = if code < 0x80 { 1.0 } else { -1.0 };
        let finite = |mantissa_bits: i32, bias: i32| {
            let exponent = i32::from(code & 0x7f) >> mantissa_bits;
            let fraction = f64::from(code % (1 << mantissa_bits)) / f64::from(1 << mantissa_bits);
            sign * if exponent == 0 {
                fraction * 2f64.powi(1 - bias)
            } else {
                (1.0 + fraction) * 2f64.powi(exponent - bias)
            }
        };
        match (self, code) {
            (Self::E5M2, 0x7c | 0xfc) => sign * f64::INFINITY,
            (Self::E5M2, 0x7d..=0x7f | 0xfd..) | (Self::E4M3, 0x7f | 0xff) | (Self::E8M0, 0xff) => f64::NAN,
            (Self::E5M2WithOneZero | Self::E4M3WithOneZero, 0x80) => f64::NAN,
            (Self::E5M2, _) => finite(2, 15),
            (Self::E4M3, _) => finite(3, 7),
            (Self::E5M2WithOneZero, _) => finite(2, 16),
            (Self::E4M3WithOneZero, _) => finite(3, 8),
            (Self::E8M0, _) => 2f64.powi(i32::from(code) - 127),
        }
    }
}
