//! Checking that one group can stand where another does.

use crate::base::{Result, TensorType, misuse};
use crate::tensor::TensorGroup;
use crate::tensor::group::{same_layout, same_statics, same_structure};

pub(crate) fn types_of(group: &impl TensorGroup) -> Vec<TensorType> {
    group.tensors().iter().map(|tensor| tensor.ty().clone()).collect()
}

/// Fails, saying `problem` and where, unless `group` has the static parts of `like` and tensors of these `types`.
pub(crate) fn check_like<G: TensorGroup>(problem: &str, group: &G, like: &G, types: &[TensorType]) -> Result<()> {
    same_structure(like, group).map_err(|error| error.context(problem))?;
    let Some(position) = group.tensors().iter().zip(types).position(|(tensor, ty)| !tensor.ty().matches(ty)) else {
        return Ok(());
    };
    let (path, tensor) = group.named_tensors().swap_remove(position);
    let name = if path.is_empty() { "it".into() } else { format!("`{path}`") };
    Err(misuse!("{problem}: {name} is {}, but must be {}", tensor.ty(), types[position]))
}

/// `check_like` for what a loop's step returns.
pub(crate) fn check_carry<G: TensorGroup>(problem: &str, carry: &G, like: &G, types: &[TensorType]) -> Result<()> {
    check_like(problem, carry, like, types).map_err(|error| match same_layout(like, carry).is_ok() && !same_statics(like, carry) {
        true => error.help("a Rust number is fixed when the step is traced; count in a tensor, such as `Tensor::from(0)`, or use `fori_loop`"),
        false => error,
    })
}

/// The length of the first axis, which all of the group's tensors must share, and the types of their entries along it.
pub(crate) fn entries(name: &str, group: &impl TensorGroup) -> Result<(usize, Vec<TensorType>)> {
    let types = types_of(group);
    let first = types
        .first()
        .ok_or_else(|| misuse!("{name}: there is no tensor to run over").help("for a count, use `fori_loop`"))?;
    match types.iter().find(|ty| ty.rank() == 0 || ty.shape.first() != first.shape.first()) {
        None => Ok((first.shape[0], types.iter().map(|ty| ty.with_shape(&ty.shape[1..])).collect())),
        Some(other) if other.rank() == 0 => {
            Err(misuse!("{name}: {other} has no axis to run over").help("capture what every entry shares"))
        }
        Some(other) => {
            Err(misuse!("{name}: the first axes of {first} and {other} differ").help("capture what every entry shares"))
        }
    }
}
