//! Collecting, summing and multiplying iterators into tensors.

use std::iter::{Product, Sum};

use crate::base::Element;
use crate::tensor::Tensor;

/// A vector of the numbers.
impl<T: Element> FromIterator<T> for Tensor {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::from(Vec::from_iter(values))
    }
}

/// [Stacks](Tensor::stack) the tensors along a new first axis. There must be at least one.
impl FromIterator<Tensor> for Tensor {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = Tensor>>(tensors: I) -> Self {
        Self::stack(Vec::from_iter(tensors), 0)
    }
}

macro_rules! folds {
    ($($Trait:ident::$method:ident, $assign:tt, $of_none:literal;)*) => {$(
        #[doc = concat!("Element by element, with broadcasting. No tensors give the rank-0 `F32` ", $of_none, ".")]
        impl<T: AsRef<Tensor>> $Trait<T> for Tensor {
            #[track_caller]
            fn $method<I: Iterator<Item = T>>(mut tensors: I) -> Self {
                let mut total = tensors.next().map_or_else(|| Self::from($of_none as f32), |first| first.as_ref().clone());
                for tensor in tensors {
                    total $assign tensor.as_ref();
                }
                total
            }
        }
    )*};
}

folds! {
    Sum::sum, +=, 0;
    Product::product, *=, 1;
}
