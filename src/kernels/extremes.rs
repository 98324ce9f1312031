//! The least and greatest of some integers, in one pass: what a check of indices needs.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use super::movement::contiguous;
use super::{parallel, simd};
use crate::base::{Array, DType, Dims, Plain, lock, shape};

/// From the least to the greatest element of an array of integers or bools, unless it is empty.
pub(crate) fn extremes(x: &Array) -> Option<RangeInclusive<i128>> {
    if x.len() == 0 {
        return None;
    }
    if !x.is_contiguous() {
        let distinct: Dims = (0..x.rank()).filter(|&axis| x.strides()[axis] != 0).collect();
        let unrepeated = x.view(shape::pick(x.shape(), &distinct), shape::pick(x.strides(), &distinct), 0);
        return extremes(&contiguous(&unrepeated));
    }
    Some(match x.dtype() {
        DType::Bool | DType::U8 => of_slice::<u8>(x.data()),
        DType::U16 => of_slice::<u16>(x.data()),
        DType::U32 => of_slice::<u32>(x.data()),
        DType::U64 => of_slice::<u64>(x.data()),
        DType::I8 => of_slice::<i8>(x.data()),
        DType::I16 => of_slice::<i16>(x.data()),
        DType::I32 => of_slice::<i32>(x.data()),
        DType::I64 => of_slice::<i64>(x.data()),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 | DType::C64 | DType::C128 => {
            unreachable!("only whole numbers are checked")
        }
    })
}

fn of_slice<T: Plain + Ord + Into<i128>>(values: &[T]) -> RangeInclusive<i128> {
    let widen = |(least, greatest): (T, T), &value: &T| (least.min(value), greatest.max(value));
    let found = Mutex::new((values[0], values[0]));
    parallel::for_each_range(values.len(), 1, &|range| {
        let (least, greatest) = simd::widest(
            #[inline(always)]
            || values[range].iter().fold((values[0], values[0]), widen),
        );
        let mut found = lock(&found);
        *found = widen(widen(*found, &least), &greatest);
    });
    let (least, greatest) = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    least.into()..=greatest.into()
}
