//! Groups: values made of tensors and static parts, which traces and transforms take apart and rebuild.

mod compare;
mod impls;
mod opaque;
mod part;
mod path;

pub(crate) use compare::{same_layout, same_statics, same_structure};
pub(crate) use impls::visit_list;
pub(crate) use opaque::Kept;
pub use opaque::{Opaque, probe};
pub use part::{Part, Visit, VisitMut};
pub use path::{Path, Segment};

use super::Tensor;
use super::methods::check::Kind;
use crate::base::{DType, OrRaise, Result, misuse, raise};

/// A value made of tensors and static parts: what traced functions, transforms and datasets take and return.
///
/// It is implemented for [`Tensor`], tuples, arrays, `Vec`, `Option`, `Box` and `BTreeMap`, and derived for structs and
/// enums. Numbers, `bool`, strings and `DType` are static parts: a trace sees their values and is cached by them, and
/// `grad` passes them through.
///
/// | On a field | Meaning |
/// |---|---|
/// | `#[group(static)]` | A static part of any `Clone + PartialEq` type |
/// | `#[group(buffer)]` | Tensors that optimizers and `cast_weights` leave alone, such as running statistics |
/// | `#[group(transparent)]` | The field's name is left out of paths |
///
/// ```
/// use tracewright::prelude::*;
///
/// #[derive(Clone, TensorGroup)]
/// struct Layer { w: Tensor, scale: f32 }
///
/// let layers = vec![Layer { w: Tensor::from([1f32, 2.]), scale: 0.5 }];
/// let doubled = layers.map_tensors(|w| w * 2.0);
/// let (path, w) = &doubled.named_tensors()[0];
/// assert_eq!((path.as_str(), w.to_vec::<f32>()?), ("0.w", vec![2., 4.]));
/// # Ok::<(), tracewright::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `TensorGroup`",
    label = "not made of tensors and static parts",
    note = "add `#[derive(Clone, TensorGroup)]` to a type of your own, or mark the field `#[group(static)]`",
    note = "a closure cannot be part of a cache key: pass a `Jit` instead"
)]
pub trait TensorGroup: Clone + Send + Sync + 'static {
    /// Shows every part, in an order from which the structure can be told.
    #[doc(hidden)]
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>);

    /// Lends every tensor, in the same order.
    #[doc(hidden)]
    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>);

    /// The tensors, in the order of declaration. They are handles, not copies.
    fn tensors(&self) -> Vec<Tensor> {
        let mut tensors = Vec::new();
        for_each_tensor(self, |tensor| tensors.push(tensor.clone()));
        tensors
    }

    /// The tensors with their paths, such as `layers.0.w`.
    fn named_tensors(&self) -> Vec<(String, Tensor)> {
        let mut tensors = Vec::new();
        for_each_located(self, |path, tensor| tensors.push((path.to_string(), tensor.clone())));
        tensors
    }

    /// This group with other tensors, given in the order of [`tensors`](Self::tensors). Panics if their number differs.
    #[must_use]
    #[track_caller]
    fn with_tensors(&self, tensors: impl IntoIterator<Item = Tensor>) -> Self {
        let mut group = self.clone();
        let mut tensors = tensors.into_iter().fuse();
        let mut wanted = 0;
        let mut given = 0;
        group.__visit_mut(&mut |slot| {
            wanted += 1;
            if let Some(tensor) = tensors.next() {
                *slot = tensor;
                given += 1;
            }
        });
        if given < wanted {
            let (path, _) = self.named_tensors().swap_remove(given);
            let missing = path::describe(&path);
            raise(misuse!("with_tensors: the group has {wanted} tensors, but got {given}: none is left for {missing}"));
        }
        if tensors.next().is_some() {
            raise(misuse!("with_tensors: the group has {wanted} tensors, but got more"));
        }
        group
    }

    /// This group with `f` applied to each tensor.
    #[must_use]
    fn map_tensors(&self, mut f: impl FnMut(&Tensor) -> Tensor) -> Self {
        let mut group = self.clone();
        group.__visit_mut(&mut |tensor| *tensor = f(tensor));
        group
    }

    /// This group with its weights, the tensors that optimizers train, converted to the float type `dtype`. Integers,
    /// booleans and `#[group(buffer)]` fields, such as running statistics, stay as they are.
    ///
    /// ```
    /// use tracewright::{nn::BatchNorm, prelude::*};
    ///
    /// let norm = BatchNorm::new(3).cast_weights(DType::BF16);
    /// assert_eq!((norm.weight.dtype(), norm.running_var.dtype()), (DType::BF16, DType::F32));
    /// ```
    #[must_use]
    #[track_caller]
    fn cast_weights(&self, dtype: DType) -> Self {
        Kind::Float.expect_dtype("cast_weights", dtype);
        let mut tensors = self.tensors();
        for (tensor, _) in tensors.iter_mut().zip(weight_mask(self)).filter(|&(_, is_weight)| is_weight) {
            *tensor = tensor.cast(dtype);
        }
        self.with_tensors(tensors)
    }

    /// This group with `f` applied to each tensor and its counterpart in `other`. Static values come from `self`.
    /// Panics if the two differ in a length, a variant or a map key.
    #[must_use]
    #[track_caller]
    fn zip_map(&self, other: &Self, mut f: impl FnMut(&Tensor, &Tensor) -> Tensor) -> Self {
        same_layout(self, other).map_err(|error| error.context("zip_map")).or_raise();
        let mut others = Vec::new();
        for_each_tensor(other, |tensor| others.push(tensor));
        let mut others = others.into_iter();
        self.map_tensors(|tensor| f(tensor, others.next().expect("the layouts are the same")))
    }

    /// This group with `f` applied to each path and tensor, or the first error.
    fn try_map_named(&self, mut f: impl FnMut(&str, &Tensor) -> Result<Tensor>) -> Result<Self> {
        let tensors: Result<Vec<_>> = self.named_tensors().iter().map(|(path, tensor)| f(path, tensor)).collect();
        Ok(self.with_tensors(tensors?))
    }
}

