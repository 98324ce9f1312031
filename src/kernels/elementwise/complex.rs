//! Taking complex numbers apart and putting them together, and the arithmetic that is quicker without that.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::Kernel;
use super::loops::{apply, wide};
use crate::base::{DType, Plain};

/// For a complex `dtype`: the real parts, or else the imaginary ones.
pub(crate) fn part(dtype: DType, is_imaginary: bool) -> Kernel {
    match (dtype, is_imaginary) {
        (DType::C64, false) => every_other::<u32, 0>,
        (DType::C64, true) => every_other::<u32, 1>,
        (_, false) => every_other::<u64, 0>,
        (_, true) => every_other::<u64, 1>,
    }
}

/// Numbers of a complex `dtype`, from their two parts.
pub(crate) fn joined(dtype: DType) -> Kernel {
    if dtype == DType::C64 { interleave::<u32> } else { interleave::<u64> }
}

macro_rules! arithmetic {
    ($($name:ident $operator:tt),*) => {$(
        pub(crate) fn $name(dtype: DType) -> Kernel {
            match dtype {
                DType::C64 => |args, out| wide(#[inline(always)] || apply(args, out, |[a, b, _]: [Complex<f32>; 3]| a $operator b)),
                _ => |args, out| wide(#[inline(always)] || apply(args, out, |[a, b, _]: [Complex<f64>; 3]| a $operator b)),
            }
        }
    )*};
}
arithmetic!(sum +, difference -, product *);

fn every_other<T: Plain, const FIRST: usize>(args: &[&[u8]], out: &mut [u8]) {
    let pairs: &[[T; 2]] = cast_slice(args[0]);
    let out: &mut [T] = cast_slice_mut(out);
    wide(
        #[inline(always)]
        || {
            for (slot, pair) in out.iter_mut().zip(pairs) {
                *slot = pair[FIRST];
            }
        },
    );
}

fn interleave<T: Plain>(args: &[&[u8]], out: &mut [u8]) {
    let [real, imag]: [&[T]; 2] = [cast_slice(args[0]), cast_slice(args[1])];
    let out: &mut [[T; 2]] = cast_slice_mut(out);
    wide(
        #[inline(always)]
        || {
            for ((slot, &real), &imag) in out.iter_mut().zip(real).zip(imag) {
                *slot = [real, imag];
            }
        },
    );
}
