//! Conversions to and from the `ndarray` crate.

use std::panic::Location;

use ndarray::{ArrayView, Dimension, IxDyn, ShapeBuilder};

use super::check;
use crate::base::{Array, Dims, Element, Error, Result, Storage, misuse};
use crate::tensor::Tensor;

/// Takes over the array's memory, unless an axis runs backwards.
impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Tensor {
    #[track_caller]
    fn from(array: ndarray::Array<T, D>) -> Self {
        let strides: Option<Dims> = array.strides().iter().map(|&stride| stride.try_into().ok()).collect();
        let Some(strides) = strides.filter(|_| !array.is_empty()) else { return Self::from(array.view()) };
        let shape = Dims::from_slice(array.shape());
        check::limits("from", T::DTYPE, &shape);
        let (values, offset) = array.into_raw_vec_and_offset();
        let len = values.len();
        // SAFETY: a vector's elements stay where they are when it moves, and nothing else has it.
        let storage = unsafe { Storage::foreign(values.as_ptr().cast(), len * size_of::<T>(), Box::new(values)) };
        Self::from_array(Array::new(T::DTYPE, &[len], storage).view(shape, strides, offset.unwrap_or(0)))
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for Tensor {
    #[track_caller]
    fn from(view: ArrayView<'_, T, D>) -> Self {
        let in_order = view.as_standard_layout();
        Self::from_slice(in_order.as_slice().expect("it is row-major"), view.shape())
    }
}

/// Borrows the elements in any layout. Only a tensor on a device is copied, and it keeps that copy.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Tensor> for ArrayView<'a, T, D> {
    type Error = Error;

    #[track_caller]
    fn try_from(tensor: &'a Tensor) -> Result<Self> {
        let view = match tensor.as_host().filter(|array| array.dtype() == T::DTYPE && array.len() > 0) {
            Some(array) => {
                ArrayView::from_shape(IxDyn(array.shape()).strides(IxDyn(array.strides())), array.elements())
            }
            None => ArrayView::from_shape(IxDyn(tensor.shape()), tensor.as_slice()?),
        };
        let at = Location::caller();
        view.expect("an array lies within its memory").into_dimensionality().map_err(|_| {
            misuse!("cannot view {} as an ndarray of {} axes", tensor.ty(), D::NDIM.unwrap_or_default()).at(at)
        })
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> TryFrom<&Tensor> for ndarray::Array<T, D> {
    type Error = Error;

    #[track_caller]
    fn try_from(tensor: &Tensor) -> Result<Self> {
        Ok(ArrayView::try_from(tensor)?.to_owned())
    }
}
