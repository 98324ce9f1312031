//! Convolution and pooling. The primitives are channels-last; other layouts go in and out through transposes, which
//! are free views eagerly and cancel between layers when traced.

use super::check::Kind;
use super::window_options::{Amounts, ConvOptions, Padding, PoolOptions};
use crate::base::{DType, Dims, OrRaise, Result, ensure, shape};
use crate::kernels::Window;
use crate::ops::{Conv, MaxPool, Role, Sliding, SumPool, sliding};
use crate::raw;
use crate::tensor::{Tensor, bind};

impl Tensor {
    /// Convolves, without flipping the kernel, over one to three spatial axes. The layouts are:
    ///
    /// | | `self` | `kernel` | result |
    /// |---|---|---|---|
    /// | default | `[N, C, S..]` | `[O, C / groups, K..]` | `[N, O, S..]` |
    /// | `channels_last` | `[N, S.., C]` | `[K.., C / groups, O]` | `[N, S.., O]` |
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let (images, kernel) = (Tensor::ones([8, 3, 32, 32], DType::F32), Tensor::ones([16, 3, 5, 5], DType::F32));
    /// let features = images.conv(&kernel, &ConvOptions::new().padding(Padding::Same));
    /// assert_eq!(features.max_pool(&PoolOptions::new(2)).shape(), [8, 16, 16, 16]);
    /// ```
    #[track_caller]
    pub fn conv(&self, kernel: impl AsRef<Tensor>, options: &ConvOptions) -> Tensor {
        let kernel = kernel.as_ref();
        self.convolve("conv", Role::Output, kernel, options)
    }

    /// The transpose of [`conv`](Self::conv) with the same kernel and options, which upsamples by the stride. So the
    /// kernel is `[C, O / groups, K..]`, or with `channels_last` `[K.., O / groups, C]`. [`Padding::Same`] multiplies
    /// each spatial size by its stride.
    #[track_caller]
    pub fn conv_transpose(&self, kernel: impl AsRef<Tensor>, options: &ConvOptions) -> Tensor {
        let kernel = kernel.as_ref();
        self.convolve("conv_transpose", Role::Input, kernel, options)
    }

    /// The greatest value in each window of `[N, C, S..]`, over one to three spatial axes. NaN propagates. Among ties,
    /// the first takes the whole gradient.
    #[track_caller]
    pub fn max_pool(&self, options: &PoolOptions) -> Tensor {
        let (x, sliding, _) = self.pooling("max_pool", options);
        raw::pair(&MaxPool(sliding), &x).0.images_from_last(options.channels_last)
    }

    /// [`max_pool`](Self::max_pool), and as `I64` where each value came from: its row-major position among the spatial
    /// axes of its image and channel.
    #[track_caller]
    pub fn max_pool_with_indices(&self, options: &PoolOptions) -> (Tensor, Tensor) {
        let (x, sliding, _) = self.pooling("max_pool_with_indices", options);
        let (values, chosen) = raw::pair(&MaxPool(sliding.clone()), &x);
        let Sliding { window, input, .. } = sliding;
        let taps = chosen.cast(DType::I64);
        let mut indices = Tensor::zeros(chosen.shape(), DType::I64);
        for (axis, inner) in shape::row_major(&window.size).into_iter().enumerate() {
            let start = raw::iota(chosen.shape(), axis + 1, DType::I64) * window.stride[axis] - window.pad_low[axis];
            let at = start + &taps / inner % window.size[axis] * window.dilation[axis];
            // Padding is chosen only when all values are the least, and then the first real one is as good.
            let inside =
                at.lt(0).select(at.remainder(window.dilation[axis]), &at).minimum(input[axis].saturating_sub(1));
            indices = indices * input[axis] + inside;
        }
        (values.images_from_last(options.channels_last), indices.images_from_last(options.channels_last))
    }

    /// The mean of each window of `[N, C, S..]`, over one to three spatial axes.
    #[track_caller]
    pub fn avg_pool(&self, options: &PoolOptions) -> Tensor {
        Kind::Float.expect("avg_pool", self);
        let (x, sliding, pad_high) = self.pooling("avg_pool", options);
        let wide = x.dtype().widened();
        let sums = bind(&SumPool { sliding: sliding.clone(), transposed: false }, &[&x.cast(wide)]);
        let mut divisor = Tensor::ones([1], wide);
        for axis in (0..sliding.rank()).rev() {
            let counts = counted_taps(&sliding, axis, options.count_include_pad.then_some(pad_high[axis]));
            divisor = match counts.iter().all(|&count| count == counts[0]) {
                true => divisor.expand_dims(0) * counts[0],
                false => {
                    let shape = shape::resized(&Dims::from_elem(1, divisor.rank() + 1), 0, counts.len());
                    divisor * Tensor::from_vec(counts, &shape[..]).cast(wide)
                }
            };
        }
        (sums / divisor).cast(x.dtype()).images_from_last(options.channels_last)
    }

