//! Convolving a large batch a few images at a time, so that their padded copy never leaves a core's cache. It pays for
//! kernels of one input channel, as depthwise ones are, which do little arithmetic on what they read.

use std::ops::Range;

use crate::base::{Array, Output, TensorType, shape};
use crate::kernels::parallel;

/// About how much of the images one chunk has.
const CHUNK_BYTES: usize = 192 << 10;
/// Chunks are made smaller, down to this size, until there is one for each of `MANY_THREADS`.
const LEAST_CHUNK_BYTES: usize = CHUNK_BYTES / 2;
const MANY_THREADS: usize = 64;
/// Fewer chunks could not keep the threads evenly busy.
const LEAST_CHUNKS: usize = 8;

/// Runs of images. They depend only on the shapes, since they set the order in which a kernel's gradient is summed.
pub(super) struct Chunks {
    images: usize,
    pub count: usize,
    /// Whether the chunks are so few and so large that more threads find work within each than among them.
    is_each_shared: bool,
}

impl Chunks {
    /// `None` if the batch is better taken whole.
    pub fn new(x: &Array, kernel_shape: &[usize]) -> Option<Self> {
        let images = x.shape()[0];
        let bytes = x.len() * x.dtype().size();
        let wanted = (bytes / CHUNK_BYTES).max(MANY_THREADS.min(bytes / LEAST_CHUNK_BYTES));
        let count = wanted.next_multiple_of(LEAST_CHUNKS).min(images);
        let is_large = bytes >= LEAST_CHUNKS * LEAST_CHUNK_BYTES && count >= LEAST_CHUNKS;
        let (taps, inputs) = (&kernel_shape[..kernel_shape.len() - 2], kernel_shape[kernel_shape.len() - 2]);
        (is_large && inputs == 1 && taps.iter().any(|&taps| taps > 1)).then(|| {
            let is_each_shared = count < parallel::threads().min(bytes / count / LEAST_CHUNK_BYTES);
            Self { images, count, is_each_shared }
        })
    }

    /// Gives `fill` each chunk's images and its part of `out`, whose first axis is of images or a multiple of the chunks.
    pub fn fill(&self, out: &mut Output, fill: &(dyn Fn(Range<usize>, &mut Output) + Sync)) {
        // SAFETY: the array is dropped before `out`, which is not used meanwhile.
        let whole = unsafe { out.alias() };
        let entries = whole.shape()[0];
        let fill_chunk = |chunk: usize| {
            let share = |len: usize| len * chunk / self.count..len * (chunk + 1) / self.count;
            let ty = TensorType::new(whole.dtype(), &shape::resized(whole.shape(), 0, share(entries).len()));
            let offset = share(entries).start * (whole.ty().bytes() / entries);
            // SAFETY: the chunks' shares do not overlap.
            fill(share(self.images), &mut unsafe { Output::within(&whole, offset, &ty) });
        };
        if self.is_each_shared {
            (0..self.count).for_each(fill_chunk)
        } else {
            parallel::for_each(self.count, &fill_chunk)
        }
    }
}
