//! How the window of a convolution or a pooling moves.

use crate::base::Dims;
use crate::kernels::Window;

/// One `usize` for every spatial axis, or an array, slice or `Vec` with one for each.
pub trait PerAxis: sealed::PerAxis {}
impl<T: sealed::PerAxis> PerAxis for T {}

mod sealed {
    pub trait PerAxis {
        fn amounts(self) -> super::Amounts;
    }
}

/// What a [`PerAxis`] holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Amounts {
    All(usize),
    Each(Dims),
}

impl Amounts {
    pub(super) fn on(&self, rank: usize) -> Dims {
        match self {
            Self::All(amount) => Dims::from_elem(*amount, rank),
            Self::Each(amounts) => amounts.clone(),
        }
    }
}

impl sealed::PerAxis for usize {
    fn amounts(self) -> Amounts {
        Amounts::All(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $T:ty),*) => {$(
        impl<$($generics)*> sealed::PerAxis for $T {
            fn amounts(self) -> Amounts {
                Amounts::Each(self[..].into())
            }
        }
    )*};
}
lists!([const N: usize] [usize; N], [const N: usize] &[usize; N], [] &[usize], [] Vec<usize>, [] &Vec<usize>);

/// What surrounds the spatial axes of an input. Any [`PerAxis`] converts to this, as that much on both sides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// Nothing.
    Valid,
    /// Enough that the window stops `ceil(size / stride)` times. An odd entry goes at the end.
    Same,
    /// Like `Same`, but an odd entry goes at the start.
    SameLower,
    /// This much on both sides of every axis.
    Uniform(usize),
    /// This much before and after each axis.
    Explicit(Vec<(usize, usize)>),
}

impl<T: PerAxis> From<T> for Padding {
    fn from(amounts: T) -> Self {
        match amounts.amounts() {
            Amounts::All(0) => Self::Valid,
            Amounts::All(amount) => Self::Uniform(amount),
            Amounts::Each(amounts) => Self::Explicit(amounts.iter().map(|&amount| (amount, amount)).collect()),
        }
    }
}

impl Padding {
    pub(super) fn is_same(&self) -> bool {
        matches!(self, Self::Same | Self::SameLower)
    }

    /// Sets the window's padding before each axis, and returns that after it. `needed` is the total for `Same`.
    pub(super) fn apply(&self, window: &mut Window, needed: impl Fn(&Window, usize) -> usize) -> Dims {
        let sides = |axis: usize| match self {
            Self::Same => (needed(window, axis) / 2, needed(window, axis).div_ceil(2)),
            Self::SameLower => (needed(window, axis).div_ceil(2), needed(window, axis) / 2),
            Self::Uniform(amount) => (*amount, *amount),
            Self::Explicit(sides) => sides[axis],
            Self::Valid => (0, 0),
        };
        let count = if let Self::Explicit(sides) = self { sides.len() } else { window.size.len() };
        let (low, high) = (0..count).map(sides).unzip();
        window.pad_low = low;
        high
    }
}

/// Builder methods that each set one field.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $T:ty) = $stored:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self, $value: $T) -> Self {
            Self { $name: $stored, ..self }
        }
    )*};
}

/// The settings of [`Tensor::conv`](crate::Tensor::conv) and [`Tensor::conv_transpose`](crate::Tensor::conv_transpose).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConvOptions {
    pub(super) stride: Amounts,
    pub(super) padding: Padding,
    pub(super) dilation: Amounts,
    pub(super) output_padding: Amounts,
    pub(crate) groups: usize,
    pub(crate) channels_last: bool,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ConvOptions {
    /// Stride 1, no padding, no dilation, one group, channels first.
    pub fn new() -> Self {
        let (stride, dilation, output_padding) = (Amounts::All(1), Amounts::All(1), Amounts::All(0));
        Self { stride, padding: Padding::Valid, dilation, output_padding, groups: 1, channels_last: false }
    }

    setters! {
        /// How far the window moves at each step.
        stride(steps: impl PerAxis) = steps.amounts();
        /// The zeros around the input. `conv_transpose` takes this much off its result instead.
        padding(padding: impl Into<Padding>) = padding.into();
        /// How far apart the kernel's entries are laid.
        dilation(steps: impl PerAxis) = steps.amounts();
        /// Lengthens the result of `conv_transpose` at the end, to choose among the sizes that a stride maps to one.
        output_padding(entries: impl PerAxis) = entries.amounts();
        /// Splits the input and output channels into this many groups, each convolved on its own.
        groups(count: usize) = count;
        /// Takes images as `[batch, spatial.., channels]`, and kernels with their spatial axes first.
        channels_last(on: bool) = on;
    }
}

/// The settings of [`Tensor::max_pool`](crate::Tensor::max_pool) and [`Tensor::avg_pool`](crate::Tensor::avg_pool).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PoolOptions {
    pub(super) size: Amounts,
    pub(super) stride: Amounts,
    pub(super) padding: Padding,
    pub(super) dilation: Amounts,
    pub(super) ceil_mode: bool,
    pub(super) count_include_pad: bool,
    pub(super) channels_last: bool,
}

impl PoolOptions {
    /// Windows of `size` that lie side by side, with no padding, channels first.
    pub fn new(size: impl PerAxis) -> Self {
        let (size, padding, dilation) = (size.amounts(), Padding::Valid, Amounts::All(1));
        Self {
            stride: size.clone(),
            size,
            padding,
            dilation,
            ceil_mode: false,
            count_include_pad: true,
            channels_last: false,
        }
    }

    setters! {
        /// How far the window moves at each step. By default, its size.
        stride(steps: impl PerAxis) = steps.amounts();
        /// What surrounds the input: the least value for `max_pool`, and 0 for `avg_pool`.
        padding(padding: impl Into<Padding>) = padding.into();
        /// How far apart the window's entries are.
        dilation(steps: impl PerAxis) = steps.amounts();
        /// Keeps a last window that runs past the padding, unless it starts past the input.
        ceil_mode(on: bool) = on;
        /// Whether padding counts in the divisor of `avg_pool`. By default it does.
        count_include_pad(on: bool) = on;
        /// Takes images as `[batch, spatial.., channels]`.
        channels_last(on: bool) = on;
    }
}
