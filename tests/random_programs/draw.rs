//! The random choices that rows make: types for their partners, and values for their settings.
//!
//! A choice that cannot suit its operand, such as an axis of a scalar, is made anyway, and the op refuses it.

use std::fmt::Debug;
use std::ops::Range;

use fastrand::Rng;
use tracewright::prelude::*;

pub const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
pub const INTEGERS: [DType; 8] =
    [DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16, DType::U32, DType::U64];

/// The most elements of a matrix product's second factor, and the most multiply-adds in a product.
const LARGEST_FACTOR: usize = 70_000;
const LARGEST_PRODUCT: usize = 2_000_000;

pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Type {
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.to_vec() }
    }

    pub fn of(x: &Tensor) -> Self {
        Self::new(x.dtype(), x.shape())
    }
}

pub struct Draw {
    rng: Rng,
    /// Whether `F32` stands in for the 16-bit floats.
    pub widened: bool,
    /// Whether it has drawn a scalar that is not a whole number.
    pub has_fraction: bool,
    /// The name and the text of each setting.
    pub notes: Vec<(&'static str, String)>,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), widened: false, has_fraction: false, notes: Vec::new() }
    }

    pub fn note(&mut self, name: &'static str, value: &impl Debug) {
        self.notes.push((name, format!("{value:?}")));
    }

    pub fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

/// The size of `axis`, which counts from the end if it is negative, or 1 if there is no such axis.
fn size(x: &Tensor, axis: isize) -> usize {
    let axis = if axis < 0 { x.rank().checked_add_signed(axis) } else { Some(axis as usize) };
    axis.and_then(|axis| x.shape().get(axis).copied()).unwrap_or(1)
}

/// Types of partners.
impl Draw {
    pub fn same(&mut self, x: &Tensor) -> Type {
        Type::of(x)
    }

    /// Of `x`'s dtype, and a shape that broadcasts to `x`'s.
    pub fn like(&mut self, x: &Tensor) -> Type {
        if self.rng.bool() {
            return Type::of(x);
        }
        let kept = &x.shape()[self.rng.usize(..=x.rank())..];
        let shape = kept.iter().map(|&size| if self.rng.u8(..3) == 0 { 1 } else { size }).collect();
        Type { dtype: x.dtype(), shape }
    }

    pub fn mask(&mut self, x: &Tensor) -> Type {
        Type { dtype: DType::Bool, ..self.like(x) }
    }

    pub fn data_like(&mut self, x: &Tensor) -> Type {
        Type { dtype: self.among(&[DType::F32, DType::F32, DType::I32, DType::BF16]), ..self.like(x) }
    }

    /// Like one entry along the first axis.
    pub fn entry(&mut self, x: &Tensor) -> Type {
        Type::new(x.dtype(), &x.shape()[x.rank().min(1)..])
    }

    pub fn index(&mut self) -> Type {
        Type::new(self.among(&[DType::I32, DType::I32, DType::I64, DType::U8, DType::I16, DType::U64]), &[])
    }

    pub fn indices(&mut self) -> Type {
        let shape = self.among(&[&[0][..], &[1], &[3], &[3], &[17], &[2, 3], &[130]]);
        Type::new(self.index().dtype, shape)
    }

    pub fn indices_like(&mut self, x: &Tensor) -> Type {
        Type::new(self.index().dtype, x.shape())
    }

    /// What `x` can be multiplied by.
    pub fn factor(&mut self, x: &Tensor) -> Type {
        let inner = size(x, -1);
        let other = self.among(&[0, 1, 2, 4, 5, 12, 13, 16, 17, 49, 65, 130]);
        let wanted = self.among(&[inner, size(x, -2), other]);
        let columns = wanted.min(LARGEST_PRODUCT / x.size().max(1)).min(LARGEST_FACTOR / inner.max(1));
        let batch = &x.shape()[..x.rank().saturating_sub(2)];
        let shape = match self.rng.u8(..8) {
            0 => vec![inner],
            1..4 => [batch, &[inner, columns]].concat(),
            _ => vec![inner, columns],
        };
        Type { dtype: x.dtype(), shape }
    }

    pub fn transposed_factor(&mut self, x: &Tensor) -> Type {
        let mut factor = self.factor(x);
        let matrix = factor.shape.len().saturating_sub(2);
        factor.shape[matrix..].reverse();
        factor
    }

    /// A kernel for `x` as images with their channels first, in one group or in one for each channel.
    pub fn kernel(&mut self, x: &Tensor) -> Type {
        let channels = size(x, 1);
        let grouped = channels <= 64 && self.rng.u8(..4) == 0;
        let head = if grouped { [channels, 1] } else { [self.among(&[1, 2, 5, 16]), channels] };
        Type { dtype: x.dtype(), shape: self.with_window(head, x) }
    }

    pub fn transposed_kernel(&mut self, x: &Tensor) -> Type {
        let head = [size(x, 1), self.among(&[1, 2, 5])];
        Type { dtype: x.dtype(), shape: self.with_window(head, x) }
    }

