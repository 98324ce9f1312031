//! What all optimizers share: the walk over parameters, gradients and state.

use super::residuals::{self, Residuals};
use crate::tensor::group::weight_mask;
use crate::tensor::methods::check::require;
use crate::tensor::methods::operand::Value;
use crate::{DType, Operand, Tensor, TensorGroup};

/// A zero for each trainable value. Other tensors get an empty one, which keeps their place and takes no memory.
#[track_caller]
pub(super) fn zero_state<M: TensorGroup>(params: &M) -> M {
    let mut zeros = Vec::new();
    for (param, trained) in params.tensors().iter().zip(weight_mask(params)) {
        zeros.push(if trained { param.zeros_like().widened() } else { Tensor::zeros([0], param.dtype()) });
    }
    params.with_tensors(zeros)
}

/// The learning rate as a rank-0 tensor, in the widest dtype that a step on `params` computes in.
#[track_caller]
pub(super) fn learning_rate(optimizer: &str, rate: impl Operand, params: &impl TensorGroup) -> Tensor {
    let double = params.tensors().iter().any(|param| param.dtype().real() == DType::F64);
    let dtype = if double { DType::F64 } else { DType::F32 };
    let Value::Tensor(rate) = rate.value() else { return Tensor::full([], rate, dtype) };
    require!(rate.rank() == 0, "{optimizer}: the learning rate must have rank 0, not {}", rate.ty());
    rate.cast(dtype)
}

/// Replaces each trainable parameter with `rule(parameter, gradient, state)`, where the rule may change the state and
/// sees no 16-bit floats and no complex numbers. Nothing changes unless all of it succeeds.
#[track_caller]
pub(super) fn update<M: TensorGroup, const N: usize>(
    optimizer: &str,
    params: &mut M,
    grads: &M,
    residuals: &mut Residuals<M>,
    states: [&mut M; N],
    rule: impl Fn(Tensor, Tensor, &mut [Tensor; N]) -> Tensor,
) {
    let mut values = params.tensors();
    let slopes = grads.tensors();
    let mut slots = states.each_ref().map(|state| state.tensors());
    let count = values.len();
    require!(slopes.len() == count, "{optimizer}: there are {count} parameters but {} gradients", slopes.len());
    require!(slots.iter().all(|slot| slot.len() == count), "{optimizer}: it was made for a model with other tensors");

    let old_residuals = residuals.tensors();
    let mut new_residuals = vec![None; count];
    for (index, _) in weight_mask(params).into_iter().enumerate().filter(|&(_, trained)| trained) {
        let param = residuals::restore(&values[index], old_residuals.get(index));
        let grad = slopes[index].widened();
        let mut state = slots.each_ref().map(|slot| slot[index].clone());
        let named = || format!("`{}` is {}", params.named_tensors()[index].0, values[index].ty());
        require!(grad.ty().matches(param.ty()), "{optimizer}: {}, but its gradient is {}", named(), slopes[index].ty());
        for kept in &state {
            require!(
                kept.ty().matches(param.ty()),
                "{optimizer}: {}, but its state was made for {}",
                named(),
                kept.ty()
            );
        }
        let stepped = match param.dtype().is_complex() {
            true => on_each_part(&rule, &param, &grad, &mut state),
            false => rule(param, grad, &mut state),
        };
        (values[index], new_residuals[index]) = residuals::round(stepped, values[index].dtype());
        for (slot, kept) in slots.iter_mut().zip(state) {
            slot[index] = kept;
        }
    }

    *residuals = Residuals::new(params, new_residuals);
    *params = params.with_tensors(values);
    for (state, slot) in states.into_iter().zip(slots) {
        *state = state.with_tensors(slot);
    }
}

/// Steps the two parts of a complex parameter as real ones. The slope along the imaginary part is minus that of the gradient.
#[track_caller]
fn on_each_part<const N: usize>(
    rule: impl Fn(Tensor, Tensor, &mut [Tensor; N]) -> Tensor,
    param: &Tensor,
    grad: &Tensor,
    state: &mut [Tensor; N],
) -> Tensor {
    let mut real_state = state.each_ref().map(Tensor::real);
    let mut imag_state = state.each_ref().map(Tensor::imag);
    let real = rule(param.real(), grad.real(), &mut real_state);
    let imag = rule(param.imag(), -grad.imag(), &mut imag_state);
    *state = std::array::from_fn(|index| Tensor::complex(&real_state[index], &imag_state[index]));
    Tensor::complex(real, imag)
}

/// Refuses a setting outside `0..1`.
#[track_caller]
pub(super) fn check_fraction(optimizer: &str, setting: &str, value: f64) {
    require!((0.0..1.0).contains(&value), "{optimizer}: {setting} must be at least 0 and below 1, not {value}");
}

/// Refuses a setting that is negative or not finite.
#[track_caller]
pub(super) fn check_amount(optimizer: &str, setting: &str, value: f64) {
    require!(
        (0.0..f64::INFINITY).contains(&value),
        "{optimizer}: {setting} must be finite and at least 0, not {value}"
    );
}
