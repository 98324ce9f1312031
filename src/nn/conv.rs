//! The convolution layer.

use super::{init, per_channel, require};
use crate::{ConvOptions, DType, Key, Tensor, TensorGroup};

/// A convolution over any number of spatial axes, plus a bias for each channel.
///
/// ```
/// use tracewright::{nn::Conv, prelude::*};
///
/// let conv = Conv::new(&Key::new(0), 3, 8, [5, 5], ConvOptions::new().stride(2).padding(2));
/// assert_eq!(conv.forward(&Tensor::zeros([1, 3, 32, 32], DType::F32)).shape(), [1, 8, 16, 16]);
/// ```
#[derive(Clone, Debug, TensorGroup)]
pub struct Conv {
    /// The kernel, laid out as [`Tensor::conv`] or [`Tensor::conv_transpose`] takes it with these options.
    pub weight: Tensor,
    /// `[outputs]`.
    pub bias: Option<Tensor>,
    #[group(static)]
    options: ConvOptions,
    transposed: bool,
}

impl Conv {
    /// A layer from `inputs` to `outputs` channels, with one `window` size for each spatial axis. Its weights are
    /// uniform in `±1 / sqrt(fan_in)`, and its bias is zero.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize, window: impl AsRef<[usize]>, options: ConvOptions) -> Self {
        let weight = kernel(key, inputs, outputs, window.as_ref(), &options);
        Self { weight, bias: Some(Tensor::zeros([outputs], DType::F32)), options, transposed: false }
    }

    /// As [`new`](Self::new), but a transposed convolution, whose stride enlarges the image.
    #[track_caller]
    pub fn transposed(
        key: &Key,
        inputs: usize,
        outputs: usize,
        window: impl AsRef<[usize]>,
        options: ConvOptions,
    ) -> Self {
        let weight = kernel(key, outputs, inputs, window.as_ref(), &options);
        Self { weight, bias: Some(Tensor::zeros([outputs], DType::F32)), options, transposed: true }
    }

    /// A layer with this kernel, laid out as [`Tensor::conv`] takes it. With channels first, that is PyTorch's layout.
    #[track_caller]
    pub fn from_tensors(weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> Self {
        Self { weight, bias, options, transposed: false }.checked()
    }

    /// As [`from_tensors`](Self::from_tensors), with a kernel for [`Tensor::conv_transpose`].
    #[track_caller]
    pub fn transposed_from_tensors(weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> Self {
        Self { weight, bias, options, transposed: true }.checked()
    }

    /// Drops the bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Convolves `[batch, inputs, space..]`, or `[batch, space.., inputs]` if the options put channels last.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let y = if self.transposed {
            x.conv_transpose(&self.weight, &self.options)
        } else {
            x.conv(&self.weight, &self.options)
        };
        match &self.bias {
            Some(bias) if self.options.channels_last => y + bias,
            Some(bias) => y + per_channel(bias, 1, x.rank()),
            None => y,
        }
    }

    #[track_caller]
    fn checked(self) -> Self {
        let Self { weight, bias, options, transposed } = &self;
        require!(
            weight.dtype().is_float() && (3..=5).contains(&weight.rank()),
            "Conv: the weight must be a float with two axes of channels and one to three of space, not {}",
            weight.ty()
        );
        let groups = options.groups;
        let whole = weight.dim(if options.channels_last { -1 } else { 0 });
        let per_group = weight.dim(if options.channels_last { -2 } else { 1 });
        require!(
            groups > 0 && whole.is_multiple_of(groups),
            "Conv: {groups} groups must divide the {whole} channels of the weight {}",
            weight.ty()
        );
        let outputs = if *transposed { per_group * groups } else { whole };
        if let Some(bias) = bias {
            require!(
                bias.shape() == [outputs] && bias.dtype() == weight.dtype(),
                "Conv: the weight {} takes a bias of {}[{outputs}], not {}",
                weight.ty(),
                weight.dtype(),
                bias.ty()
            );
        }
        self
    }
}

#[track_caller]
fn kernel(key: &Key, inputs: usize, outputs: usize, window: &[usize], options: &ConvOptions) -> Tensor {
    let groups = options.groups;
    require!(
        groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups),
        "Conv: {groups} groups must divide both channel counts, {inputs} and {outputs}"
    );
    let read = inputs / groups;
    let shape =
        if options.channels_last { [window, &[read, outputs]].concat() } else { [&[outputs, read], window].concat() };
    init::layer_default(key, &shape, read * window.iter().product::<usize>())
}
