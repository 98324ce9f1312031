//! Convolution and pooling of `[N, S.., C]`, over one to three spatial axes. Lists have one entry for each of those.

use crate::base::{Dims, OrRaise, Result};
use crate::kernels::Window;
use crate::ops::{Conv, MaxPool, Role, Sliding, SumPool, sliding};
use crate::tensor::{Tensor, bind};

/// Convolves `x` of `[N, S.., C]` with a kernel of `[K.., C / groups, O]`, without flipping it. `padding` is the zeros
/// before and after each spatial axis.
#[track_caller]
pub fn conv(
    x: &Tensor,
    kernel: &Tensor,
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
    groups: usize,
) -> Tensor {
    let sliding = slide("conv", x, taps(kernel), stride, dilation, padding, Sliding::new);
    bind(&Conv { gives: Role::Output, sliding, groups }, &[x, kernel])
}

/// The transpose of [`conv`] with the same kernel and settings. Its result is the least input that `conv` maps to
/// `y`'s shape, with `output_padding` more entries at the end of each spatial axis.
#[track_caller]
pub fn conv_transpose(
    y: &Tensor,
    kernel: &Tensor,
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
    output_padding: &[usize],
    groups: usize,
) -> Tensor {
    let onto = |window, sizes: &[usize], pad_high: &[usize]| Sliding::onto(window, sizes, pad_high, output_padding);
    let sliding = slide("conv_transpose", y, taps(kernel), stride, dilation, padding, onto);
    bind(&Conv { gives: Role::Input, sliding, groups }, &[y, kernel])
}

/// The greatest value in each window of `[N, S.., C]`, and as `I32` the first row-major position in the window that
/// has it. Padding is the least value of the dtype.
#[track_caller]
pub fn max_pool(
    x: &Tensor,
    size: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
) -> (Tensor, Tensor) {
    super::pair(&MaxPool(slide("max_pool", x, size, stride, dilation, padding, Sliding::new)), x)
}

/// The sum of each window of `[N, S.., C]`, for floats. Padding is 0.
#[track_caller]
pub fn sum_pool(
    x: &Tensor,
    size: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
) -> Tensor {
    let sliding = slide("sum_pool", x, size, stride, dilation, padding, Sliding::new);
    bind(&SumPool { sliding, transposed: false }, &[x])
}

fn taps(kernel: &Tensor) -> &[usize] {
    &kernel.shape()[..kernel.rank().saturating_sub(2)]
}

#[track_caller]
fn slide(
    op: &str,
    x: &Tensor,
    size: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
    make: impl FnOnce(Window, &[usize], &[usize]) -> Result<Sliding>,
) -> Sliding {
    let (pad_low, pad_high): (Dims, Dims) = padding.iter().copied().unzip();
    let window = Window { size: size.into(), stride: stride.into(), dilation: dilation.into(), pad_low };
    let made = make(window, sliding::spatial(x.shape()), &pad_high);
    made.map_err(|why| why.context(format_args!("{op}: cannot slide a window over {}", x.ty()))).or_raise()
}