    #[track_caller]
    fn convolve(&self, op: &str, gives: Role, kernel: &Tensor, options: &ConvOptions) -> Tensor {
        let x = self.images_to_last(options.channels_last);
        let weights = match kernel.rank() {
            rank @ 3.. if !options.channels_last => raw::transpose(kernel, &(2..rank).chain([1, 0]).collect::<Dims>()),
            _ => kernel.clone(),
        };
        let planned = plan_conv(gives, &x, &weights, options);
        let conv = planned
            .map_err(|why| why.context(format_args!("{op}: cannot convolve {} with {}", self.ty(), kernel.ty())));
        let conv = conv.or_raise();
        // As a product, it shares its tiles with the bias, the norm and the activation that follow.
        let result = match conv.is_pointwise() {
            true => x.matmul(weights.reshape(&weights.shape()[weights.rank() - 2..])),
            false => bind(&conv, &[&x, &weights]),
        };
        result.images_from_last(options.channels_last)
    }

    /// This tensor with its channels last, the window's travel over it, and the padding after each axis.
    #[track_caller]
    fn pooling(&self, op: &str, options: &PoolOptions) -> (Tensor, Sliding, Dims) {
        let x = self.images_to_last(options.channels_last);
        let planned =
            plan_pool(&x, options).map_err(|why| why.context(format_args!("{op}: cannot pool {}", self.ty())));
        let (sliding, pad_high) = planned.or_raise();
        (x, sliding, pad_high)
    }

    #[track_caller]
    fn images_to_last(&self, already: bool) -> Tensor {
        if already || self.rank() < 3 { self.clone() } else { self.moveaxis(1, -1) }
    }

    #[track_caller]
    fn images_from_last(self, stay: bool) -> Tensor {
        if stay { self } else { self.moveaxis(-1, 1) }
    }
}

/// A checked window with no padding yet.
fn window(size: Dims, stride: &Amounts, dilation: &Amounts, rank: usize) -> Result<Window> {
    let window =
        Window { size, stride: stride.on(rank), dilation: dilation.on(rank), pad_low: Dims::from_elem(0, rank) };
    sliding::check(&window, rank, &window.pad_low).map(|()| window)
}

/// Pads the window for `input`, and returns the padding after each axis.
fn pad_for(input: &[usize], padding: &Padding, window: &mut Window) -> Dims {
    padding.apply(window, |window, axis| {
        let size = input[axis];
        let stride = window.stride[axis];
        (size.saturating_sub(1) / stride * stride + window.reach(axis)).saturating_sub(size)
    })
}

fn plan_conv(gives: Role, x: &Tensor, kernel: &Tensor, options: &ConvOptions) -> Result<Conv> {
    ensure!(x.rank() == kernel.rank(), "they need the same number of axes, with the batch first in the input");
    let sizes = sliding::spatial(x.shape());
    let mut window = window(kernel.shape()[..sizes.len()].into(), &options.stride, &options.dilation, sizes.len())?;
    let mut extra = options.output_padding.on(sizes.len());
    let sliding = if gives == Role::Output {
        ensure!(extra.iter().all(|&extra| extra == 0), "`output_padding` is only for `conv_transpose`");
        let pad_high = pad_for(sizes, &options.padding, &mut window);
        Sliding::new(window, sizes, &pad_high)?
    } else {
        sliding::check(&window, sizes.len(), &extra)?;
        // `Same` takes off what a window has beyond its stride, or adds what it lacks.
        for axis in (0..sizes.len()).filter(|_| options.padding.is_same()) {
            extra[axis] = extra[axis].max(window.stride[axis].saturating_sub(window.reach(axis)));
        }
        let pad_high =
            options.padding.apply(&mut window, |window, axis| window.reach(axis) + extra[axis] - window.stride[axis]);
        Sliding::onto(window, sizes, &pad_high, &extra)?
    };
    let conv = Conv { gives, sliding, groups: options.groups };
    conv.result(x.ty(), kernel.ty()).map(|_| conv)
}

fn plan_pool(x: &Tensor, options: &PoolOptions) -> Result<(Sliding, Dims)> {
    let sizes = sliding::spatial(x.shape());
    let mut window = window(options.size.on(sizes.len()), &options.stride, &options.dilation, sizes.len())?;
    let pad_high = pad_for(sizes, &options.padding, &mut window);
    sliding::check(&window, sizes.len(), &pad_high)?;
    let overhang = |axis: usize| if options.ceil_mode { window.stride[axis] - 1 } else { 0 };
    let room: Dims = (0..sizes.len()).map(|axis| pad_high[axis] + overhang(axis)).collect();
    let mut sliding = Sliding::new(window, sizes, &room)?;
    for (axis, stops) in sliding.output.iter_mut().enumerate().filter(|(_, stops)| options.ceil_mode && **stops > 1) {
        *stops -= usize::from((*stops - 1) * sliding.window.stride[axis] >= sizes[axis] + sliding.window.pad_low[axis]);
    }
    sliding.check_limits("the padded input", x.ty())?;
    Ok((sliding, pad_high))
}

/// For each window along an axis, how many of its taps fall on the input or, given its end, on the padding too.
fn counted_taps(sliding: &Sliding, axis: usize, pad_high: Option<usize>) -> Vec<f64> {
    let Window { size, stride, dilation, pad_low } = &sliding.window;
    let end = pad_low[axis] + sliding.input[axis];
    let (from, to) = pad_high.map_or((pad_low[axis], end), |high| (0, end + high));
    let before =
        |bound: usize, stop: usize| bound.saturating_sub(stop * stride[axis]).div_ceil(dilation[axis]).min(size[axis]);
    (0..sliding.output[axis]).map(|stop| (before(to, stop) - before(from, stop)) as f64).collect()
}