    fn with_window(&mut self, head: [usize; 2], x: &Tensor) -> Vec<usize> {
        head.into_iter().chain((2..x.rank()).map(|_| self.rng.usize(1..4))).collect()
    }
}

/// Settings.
impl Draw {
    /// Among floats, magnitudes are far enough apart that regrouped arithmetic shows.
    pub fn scalar(&mut self, x: &Tensor) -> f64 {
        let value = match self.rng.u8(..4) {
            0 if x.dtype().is_float() => self.among(&[0.1, 0.3, 0.5, -0.0, -1.7, 0.25]),
            1 if x.dtype().is_float() => self.among(&[1e-8, -1e-8, 1e-4, 1e4, -1e8, 1e8, 41.0]),
            _ => self.among(&[0.0, 1.0, 1.0, -1.0, 2.0, 2.0, 3.0, -7.0, 41.0f64]),
        };
        self.has_fraction |= value.fract() != 0.0;
        value
    }

    pub fn float_dtype(&mut self) -> DType {
        let dtype = self.among(&[DType::F16, DType::BF16, DType::F32, DType::F32, DType::F64]);
        if self.widened && is_half(dtype) { DType::F32 } else { dtype }
    }

    pub fn integer_dtype(&mut self) -> DType {
        self.among(&INTEGERS)
    }

    pub fn exact_dtype(&mut self) -> DType {
        if self.rng.u8(..8) == 0 { DType::Bool } else { self.integer_dtype() }
    }

    /// Most often the last.
    pub fn axis(&mut self, x: &Tensor) -> usize {
        let last = x.rank().saturating_sub(1);
        if self.rng.u8(..3) == 0 { last } else { self.rng.usize(..=last) }
    }

    /// An axis along which a product cannot overflow by its length alone.
    pub fn short_axis(&mut self, x: &Tensor) -> usize {
        let short: Vec<usize> = (0..x.rank()).filter(|&axis| x.dim(axis) <= 5).collect();
        self.rng.choice(short).unwrap_or(x.rank())
    }

    pub fn axes(&mut self, x: &Tensor) -> Vec<usize> {
        let one = self.axis(x);
        (0..x.rank()).filter(|&axis| axis == one || self.rng.u8(..4) == 0).collect()
    }

    /// A place for a new axis.
    pub fn gap(&mut self, x: &Tensor) -> usize {
        self.rng.usize(..=x.rank())
    }

    pub fn order(&mut self, x: &Tensor) -> Vec<usize> {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        self.rng.shuffle(&mut order);
        order
    }

    pub fn position(&mut self, x: &Tensor, axis: usize) -> usize {
        self.rng.usize(..size(x, axis as isize).max(1))
    }

    pub fn length(&mut self, x: &Tensor, axis: usize) -> usize {
        let whole = size(x, axis as isize);
        let any = self.rng.usize(..=whole);
        self.among(&[whole, whole.saturating_sub(1), whole.min(1), whole.div_ceil(2), any])
    }

    pub fn range(&mut self, x: &Tensor, axis: usize) -> Range<usize> {
        let len = self.length(x, axis);
        let start = self.rng.usize(..=size(x, axis as isize) - len);
        start..start + len
    }

    /// The side of a square within `x`'s matrices.
    pub fn side(&mut self, x: &Tensor) -> usize {
        size(x, -1).min(size(x, -2)).min(self.among(&[3, 8, 33]))
    }

    /// `x`'s sizes in another order, with two merged, or with one split.
    pub fn reshaped(&mut self, x: &Tensor) -> Vec<usize> {
        let mut shape = x.shape().to_vec();
        let axis = self.axis(x);
        match self.rng.u8(..4) {
            0 => self.rng.shuffle(&mut shape),
            1 if axis > 0 => shape[axis - 1] *= shape.remove(axis),
            2 | 3 if axis < x.rank() => {
                let factor =
                    (self.rng.usize(2..9)..=16).find(|&factor| shape[axis].is_multiple_of(factor)).unwrap_or(1);
                shape[axis] /= factor;
                shape.insert(axis + self.rng.usize(..2), factor);
            }
            _ => shape = vec![x.size()],
        }
        shape
    }

    /// A shape that `x` broadcasts to.
    pub fn stretched(&mut self, x: &Tensor) -> Vec<usize> {
        let leading = self.rng.bool().then_some(1);
        let sizes = leading.into_iter().chain(x.shape().iter().copied());
        sizes.map(|own| if own == 1 { self.among(&[0, 2, 2, 3, 17, size(x, -1), size(x, 0)]) } else { own }).collect()
    }

    pub fn widths(&mut self, x: &Tensor) -> Vec<(usize, usize)> {
        (0..x.rank()).map(|_| self.among(&[(0, 0), (0, 0), (1, 0), (0, 2), (1, 1)])).collect()
    }

    pub fn convolution(&mut self, x: &Tensor, kernel: &Tensor) -> ConvOptions {
        let options = ConvOptions::new().groups((size(x, 1) / size(kernel, 1).max(1)).max(1));
        options.stride(self.among(&[1, 1, 2])).dilation(self.among(&[1, 1, 2])).padding(self.padding())
    }

    pub fn pooling(&mut self) -> PoolOptions {
        let options = PoolOptions::new(self.among(&[2, 2, 3, 6])).stride(self.among(&[1, 2]));
        options.padding(self.padding()).channels_last(self.rng.bool())
    }

    fn padding(&mut self) -> Padding {
        [Padding::Valid, Padding::Same, Padding::Uniform(1)][self.rng.usize(..3)].clone()
    }
}
