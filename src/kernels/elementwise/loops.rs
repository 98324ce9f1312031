//! Turning scalar expressions into block kernels.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Kernel, convert_kernel};
use crate::base::{DType, Element, Plain};
use crate::kernels::number::with_bits;
pub(crate) use crate::kernels::simd::{baseline, wide, widest};

/// A `fn(DType) -> Option<Kernel>` from one expression for each family of operand types: `float`, `int` or
/// `bool`. The result has the operands' type, unless `-> bool,` comes first:
///
/// ```text
/// kernel!(|a, b| float: a + b, int: a.wrapping_add(b), bool: a | b)
/// kernel!(|a, b| -> bool, float: a < b, int: a < b)
/// ```
macro_rules! kernel {
    (|$($x:ident),+| -> bool, $($family:ident: $body:expr),+ $(,)?) => {
        $crate::kernels::kernel!(@table bool, [$($x),+], $($family: $body),+)
    };
    (|$($x:ident),+| $($family:ident: $body:expr),+ $(,)?) => {
        $crate::kernels::kernel!(@table same, [$($x),+], $($family: $body),+)
    };
    (@table $result:tt, $args:tt, $($family:ident: $body:expr),+) => {
        (|dtype| None$(.or_else(|| $crate::kernels::kernel!(@$family dtype, $result, $args, $body)))+)
            as fn($crate::base::DType) -> Option<$crate::kernels::Kernel>
    };
    (@float $dtype:ident, $result:tt, $args:tt, $body:expr) => {{
        use $crate::base::DType;
        use $crate::kernels::{Kernel, elementwise::loops};
        const SINGLE: Kernel = $crate::kernels::kernel!(@loop widest, f32, $result, $args, $body);
        type Single = $crate::kernels::kernel!(@result $result, f32);
        const RESULT: DType = <Single as $crate::base::Element>::DTYPE;
        match $dtype {
            DType::F16 => Some::<Kernel>(|args, out| loops::through_f32(DType::F16, SINGLE, RESULT, args, out)),
            DType::BF16 => Some::<Kernel>(|args, out| loops::through_f32(DType::BF16, SINGLE, RESULT, args, out)),
            DType::F32 => Some(SINGLE),
            _ => $crate::kernels::kernel!(@each $dtype, wide, [F64 f64], $result, $args, $body),
        }
    }};
    (@int $dtype:ident, $($rest:tt)*) => {
        $crate::kernels::kernel!(@each $dtype, wide, [I32 i32 I64 i64 U32 u32 U64 u64], $($rest)*)
            .or($crate::kernels::kernel!(@each $dtype, baseline, [I8 i8 I16 i16 U8 u8 U16 u16], $($rest)*))
    };
    (@bool $dtype:ident, $($rest:tt)*) => { $crate::kernels::kernel!(@each $dtype, baseline, [Bool bool], $($rest)*) };
    (@each $dtype:ident, $simd:ident, [$($name:ident $T:ident)+], $result:tt, $args:tt, $body:expr) => {
        match $dtype {
            $($crate::base::DType::$name => {
                Some::<$crate::kernels::Kernel>($crate::kernels::kernel!(@loop $simd, $T, $result, $args, $body))
            })+
            _ => None,
        }
    };
    (@loop $simd:ident, $T:ident, $result:tt, [$($x:ident),+], $body:expr) => {
        |args, out| {
            $crate::kernels::elementwise::loops::$simd(#[inline(always)] || {
                $crate::kernels::elementwise::loops::apply::<$T, $crate::kernels::kernel!(@result $result, $T)>(
                    args,
                    out,
                    #[inline(always)] |[$($x,)+ ..]| $body,
                )
            })
        }
    };
    (@result same, $T:ident) => { $T };
    (@result bool, $T:ident) => { bool };
}
pub(crate) use kernel;

/// Applies `f` along up to three blocks. The last block stands in for missing ones, which `f` ignores.
#[inline(always)]
pub(crate) fn apply<T: Element, R: Element>(args: &[&[u8]], out: &mut [u8], f: impl Fn([T; 3]) -> R) {
    let out: &mut [R::Stored] = cast_slice_mut(out);
    let [a, b, c] = blocks::<T::Stored>(args);
    let len = out.len();
    let (a, b, c) = (&a[..len], &b[..len], &c[..len]);
    // A plain counter leaves no iterator adapters to instantiate and inline in each of many hundred kernels.
    let mut index = 0;
    while index < len {
        out[index] = f([T::load(a[index]), T::load(b[index]), T::load(c[index])]).store();
        index += 1;
    }
}

#[inline]
fn blocks<'a, T: Plain>(args: &[&'a [u8]]) -> [&'a [T]; 3] {
    [cast_slice(args[0]), cast_slice(args[args.len() / 2]), cast_slice(args[args.len() - 1])]
}

/// Runs an `f32` kernel, whose results are `result` (`F32` or `Bool`), on operands of a 16-bit float type.
pub(crate) fn through_f32(half: DType, kernel: Kernel, result: DType, args: &[&[u8]], out: &mut [u8]) {
    const BLOCK: usize = 256;
    let (widen, narrow) = (convert_kernel(half, DType::F32), convert_kernel(DType::F32, half));
    let out_size = result.size().min(half.size());
    let (mut operands, mut results) = ([[0f32; BLOCK]; 3], [0f32; BLOCK]);
    for (block, out) in out.chunks_mut(BLOCK * out_size).enumerate() {
        let len = out.len() / out_size;
        for (arg, operand) in args.iter().zip(&mut operands) {
            widen(&[&arg[block * BLOCK * half.size()..][..len * half.size()]], cast_slice_mut(&mut operand[..len]));
        }
        let operands = operands.each_ref().map(|operand| cast_slice(&operand[..len]));
        if result == DType::Bool {
            kernel(&operands[..args.len()], out);
        } else {
            kernel(&operands[..args.len()], cast_slice_mut(&mut results[..len]));
            narrow(&[cast_slice(&results[..len])], out);
        }
    }
}

/// The kernel of `mask ? a : b`, where `a` and `b` are of `dtype`.
pub(crate) fn select_kernel(dtype: DType) -> Kernel {
    with_bits!(dtype, T => select::<T>)
}

fn select<T: Plain>(args: &[&[u8]], out: &mut [u8]) {
    let (mask, a, b): (_, &[T], &[T]) = (args[0], cast_slice(args[1]), cast_slice(args[2]));
    let out: &mut [T] = cast_slice_mut(out);
    wide(
        #[inline(always)]
        || {
            for (((out, &mask), &a), &b) in out.iter_mut().zip(mask).zip(a).zip(b) {
                *out = std::hint::select_unpredictable(mask != 0, a, b);
            }
        },
    );
}
