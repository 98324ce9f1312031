//! Arithmetic on shapes and axes.

use smallvec::SmallVec;

/// Sizes, strides or axes.
pub(crate) type Dims = SmallVec<[usize; 5]>;

/// The most axes that a tensor can have.
pub(crate) const MAX_RANK: usize = 32;

/// The most elements that a tensor can have. Far below overflow, because XLA aborts the process when a size overflows.
pub(crate) const MAX_ELEMENTS: usize = 1 << 48;

/// The strides, in elements, of row-major data.
pub(crate) fn row_major(shape: &[usize]) -> Dims {
    let mut strides = Dims::from_slice(shape);
    let mut step = 1;
    for stride in strides.iter_mut().rev() {
        step *= std::mem::replace(stride, step);
    }
    strides
}

/// The shape that NumPy broadcasts `a` and `b` to.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

/// The entries of `values` at `axes`, in that order.
pub(crate) fn pick(values: &[usize], axes: &[usize]) -> Dims {
    axes.iter().map(|&axis| values[axis]).collect()
}

/// The axes below `rank` that are not in `axes`.
pub(crate) fn others(rank: usize, axes: &[usize]) -> Dims {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// The permutation that undoes `permutation`.
pub(crate) fn invert(permutation: &[usize]) -> Dims {
    let mut inverse = Dims::from_slice(permutation);
    for (to, &from) in permutation.iter().enumerate() {
        inverse[from] = to;
    }
    inverse
}

/// The permutation that moves axis `from` to `to` and keeps the order of the rest.
pub(crate) fn moving(rank: usize, from: usize, to: usize) -> Dims {
    let mut permutation = others(rank, &[from]);
    permutation.insert(to, from);
    permutation
}

/// Whether a list of axes is `0, 1, 2, ...`.
pub(crate) fn is_identity(axes: &[usize]) -> bool {
    axes.iter().enumerate().all(|(position, &axis)| position == axis)
}

/// Whether `axes` are all below `rank`, with none repeated.
pub(crate) fn are_distinct_axes(rank: usize, axes: &[usize]) -> bool {
    axes.iter().enumerate().all(|(position, axis)| *axis < rank && !axes[..position].contains(axis))
}

/// `shape` with another size on one axis.
pub(crate) fn resized(shape: &[usize], axis: usize, size: usize) -> Dims {
    let mut shape = Dims::from_slice(shape);
    shape[axis] = size;
    shape
}

/// Several runs of sizes or axes, end to end.
pub(crate) fn join(parts: &[&[usize]]) -> Dims {
    parts.iter().flat_map(|part| part.iter().copied()).collect()
}

/// The greatest size that divides both.
pub(crate) fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
