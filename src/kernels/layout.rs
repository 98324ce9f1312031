//! Walking strided memory in row-major order. Offsets wrap, so a negated stride walks backwards.

use smallvec::SmallVec;

/// One axis of `N` arrays of the same shape.
#[derive(Clone, Copy)]
pub(super) struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [usize; N],
}

/// The axes of `N` arrays of one shape, with neighbours merged where every array allows it.
#[derive(Clone)]
pub(super) struct Layout<const N: usize> {
    pub axes: SmallVec<[Axis<N>; 4]>,
}

impl<const N: usize> Layout<N> {
    pub fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        let mut axes = SmallVec::<[Axis<N>; 4]>::new();
        for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
            let strides = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.strides == strides.map(|stride| stride.wrapping_mul(size)) => {
                    *outer = Axis { size: outer.size * size, strides };
                }
                _ => axes.push(Axis { size, strides }),
            }
        }
        Self { axes }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Removes the innermost axis. A layout without axes gives one of size 1.
    pub fn pop(&mut self) -> Axis<N> {
        self.axes.pop().unwrap_or(Axis { size: 1, strides: [1; N] })
    }

    /// Each array's offset at a row-major position.
    #[inline]
    pub fn offsets(&self, mut position: usize) -> [usize; N] {
        let Some((outermost, others)) = self.axes.split_first() else { return [0; N] };
        let mut offsets = [0; N];
        for axis in others.iter().rev() {
            offsets = axis.advance(offsets, position % axis.size);
            position /= axis.size;
        }
        outermost.advance(offsets, position)
    }

    /// The offsets from a row-major position on, without end. The layout must not be empty.
    #[inline]
    pub fn walk(&self, position: usize) -> Walk<'_, N> {
        let inner = self.axes.last().copied().unwrap_or(Axis { size: 1, strides: [0; N] });
        let left = inner.size - position % inner.size;
        Walk { layout: self, inner, offsets: self.offsets(position), left, line_end: position + left }
    }
}

impl<const N: usize> Axis<N> {
    #[inline(always)]
    pub fn advance(&self, mut offsets: [usize; N], steps: usize) -> [usize; N] {
        for (offset, stride) in offsets.iter_mut().zip(self.strides) {
            *offset = offset.wrapping_add(stride.wrapping_mul(steps));
        }
        offsets
    }
}

/// See `Layout::walk`.
pub(super) struct Walk<'a, const N: usize> {
    layout: &'a Layout<N>,
    inner: Axis<N>,
    offsets: [usize; N],
    /// Steps left along the innermost axis, and the position that follows them.
    left: usize,
    line_end: usize,
}

impl<const N: usize> Iterator for Walk<'_, N> {
    type Item = [usize; N];

    #[inline(always)]
    fn next(&mut self) -> Option<[usize; N]> {
        if self.left == 0 {
            (self.offsets, self.left) = (self.layout.offsets(self.line_end), self.inner.size);
            self.line_end += self.inner.size;
        }
        let offsets = self.offsets;
        (self.offsets, self.left) = (self.inner.advance(offsets, 1), self.left - 1);
        Some(offsets)
    }
}

/// The element counts before an axis, along it and after it.
pub(super) fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}
