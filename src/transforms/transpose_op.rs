//! Taking a cotangent back through one linear primitive. The primitive's own rule gives the numbers; this keeps their
//! precision, and follows which of them are live.

use smallvec::SmallVec;

use super::derivative::Derivative;
use crate::base::{DType, Dims, TensorType, shape};
use crate::kernels::Reduction;
use crate::ops::{
    Choose, Class, Concat, Conv, Linear, MatMul, NormalizeTangent, Pad, Primitive, Role, Scatter, Select,
    SoftmaxTangent, Tangents, TriangularSolve, Unary, UpdateSlice, Val,
};

type Operands<'e> = SmallVec<[Linear<'e>; 3]>;
type Shares<'e> = SmallVec<[Option<Derivative<Val<'e>>>; 3]>;

/// The cotangents of the unknown operands of `op`, from that of its `result`.
pub(super) fn shares<'e>(
    op: &dyn Primitive,
    mut args: Operands<'e>,
    result: &TensorType,
    Derivative { mut value, live }: Derivative<Val<'e>>,
) -> Shares<'e> {
    if result.dtype.is_half() && value.dtype() != result.dtype {
        // A sum stays wide for as long as it is only moved, since more terms may follow.
        match scales(op, &args) {
            true => value = value.convert(result.dtype),
            false => args = retyped(&args, |dtype| dtype.is_half()),
        }
    }
    if op.downcast::<Choose>().is_some() {
        let mask = args[0].known();
        let chosen = |operand| if operand == 1 { mask } else { mask.unary(Unary::Not) };
        let live_of = |operand| live.map_or(chosen(operand), |live| chosen(operand) & live.spread(&result.shape));
        return each(op.transpose(&args, value), |operand, value| Derivative { value, live: Some(live_of(operand)) });
    }
    let Some(live) = live else { return each(op.transpose(&args, value), |_, value| Derivative::certain(value)) };
    if scales(op, &args) {
        return scaled(op, args, value, live);
    }
    if live.rank() == 0 || op.class() == Class::Elementwise {
        return each(op.transpose(&args, value), |_, value| Derivative { value, live: Some(live) });
    }
    // The op only moves and adds elements, so its rule also counts the live ones that reach each place.
    let counts = op.transpose(&retyped(&args, DType::is_float), live.convert(DType::F32));
    each(op.transpose(&args, value), |operand, value| Derivative {
        value,
        live: counts[operand].map(|count| count.gt(0.0)),
    })
}

/// Whether `op` is linear in all its float operands together, so that any which is known is zero.
pub(super) fn ignores_known_floats(op: &dyn Primitive) -> bool {
    op.downcast::<Select>().is_some()
        || op.downcast::<Choose>().is_some()
        || op.downcast::<Concat>().is_some()
        || op.downcast::<Pad>().is_some()
        || op.downcast::<Scatter>().is_some()
        || op.downcast::<UpdateSlice>().is_some()
}

/// Whether the cotangent is multiplied by values of the forward pass, which may not be finite.
fn scales(op: &dyn Primitive, args: &[Linear]) -> bool {
    args.iter().any(|arg| matches!(arg, Linear::Known(value) if value.dtype().is_float())) && !ignores_known_floats(op)
}

/// The shares through an op that [`scales`], with zeros wherever they are not live.
fn scaled<'e>(op: &dyn Primitive, mut args: Operands<'e>, value: Val<'e>, live: Val<'e>) -> Shares<'e> {
    let types: SmallVec<[TensorType; 3]> = args.iter().map(Linear::ty).collect();
    let live_of = |operand: usize| match live.rank() == 0 || op.class() == Class::Elementwise {
        true => live,
        false => live_operand(op, operand, &types[operand], live),
    };
    let mut is_zero_already = false;
    if op.downcast::<MatMul>().is_some() || op.downcast::<Conv>().is_some() {
        // A product sums live terms with others, so those must be zero before it. Where all or none are live, that is
        // enough, and is done if it is less work. It also leaves a loop's sum of products for the passes to find.
        let factor = usize::from(matches!(args[1], Linear::Known(_)));
        is_zero_already = live.rank() == 0 && types[factor].len() <= types[1 - factor].len();
        if is_zero_already || live.rank() > 0 {
            args[factor] = Linear::Known(live_of(factor).choose(args[factor].known(), 0.0));
        }
    }
    each(op.transpose(&args, value), |operand, value| {
        let live = live_of(operand);
        Derivative { value: if is_zero_already { value } else { live.choose(value, 0.0) }, live: Some(live) }
    })
}

/// The elements of an operand, of type `ty`, that may take part in a `live` element of the result.
fn live_operand<'e>(op: &dyn Primitive, operand: usize, ty: &TensorType, live: Val<'e>) -> Val<'e> {
    let apart = axes_kept_apart(op, operand, live.rank());
    live.reduce(Reduction::Max, &shape::others(live.rank(), &apart)).broadcast(&ty.shape, &apart)
}

/// The axes along which each entry of the result, which has `rank` axes, comes from the same entry of `operand` alone.
fn axes_kept_apart(op: &dyn Primitive, operand: usize, rank: usize) -> Dims {
    if op.downcast::<MatMul>().is_some() {
        return shape::others(rank, &[rank - 1 - operand]);
    }
    if let Some(conv) = op.downcast::<Conv>() {
        return match (conv.gives, operand) {
            (Role::Input | Role::Output, 0) => Dims::from_slice(&[0]),
            (Role::Kernel | Role::Output, 1) => Dims::from_slice(&[rank - 1]),
            _ => Dims::new(),
        };
    }
    let mixed = match () {
        () if op.downcast::<SoftmaxTangent>().is_some() || op.downcast::<NormalizeTangent>().is_some() => 1,
        () if op.downcast::<TriangularSolve>().is_some() => 2,
        () => rank,
    };
    (0..rank - mixed).collect()
}

/// `args`, in `f32` where their dtype `changes`.
fn retyped<'e>(args: &[Linear<'e>], changes: impl Fn(DType) -> bool) -> Operands<'e> {
    let new = |dtype: DType| if changes(dtype) { DType::F32 } else { dtype };
    let retype = |arg: &Linear<'e>| match arg {
        Linear::Known(value) => Linear::Known(value.convert(new(value.dtype()))),
        Linear::Unknown(ty) => Linear::Unknown(TensorType { dtype: new(ty.dtype), ..ty.clone() }),
    };
    args.iter().map(retype).collect()
}

fn each<'e>(values: Tangents<'e>, share: impl Fn(usize, Val<'e>) -> Derivative<Val<'e>>) -> Shares<'e> {
    values.into_iter().enumerate().map(|(operand, value)| Some(share(operand, value?))).collect()
}
