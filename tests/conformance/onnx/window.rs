//! ONNX's convolutions and pooling.

use tracewright::prelude::*;

use super::case::{Node, sizes};

super::mappings! { |n|
    "Conv" => conv(n),
    "ConvTranspose" => conv_transpose(n),
    "AveragePool" => n.x().avg_pool(&Window::of(n).pool_options().count_include_pad(n.flag("count_include_pad", false))),
    many "MaxPool" => max_pool(n),
    "GlobalAveragePool" => n.x().mean(keep(spatial_axes(n))),
    "GlobalMaxPool" => n.x().max(keep(spatial_axes(n))),
}

fn spatial_axes(n: &Node) -> Vec<usize> {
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
    fn of(n: &Node) -> Self {
        let rank = n.x().rank() - 2;
        let list = |name, default, len| n.ints(name).map_or(vec![default; len], |values| sizes(&values));
        let size = n.ints("kernel_shape").map_or_else(|| n.input(1).shape()[2..].to_vec(), |size| sizes(&size));
        let auto_pad = n.text("auto_pad", "NOTSET");
        let ceil_mode = n.flag("ceil_mode", false) && auto_pad == "NOTSET";
        let mut window = Self {
            size,
            strides: list("strides", 1, rank),
            dilations: list("dilations", 1, rank),
            pads: vec![],
            ceil_mode,
        };
        let given = list("pads", 0, 2 * rank);
        for (axis, &len) in n.x().shape()[2..].iter().enumerate() {
            let stride = window.strides[axis];
            let total = ((len.div_ceil(stride) - 1) * stride + window.reach(axis)).saturating_sub(len);
            window.pads.push(match auto_pad {
                "NOTSET" => (given[axis], given[rank + axis]),
                "VALID" => (0, 0),
                _ => halves(total, auto_pad),
            });
        }
        window
    }

    /// From the first tap of the dilated window to past its last.
    fn reach(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilations[axis] + 1
    }

    fn conv_options(&self, n: &Node) -> ConvOptions {
        let options = ConvOptions::new().stride(self.strides.clone()).dilation(self.dilations.clone());
        options.padding(Padding::Explicit(self.pads.clone())).groups(n.int("group", 1) as usize)
    }

    fn pool_options(&self) -> PoolOptions {
        let options = PoolOptions::new(self.size.clone()).stride(self.strides.clone()).dilation(self.dilations.clone());
        options.padding(Padding::Explicit(self.pads.clone())).ceil_mode(self.ceil_mode)
    }
}

fn halves(total: usize, auto_pad: &str) -> (usize, usize) {
    if auto_pad == "SAME_UPPER" { (total / 2, total.div_ceil(2)) } else { (total.div_ceil(2), total / 2) }
}

fn with_bias(n: &Node, y: Tensor) -> Tensor {
    match n.optional(2) {
        Some(bias) => &y + bias.expand_dims((1..y.rank() - 1).collect::<Vec<_>>()),
        None => y,
    }
}

fn conv(n: &Node) -> Tensor {
    with_bias(n, n.x().conv(n.input(1), &Window::of(n).conv_options(n)))
}

fn conv_transpose(n: &Node) -> Tensor {
    let (mut window, input, auto_pad) = (Window::of(n), &n.x().shape()[2..], n.text("auto_pad", "NOTSET"));
    let extra = n.ints("output_padding").map_or(vec![0; input.len()], |extra| sizes(&extra));
    let same = auto_pad
        .starts_with("SAME")
        .then(|| input.iter().zip(&window.strides).map(|(len, stride)| len * stride).collect());
    let wanted: Option<Vec<usize>> =
        n.ints("output_shape").map(|shape| sizes(&shape[shape.len() - input.len()..])).or(same);
    // A wanted shape decides the padding; what it asks beyond the full result is zeros at the end.
    let mut zeros = vec![(0, 0); n.x().rank()];
    for (axis, &wanted) in wanted.iter().flatten().enumerate() {
        let full = window.strides[axis] * (input[axis] - 1) + extra[axis] + window.reach(axis);
        window.pads[axis] = halves(full.saturating_sub(wanted), auto_pad);
        zeros[axis + 2].1 = wanted.saturating_sub(full);
    }
    with_bias(n, n.x().conv_transpose(n.input(1), &window.conv_options(n).output_padding(extra)).pad(zeros, 0))
}

fn max_pool(n: &Node) -> Vec<Tensor> {
    let (x, options) = (n.x(), Window::of(n).pool_options());
    if n.output_count() == 1 {
        return vec![x.max_pool(&options)];
    }
    // ONNX numbers the elements of the whole input, with the spatial axes in either order.
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if n.flag("storage_order", false) {
        order[2..].reverse();
    }
    let numbers = Tensor::arange(x.size(), DType::I64).reshape(x.permute_dims(&order).shape()).permute_dims(&order);
    let (y, positions) = x.max_pool_with_indices(&options);
    let planes = (x.dim(0), x.dim(1), -1);
    vec![y, numbers.reshape(planes).take_along_axis(&positions.reshape(planes), -1).reshape(positions.shape())]
}
