//! The geometry that convolution and pooling share: a window that slides over `[N, S.., C]`.

use crate::base::{Dims, Result, TensorType, ensure, shape};
use crate::kernels::Window;

/// The greatest window size, stride, dilation, padding and count of taps. Taps are numbered in `i32`.
const LIMIT: usize = i32::MAX as usize;

/// A window, with the spatial sizes of its input and the number of places it stops at on each axis.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Sliding {
    pub window: Window,
    pub input: Dims,
    pub output: Dims,
}

impl Sliding {
    /// A window that stops wherever it fits in the padded input. Errors leave it to the caller to name the op.
    pub fn new(window: Window, input: &[usize], pad_high: &[usize]) -> Result<Self> {
        check(&window, input.len(), pad_high)?;
        let mut output = Dims::new();
        for (axis, size) in input.iter().enumerate() {
            let (padded, reach) = (size + window.pad_low[axis] + pad_high[axis], window.reach(axis));
            ensure!(
                reach <= padded,
                "the window spans {reach} of spatial axis {axis}, which has {padded} with its padding"
            );
            output.push((padded - reach) / window.stride[axis] + 1);
        }
        Ok(Self { window, input: input.into(), output })
    }

    /// The window over the least input that gives `output`, with `extra` more entries at the end of each axis.
    pub fn onto(window: Window, output: &[usize], pad_high: &[usize], extra: &[usize]) -> Result<Self> {
        check(&window, output.len(), pad_high)?;
        check(&window, output.len(), extra)?;
        ensure!(!output.contains(&0), "a spatial axis is empty");
        let mut sliding = Self { window, input: Dims::new(), output: output.into() };
        for (axis, extent) in sliding.extent().into_iter().enumerate() {
            let (whole, padding) = (extent.saturating_add(extra[axis]), sliding.window.pad_low[axis] + pad_high[axis]);
            ensure!(
                padding < whole,
                "a padding of {padding} leaves nothing of the {whole} entries of spatial axis {axis}"
            );
            sliding.input.push(whole - padding);
        }
        Ok(sliding)
    }

    pub fn rank(&self) -> usize {
        self.window.size.len()
    }

    pub fn taps(&self) -> usize {
        self.window.size.iter().product()
    }

    /// On each axis, how much of the padded input the windows cover.
    pub fn extent(&self) -> Dims {
        let travel = |axis: usize| (self.output[axis] - 1).saturating_mul(self.window.stride[axis]);
        (0..self.rank()).map(|axis| travel(axis).saturating_add(self.window.reach(axis))).collect()
    }

    /// Refuses images of `image`'s batch and channels whose padded input would pass the limits on size.
    pub fn check_limits(&self, op: &str, image: &TensorType) -> Result<()> {
        let padded = self.extent().into_iter().zip(&self.input).zip(&self.window.pad_low);
        let sizes: Dims = padded.map(|((extent, size), low)| extent.max(size.saturating_add(*low))).collect();
        image.with_shape(&with_spatial(&image.shape, &sizes)).check_limits(op)
    }
}

/// Checks the window's lists, and one more list of amounts, for `rank` spatial axes.
pub(crate) fn check(window: &Window, rank: usize, amounts: &[usize]) -> Result<()> {
    ensure!((1..=3).contains(&rank), "there must be 1 to 3 spatial axes besides the batch and the channels");
    let Window { size, stride, dilation, pad_low } = window;
    let lists = [("window", &size[..], 1), ("stride", stride, 1), ("dilation", dilation, 1)];
    for (what, list, least) in lists.into_iter().chain([("padding", &pad_low[..], 0), ("padding", amounts, 0)]) {
        ensure!(list.len() == rank, "the {what} {list:?} needs one entry for each of {rank} spatial axes");
        ensure!(
            list.iter().all(|entry| (least..=LIMIT).contains(entry)),
            "the {what} {list:?} must be from {least} to 2^31 - 1"
        );
    }
    ensure!(
        size.iter().fold(1, |taps, &size| size.saturating_mul(taps)) <= LIMIT,
        "the window {size:?} has 2^31 taps or more"
    );
    Ok(())
}

/// The axes between the first and the last. There are none if there are under three.
pub(crate) fn spatial(shape: &[usize]) -> &[usize] {
    if let [_, spatial @ .., _] = shape { spatial } else { &[] }
}

/// `shape` with other sizes between its first and last axes.
pub(super) fn with_spatial(shape: &[usize], sizes: &[usize]) -> Dims {
    shape::join(&[&shape[..1], sizes, &shape[shape.len() - 1..]])
}