/// Calls `f` on each tensor in turn.
pub(crate) fn for_each_tensor<'a>(group: &'a impl TensorGroup, mut f: impl FnMut(&'a Tensor)) {
    for_each_located(group, |_, tensor| f(tensor));
}

/// Calls `f` on each tensor and its path in turn.
pub(crate) fn for_each_located<'a>(group: &'a impl TensorGroup, mut f: impl FnMut(&Path<'_>, &'a Tensor)) {
    group.__visit(&Path::ROOT, &mut |path, part| {
        if let Part::Tensor(tensor) = part {
            f(path, tensor);
        }
    });
}

/// The group with placeholders for tensors: its structure, kept without keeping any memory alive.
pub(crate) fn template<G: TensorGroup>(group: &G) -> G {
    group.map_tensors(|_| Tensor::placeholder())
}

/// For each tensor, whether it is a weight: a float or complex one that is in no `#[group(buffer)]` field.
pub(crate) fn weight_mask(group: &impl TensorGroup) -> Vec<bool> {
    let mut mask = Vec::new();
    for_each_located(group, |path, tensor| mask.push(tensor.dtype().is_inexact() && !path.is_buffer()));
    mask
}

#[cfg(test)]
mod tests {
    use super::{same_structure, weight_mask};
    use crate::prelude::*;

    #[derive(Clone, TensorGroup)]
    struct Norm {
        scale: Tensor,
        #[group(buffer)]
        running: Vec<Tensor>,
        eps: f32,
    }

    fn norm(eps: f32) -> Norm {
        Norm { scale: Tensor::from(1f32), running: vec![Tensor::from(0f32); 2], eps }
    }

    #[test]
    fn weights_are_the_floats_outside_buffer_fields() {
        assert_eq!(weight_mask(&(norm(0.), Tensor::from(1f64), Tensor::from(1))), [true, false, false, true, false]);
    }

    #[test]
    fn a_changed_static_value_is_named_by_its_path() {
        assert!(same_structure(&norm(f32::NAN), &norm(f32::NAN)).is_ok());
        let error = same_structure(&[norm(0.5)], &[norm(0.25)]).unwrap_err();
        assert_eq!(error.to_string(), "the groups differ at `0.eps`: one has 0.5 and the other 0.25");
    }
}
