//! 3 x 3 convolutions with many channels by Winograd's minimal filtering, which makes a *tile* of 2 x 2 results with 16
//! products for each pair of channels in place of 36.
//!
//! Each tile's 4 x 4 inputs, and each filter, are transformed into 16 *planes*. Each plane is one matrix product over
//! the channels, and the products' planes are transformed into the tile. The transforms only add and halve, so the error
//! is of the size of the direct sum's. Larger tiles would save more, but lose a digit.

mod transforms;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use transforms::{Filters, Images, PLANES, Planes};

use crate::base::{Array, DType, Output};
use crate::kernels::parallel::{self, Disjoint};
use crate::kernels::prefetch::Upcoming;
use crate::kernels::product::tile::{Strided, Written, multiply_fetching};
use crate::kernels::product::{Factor, pieces};
use crate::kernels::vector::{Vector, with_vector};
use crate::kernels::{Window, contiguous};

/// With fewer channels, the transforms cost about what the products save.
const LEAST_CHANNELS: usize = 32;
const LEAST_TILES: usize = 8;
/// Up to this many tiles are one block, for which filters are transformed just before their only use.
const FEW_TILES: usize = 96;
/// Otherwise a block has about so many.
const BLOCK_TILES: usize = 48;
/// The input channels of one product, with filters that have just been transformed and with others.
const FRESH_DEPTH: usize = 64;
const DEPTH: usize = 256;

/// Computes `conv`, or with `is_transposed` its gradient for the input, if this is the faster way. False if it is not, or if
/// a result is not finite: the transforms would turn infinities into NaN.
pub(super) fn try_conv(
    x: &Array,
    kernel: &Array,
    window: &Window,
    groups: usize,
    is_transposed: bool,
    out: &mut Output,
) -> bool {
    let (&[_, _, _, inputs], &[images, height, width, outputs]) = (x.shape(), out.shape()) else { return false };
    let tiles = [height, width].map(|size| size.div_ceil(2));
    let is_plain = window.size[..] == [3, 3] && window.stride[..] == [1, 1] && window.dilation[..] == [1, 1];
    let saves =
        4 * PLANES * tiles[0] * tiles[1] <= 3 * 9 * height * width && images * tiles[0] * tiles[1] >= LEAST_TILES;
    if !(x.dtype() == DType::F32 && groups == 1 && is_plain && saves && inputs.min(outputs) >= LEAST_CHANNELS) {
        return false;
    }
    let x = if x.strides()[3] == 1 { x.clone() } else { contiguous(x).into_owned() };
    let padding = [0, 1].map(|axis| window.pad_low[axis] as isize).map(|low| if is_transposed { 2 - low } else { low });
    let images = Images { x: &x, padding, sizes: [height, width], tiles, outputs, out: Disjoint::new(out.data_mut()) };
    let filters = Filters::new(kernel, is_transposed);
    let is_finite = AtomicBool::new(true);
    with_vector!(f32, V => Winograd::<V> { images, filters, inputs, is_finite: &is_finite, vector: PhantomData }.run());
    is_finite.into_inner()
}

/// It exists only on a CPU that has `V`'s instructions.
struct Winograd<'a, V> {
    images: Images<'a>,
    filters: Filters,
    inputs: usize,
    is_finite: &'a AtomicBool,
    vector: PhantomData<fn() -> V>,
}

