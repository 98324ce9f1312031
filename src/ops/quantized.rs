//! Products with quantised weights, in the format that `kernels::quantized` describes.

use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, shape};
use crate::kernels::{self, RUN};

/// `x [B.., M, K]` times the transpose of the weights that codes `[B.., N, ..]` and scales `[B.., N, groups]` stand for.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct QuantizedMatMul;

/// How many codes a row holds, if the two make weights.
fn quantized_width(codes: &TensorType, scales: &TensorType) -> Option<usize> {
    let ((&bytes, rows), (&groups, same)) = (codes.shape.split_last()?, scales.shape.split_last()?);
    let width = match codes.dtype {
        DType::I8 => bytes,
        DType::U8 => 2 * bytes,
        _ => return None,
    };
    let has_whole_groups = width.is_multiple_of(groups.saturating_mul(RUN)) && (width == 0) == (groups == 0);
    (rows == same && scales.dtype == DType::F32 && has_whole_groups).then_some(width)
}

/// The `F32` weights `[.., K]`.
pub(crate) fn dequantized<'e>(codes: Val<'e>, scales: Val<'e>) -> Val<'e> {
    let last = codes.rank() - 1;
    let with_last = |axes: &[usize]| shape::join(&[&codes.shape()[..last], axes]);
    let numbers = if codes.dtype() == DType::I8 {
        codes.convert(DType::F32)
    } else {
        let bytes = codes.reshape(&with_last(&[codes.shape()[last] / (RUN / 2), RUN / 2]));
        Val::concat(&[bytes & 15.0, bytes.binary(Binary::ShiftRight, 4.0)], last + 1).convert(DType::F32) - 8.0
    };
    let width = numbers.shape()[last..].iter().product::<usize>();
    let groups = scales.shape()[last];
    let grouped = with_last(&[groups, width.checked_div(groups).unwrap_or(0)]);
    (numbers.reshape(&grouped) * scales.spread(&grouped)).reshape(&with_last(&[width]))
}

impl Primitive for QuantizedMatMul {
    fn name(&self) -> &'static str {
        "quantized_matmul"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let &[x, codes, scales] = args else { unreachable!("it has three operands") };
        let fit = match (&x.shape[..], &codes.shape[..]) {
            ([batch @ .., _, k], [same @ .., _, _]) => batch == same && quantized_width(codes, scales) == Some(*k),
            _ => false,
        };
        ensure!(
            fit && x.dtype == DType::F32,
            "quantized_matmul: cannot multiply {x} by the codes {codes} with the scales {scales}"
        );
        let ty = x.with_shape(&shape::resized(&x.shape, x.rank() - 1, codes.shape[x.rank() - 2]));
        ty.check_limits(self.name())?;
        Ok(one(ty))
    }

    fn follow_axis(&self, args: &[&TensorType], operand: usize, axis: usize) -> Option<usize> {
        let last = args[0].rank() - 1;
        (axis != last).then_some(if operand > 0 && axis == last - 1 { last } else { axis })
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::quantized_matmul(args[0], args[1], args[2], out))
    }

    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        Some(one(args[0].matmul(dequantized(args[1], args[2]).matrix_transpose())))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(Val::total([
            tangents[0].map(|t| t.apply(self, &args[1..])),
            tangents[2].map(|t| args[0].matmul(dequantized(args[1], t).matrix_transpose())),
        ]))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.matmul(dequantized(args[1].known(), args[2].known())))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let x = args.values[0];
        if args.batched != [true, false, false] {
            return args.apply(self);
        }
        // Shared weights are not repeated: the batch joins the rows.
        let [_, outer @ .., m, k] = &x.shape()[..] else { unreachable!("each lane is a matrix") };
        let rows = x.move_axis(0, outer.len()).reshape(&shape::join(&[outer, &[args.size * m, *k]]));
        let product = rows.apply(self, &args.values[1..]);
        let n = product.shape()[outer.len() + 1];
        one(product.reshape(&shape::join(&[outer, &[args.size, *m, n]])).move_axis(outer.len(), 0))
    }
}
