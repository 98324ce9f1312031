//! Kernels that try a function of `math::quick` on a whole block, and the exact one where that gave a NaN.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Kernel;
use crate::kernels::number::Float;
use crate::kernels::simd;

/// A `fn(DType) -> Option<Kernel>` for the floats, from a function that both `math::quick` and `math::exact` have:
/// `retried!(pow(a, b))`.
macro_rules! retried {
    ($function:ident($($x:ident),+)) => {{
        use $crate::base::DType;
        use $crate::kernels::elementwise::{loops::through_f32, retry::run};
        use $crate::kernels::{Kernel, kernel, math};
        const SINGLE: Kernel = $crate::kernels::retried!(@as widest, f32, $function($($x),+));
        (|dtype| match dtype {
            DType::F16 => Some(|args, out| through_f32(DType::F16, SINGLE, DType::F32, args, out)),
            DType::BF16 => Some(|args, out| through_f32(DType::BF16, SINGLE, DType::F32, args, out)),
            DType::F32 => Some(SINGLE),
            DType::F64 => Some($crate::kernels::retried!(@as wide, f64, $function($($x),+))),
            _ => None,
        }) as fn(DType) -> Option<Kernel>
    }};
    (@as $simd:ident, $T:ident, $function:ident($($x:ident),+)) => {
        |args, out| {
            let quick: Kernel = kernel!(@loop $simd, $T, same, [$($x),+], math::quick::$function($($x),+));
            run::<$T>(quick, |[$($x,)+ ..]| math::exact::$function($($x),+), args, out);
        }
    };
}
pub(crate) use retried;

pub(crate) fn run<T: Float>(quick: Kernel, exact: fn([T; 2]) -> T, args: &[&[u8]], out: &mut [u8]) {
    quick(args, out);
    let out: &mut [T] = cast_slice_mut(out);
    if simd::wide(
        #[inline(always)]
        || out.iter().fold(false, |any, value| any | value.is_nan()),
    ) {
        let operands: [&[T]; 2] = [cast_slice(args[0]), cast_slice(args[args.len() - 1])];
        for (index, value) in out.iter_mut().enumerate().filter(|(_, value)| value.is_nan()) {
            *value = exact(operands.map(|operand| operand[index]));
        }
    }
}
