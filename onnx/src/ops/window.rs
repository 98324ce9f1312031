//! Convolutions and pooling.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, along, sizes};
use crate::ensure;

super::table! { |n|
    "Conv" 2 [auto_pad dilations group kernel_shape pads strides] => with_bias(convolved(n, n.x(), n.input(1))?, n.optional(2)),
    "ConvTranspose" 2 [auto_pad dilations group kernel_shape output_padding output_shape pads strides] => conv_transpose(n)?,
    "AveragePool" 1 [auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides] =>
        n.x().avg_pool(&Window::of(n, &[])?.pool_options().count_include_pad(n.flag("count_include_pad", false))),
    "MaxPool" 1 [auto_pad ceil_mode dilations kernel_shape pads storage_order strides] => max_pool(n)?,
    "GlobalAveragePool" 1 => n.x().mean(keep(spatial_axes(n))),
    "GlobalMaxPool" 1 => n.x().max(keep(spatial_axes(n))),
}

fn spatial_axes(n: &Call) -> Vec<usize> {
    (2..n.x().rank()).collect()
}

/// The attributes that these ops share, with one entry for each spatial axis.
struct Window {
    size: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<(usize, usize)>,
    ceil_mode: bool,
}

impl Window {
    /// A pool has no `kernel` shape.
    fn of(n: &Call, kernel: &[usize]) -> Result<Self> {
        ensure!(n.x().rank() > 2, "it needs a batch, channels and spatial axes, not {:?}", n.x().shape());
        let rank = n.x().rank() - 2;
        let size = n.ints("kernel_shape").map_or(Ok(kernel.iter().skip(2).copied().collect()), sizes)?;
        ensure!(
            size.len() == rank && size.iter().all(|size| (1..1 << 31).contains(size)),
            "{size:?} is not a window of {rank} axes"
        );
        let auto_pad = n.text("auto_pad", "NOTSET");
        let mut window = Self {
            size,
            strides: list(n, "strides", 1, rank)?,
            dilations: list(n, "dilations", 1, rank)?,
            pads: Vec::new(),
            ceil_mode: n.flag("ceil_mode", false) && auto_pad == "NOTSET",
        };
        let given = list(n, "pads", 0, 2 * rank)?;
        for (axis, &len) in n.x().shape()[2..].iter().enumerate() {
            let stride = window.strides[axis];
            let total = (len.div_ceil(stride).saturating_sub(1) * stride + window.reach(axis)).saturating_sub(len);
            window.pads.push(match auto_pad {
                "NOTSET" => (given[axis], given[rank + axis]),
                "VALID" => (0, 0),
                "SAME_UPPER" | "SAME_LOWER" => halves(total, auto_pad),
                _ => return Err(n.unknown("auto_pad")),
            });
        }
        Ok(window)
    }

    /// From the first tap of the dilated window to past its last.
    fn reach(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilations[axis] + 1
    }

    fn conv_options(&self, n: &Call) -> Result<ConvOptions> {
        let options = ConvOptions::new().stride(self.strides.clone()).dilation(self.dilations.clone());
        Ok(options.padding(Padding::Explicit(self.pads.clone())).groups(n.count("group", 1)?))
    }

    fn pool_options(&self) -> PoolOptions {
        let options = PoolOptions::new(self.size.clone()).stride(self.strides.clone()).dilation(self.dilations.clone());
        options.padding(Padding::Explicit(self.pads.clone())).ceil_mode(self.ceil_mode)
    }
}

fn halves(total: usize, auto_pad: &str) -> (usize, usize) {
    if auto_pad == "SAME_UPPER" { (total / 2, total.div_ceil(2)) } else { (total.div_ceil(2), total / 2) }
}

/// An attribute of `len` numbers, each of which is at least its default.
fn list(n: &Call, name: &str, default: usize, len: usize) -> Result<Vec<usize>> {
    let values = n.ints(name).map_or(Ok(vec![default; len]), sizes)?;
    ensure!(
        values.len() == len && values.iter().all(|value| (default..1 << 31).contains(value)),
        "`{name}` cannot be {values:?}"
    );
    Ok(values)
}

pub(super) fn with_bias(y: Tensor, bias: Option<&Tensor>) -> Tensor {
    bias.map_or(y.clone(), |bias| &y + along(bias, 1, y.rank()))
}

pub(super) fn convolved(n: &Call, x: &Tensor, kernel: &Tensor) -> Result<Tensor> {
    Ok(x.conv(kernel, &Window::of(n, kernel.shape())?.conv_options(n)?))
}

fn conv_transpose(n: &Call) -> Result<Tensor> {
    let mut window = Window::of(n, n.input(1).shape())?;
    let input = &n.x().shape()[2..];
    let auto_pad = n.text("auto_pad", "NOTSET");
    let extra = list(n, "output_padding", 0, input.len())?;
    let mut wanted = n.ints("output_shape").map_or(Ok(Vec::new()), sizes)?;
    if wanted.is_empty() && auto_pad.starts_with("SAME") {
        wanted.extend(input.iter().zip(&window.strides).map(|(len, stride)| len.saturating_mul(*stride)));
    }
    // A wanted shape decides the padding; what it asks beyond the full result is zeros at the end.
    let mut zeros = vec![(0, 0); n.x().rank()];
    for (axis, &wanted) in (0..input.len()).rev().zip(wanted.iter().rev()) {
        let full = window.strides[axis]
            .saturating_mul(input[axis].saturating_sub(1))
            .saturating_add(extra[axis] + window.reach(axis));
        window.pads[axis] = halves(full.saturating_sub(wanted), auto_pad);
        zeros[axis + 2].1 = wanted.saturating_sub(full);
    }
    let spread = n.x().conv_transpose(n.input(1), &window.conv_options(n)?.output_padding(extra));
    Ok(with_bias(spread.pad(zeros, 0), n.optional(2)))
}

fn max_pool(n: &Call) -> Result<Vec<Tensor>> {
    let x = n.x();
    let options = Window::of(n, &[])?.pool_options();
    if n.outputs.len() == 1 {
        return Ok(vec![x.max_pool(&options)]);
    }
    // ONNX numbers the elements of the whole input, with the spatial axes in either order.
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if n.flag("storage_order", false) {
        order[2..].reverse();
    }
    let numbers = Tensor::arange(x.size(), DType::I64).reshape(x.permute_dims(&order).shape()).permute_dims(&order);
    let (y, positions) = x.max_pool_with_indices(&options);
    let planes = (x.dim(0), x.dim(1), -1);
    Ok(vec![y, numbers.reshape(planes).take_along_axis(&positions.reshape(planes), -1).reshape(positions.shape())])
}