impl<V: Vector<Element = f32>> Winograd<'_, V> {
    fn run(&self) {
        let tiles = self.images.tile_count();
        if tiles <= FEW_TILES { self.by_outputs(tiles) } else { self.by_tiles(tiles) }
    }

    /// The inputs are transformed once, and threads share out the filters.
    fn by_outputs(&self, tiles: usize) {
        let inputs = Planes::of_long_rows(tiles, self.inputs);
        // SAFETY: the CPU has `V`, and each task writes its own rows.
        parallel::for_each_range(tiles, 2 * PLANES * self.inputs, &|own| unsafe {
            self.images.transform_inputs::<V>(own.clone(), &inputs, own.start);
        });
        let outputs = self.images.outputs;
        let width = f32::kernels().width.min(outputs.div_ceil(parallel::threads()).next_multiple_of(V::LANES));
        let panel = |task: usize| outputs.min(task * width)..outputs.min((task + 1) * width);
        parallel::share(outputs.div_ceil(width), &|tasks| {
            let upcoming = Upcoming::new(inputs.at(0, 0));
            for task in tasks {
                let lanes = f32::kernels().padded(panel(task).len());
                let filters = Planes::new(FRESH_DEPTH, lanes);
                let products = Planes::new(tiles, lanes);
                for depth in pieces(0..self.inputs, FRESH_DEPTH) {
                    let (next_panel, next) = if depth.end < self.inputs { (task, depth.end) } else { (task + 1, 0) };
                    upcoming.clear();
                    self.filters.expect(panel(next_panel), next..self.inputs.min(next + FRESH_DEPTH), &upcoming);
                    // SAFETY: the CPU has `V`, and these planes have room for the panel.
                    unsafe {
                        self.filters.transform::<V>(panel(task), depth.clone(), &filters, 0);
                        for plane in 0..PLANES {
                            let right = Strided::by_rows(filters.at(plane, 0), lanes);
                            multiply(plane, tiles, &depth, &inputs, right, &products, &upcoming);
                        }
                    }
                }
                self.finish(0..tiles, panel(task), &products);
            }
        });
    }

    /// The filters are transformed once, and threads share out the tiles.
    fn by_tiles(&self, tiles: usize) {
        let kernels = f32::kernels();
        let panels = Vec::from_iter(pieces(0..self.images.outputs, kernels.width));
        let filters = Vec::from_iter(panels.iter().map(|panel| Planes::new(self.inputs, kernels.padded(panel.len()))));
        let steps = self.inputs.div_ceil(FRESH_DEPTH / 2);
        parallel::for_each(panels.len() * steps, &|task| {
            let first = task % steps * (FRESH_DEPTH / 2);
            let depth = first..self.inputs.min(first + FRESH_DEPTH / 2);
            // SAFETY: the CPU has `V`, and each task writes its own rows.
            unsafe { self.filters.transform::<V>(panels[task / steps].clone(), depth, &filters[task / steps], first) };
        });
        // No sum goes across tiles, so the blocks may depend on the number of threads.
        let size =
            tiles.div_ceil(tiles.div_ceil(BLOCK_TILES).next_multiple_of(parallel::threads())).next_multiple_of(6);
        parallel::share(tiles.div_ceil(size), &|tasks| {
            let inputs = Planes::of_long_rows(size, self.inputs);
            let products = Planes::new(size, kernels.width);
            let upcoming = Upcoming::new(inputs.at(0, 0));
            for own in tasks.map(|task| task * size..tiles.min((task + 1) * size)) {
                // SAFETY: the CPU has `V`, and the planes are this thread's.
                unsafe { self.images.transform_inputs::<V>(own.clone(), &inputs, 0) };
                for (index, panel) in panels.iter().enumerate() {
                    for plane in 0..PLANES {
                        let next = &filters[(index + (plane + 1) / PLANES) % panels.len()];
                        upcoming.clear();
                        upcoming.add(
                            next.at((plane + 1) % PLANES, 0),
                            1,
                            self.inputs * next.stride * size_of::<f32>(),
                            0,
                        );
                        for depth in pieces(0..self.inputs, DEPTH) {
                            let right = Strided::by_rows(filters[index].at(plane, depth.start), filters[index].stride);
                            // SAFETY: the planes have room for the block and the panel.
                            unsafe { multiply(plane, own.len(), &depth, &inputs, right, &products, &upcoming) };
                        }
                    }
                    self.finish(own.clone(), panel.clone(), &products);
                }
            }
        });
    }

    /// Writes these `outputs` of these `tiles`, which no other task has.
    fn finish(&self, tiles: Range<usize>, outputs: Range<usize>, products: &Planes) {
        // SAFETY: the CPU has `V`.
        if !unsafe { self.images.transform_products::<V>(tiles, outputs, products) } {
            self.is_finite.store(false, Relaxed);
        }
    }
}

/// One step of a plane's product, for so many `tiles`. The rows of `filters` are as wide as their stride.
///
/// # Safety
/// The planes must hold those rows and columns, and nothing else may use the products.
unsafe fn multiply(
    plane: usize,
    tiles: usize,
    depth: &Range<usize>,
    inputs: &Planes,
    filters: Strided<f32>,
    products: &Planes,
    upcoming: &Upcoming,
) {
    let left = Strided::by_rows(inputs.at(plane, 0).wrapping_add(depth.start), inputs.stride);
    let target = Written { start: products.at(plane, 0), row_stride: products.stride, accumulate: depth.start > 0 };
    // SAFETY: the caller's promise.
    unsafe { multiply_fetching([tiles, depth.len(), filters.row_stride], left, filters, target, Some(upcoming)) };
}
