//! The three transforms of minimal filtering, a vector of channels at a time. Each is one rule for a line, applied down
//! the columns and then along the rows.
//!
//! # Safety
//! The unsafe functions need a CPU with `V`'s instructions, and planes with room for what they write, which nothing
//! else uses.

use std::ops::Range;

use crate::base::Array;
use crate::kernels::contiguous;
use crate::kernels::parallel::Disjoint;
use crate::kernels::prefetch::Upcoming;
use crate::kernels::product::tile::{Strided, Written, transpose};
use crate::kernels::scratch::Scratch;
use crate::kernels::vector::{MAX_LANES, Vector, unrolled};

pub(super) const PLANES: usize = 16;
const TAPS: usize = 9;

/// Rounds up to an odd number of cache lines, so that runs this far apart are spread over the whole cache.
fn spread(len: usize) -> usize {
    (len.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

/// A matrix for each plane, whose rows are whole vectors.
pub(super) struct Planes {
    start: *mut f32,
    plane_stride: usize,
    pub stride: usize,
    _memory: Scratch<f32>,
}

// SAFETY: all access is through `at`, whose users keep their rows apart.
unsafe impl Sync for Planes {}

impl Planes {
    pub fn new(rows: usize, stride: usize) -> Self {
        let plane_stride = spread(rows * stride);
        let mut memory = Scratch::new(PLANES * plane_stride);
        Self { start: memory.as_mut_ptr(), plane_stride, stride, _memory: memory }
    }

    /// For a left factor, of which several rows are read side by side.
    pub fn of_long_rows(rows: usize, width: usize) -> Self {
        Self::new(rows, spread(width))
    }

    #[inline(always)]
    pub fn at(&self, plane: usize, row: usize) -> *mut f32 {
        self.start.wrapping_add(plane * self.plane_stride + row * self.stride)
    }
}

#[inline(always)]
unsafe fn minus<V: Vector<Element = f32>>(a: V, b: V) -> V {
    // SAFETY: see the module.
    unsafe { a.zip(b, |a, b| a - b) }
}

#[inline(always)]
unsafe fn of_inputs<V: Vector<Element = f32>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    // SAFETY: see the module.
    unsafe { [minus(a, c), b.add(c), minus(c, b), minus(b, d)] }
}

#[inline(always)]
unsafe fn of_taps<V: Vector<Element = f32>>([a, b, c]: [V; 3]) -> [V; 4] {
    // SAFETY: see the module.
    unsafe {
        let ends = a.zip(c, |a, c| 0.5 * (a + c));
        [a, b.mul_add(V::splat(0.5), ends), b.mul_add(V::splat(-0.5), ends), c]
    }
}

#[inline(always)]
unsafe fn of_products<V: Vector<Element = f32>>([a, b, c, d]: [V; 4]) -> [V; 2] {
    // SAFETY: see the module.
    unsafe { [a.add(b).add(c), minus(minus(b, c), d)] }
}

/// The input `[N, H, W, C]`, whose channels lie side by side, and the result.
pub(super) struct Images<'a> {
    pub x: &'a Array,
    /// The zeros before each axis of the input.
    pub padding: [isize; 2],
    /// Of a result's image, and in tiles.
    pub sizes: [usize; 2],
    pub tiles: [usize; 2],
    pub outputs: usize,
    pub out: Disjoint<'a, f32>,
}

impl Images<'_> {
    pub fn tile_count(&self) -> usize {
        self.x.shape()[0] * self.tiles[0] * self.tiles[1]
    }

    /// A tile's image, and its first row and column in the result.
    fn corner(&self, tile: usize) -> [usize; 3] {
        let row = tile / self.tiles[1];
        [row / self.tiles[0], row % self.tiles[0] * 2, tile % self.tiles[1] * 2]
    }

    /// Writes a row of the planes for each tile, from `first_row` on.
    pub unsafe fn transform_inputs<V: Vector<Element = f32>>(
        &self,
        tiles: Range<usize>,
        planes: &Planes,
        first_row: usize,
    ) {
        let (&[_, height, width, channels], strides) = (self.x.shape(), self.x.strides()) else { unreachable!() };
        let mut zeros = Scratch::<f32>::new(channels);
        zeros.fill(0.0);
        let start = self.x.data::<f32>().as_ptr();
        for (row, tile) in (first_row..).zip(tiles) {
            let [image, top, left] = self.corner(tile);
            let pixels: [[*const f32; 4]; 4] = std::array::from_fn(|i| {
                std::array::from_fn(|j| {
                    let y = (top + i).wrapping_add_signed(-self.padding[0]);
                    let x = (left + j).wrapping_add_signed(-self.padding[1]);
                    match y < height && x < width {
                        true => start.wrapping_add(image * strides[0] + y * strides[1] + x * strides[2]),
                        false => zeros.as_ptr(),
                    }
                })
            });
            // SAFETY: see the module. Each pixel has all the channels.
            unsafe {
                V::enabled(
                    #[inline(always)]
                    || {
                        for at in (0..channels).step_by(V::LANES) {
                            let count = V::LANES.min(channels - at);
                            let mut columns = [[V::zero(); 4]; 4];
                            unrolled!(j < 4 => {
                                let mut line = [V::zero(); 4];
                                unrolled!(i < 4 => line[i] = V::read(pixels[i][j].add(at), count));
                                columns[j] = of_inputs(line);
                            });
                            unrolled!(i < 4 => {
                                let line = of_inputs([columns[0][i], columns[1][i], columns[2][i], columns[3][i]]);
                                unrolled!(j < 4 => line[j].store(planes.at(4 * i + j, row).add(at)));
                            });
                        }
                    },
                );
            }
        }
    }

    /// Writes some `outputs` of the `tiles` from the rows of `planes`. Says whether all are finite.
    pub unsafe fn transform_products<V: Vector<Element = f32>>(
        &self,
        tiles: Range<usize>,
        outputs: Range<usize>,
        planes: &Planes,
    ) -> bool {
        let [height, width] = self.sizes;
        // SAFETY: see the module. Only the pixels of the result are written.
        unsafe {
            V::enabled(
                #[inline(always)]
                || {
                    // Zero times anything that is not finite is NaN.
                    let mut zeros = [V::zero(); 2];
                    for (row, tile) in tiles.enumerate() {
                        let [image, top, left] = self.corner(tile);
                        let corner = self
                            .out
                            .start()
                            .add(((image * height + top) * width + left) * self.outputs + outputs.start);
                        for at in (0..outputs.len()).step_by(V::LANES) {
                            let count = V::LANES.min(outputs.len() - at);
                            let mut columns = [[V::zero(); 2]; 4];
                            unrolled!(j < 4 => {
                                let mut line = [V::zero(); 4];
                                unrolled!(i < 4 => line[i] = V::load(planes.at(4 * i + j, row).add(at)));
                                columns[j] = of_products(line);
                            });
                            unrolled!(i < 2 => {
                                let line = of_products([columns[0][i], columns[1][i], columns[2][i], columns[3][i]]);
                                unrolled!(j < 2 => if top + i < height && left + j < width {
                                    line[j].write(corner.add((i * width + j) * self.outputs + at), count);
                                    zeros[j] = line[j].mul_add(V::zero(), zeros[j]);
                                });
                            });
                        }
                    }
                    zeros[0].add(zeros[1]).sum() == 0.0
                },
            )
        }
    }
}

/// A kernel `[3, 3, C, O]`, in one of the two layouts that are read where they lie.
pub(super) struct Filters {
    kernel: Array,
    /// Whether it is a view of a row-major `[O, C, 3, 3]`. Otherwise its outputs lie side by side.
    has_taps_last: bool,
    is_flipped: bool,
}

impl Filters {
    /// The filters of the convolution with `kernel`, or of its transpose.
    pub fn new(kernel: &Array, is_transposed: bool) -> Self {
        let kernel = kernel.permute(if is_transposed { &[0, 1, 3, 2] } else { &[0, 1, 2, 3] });
        let has_taps_last = kernel.strides()[..3] == [3, 1, TAPS];
        let kernel = if has_taps_last || kernel.strides()[3] == 1 { kernel } else { contiguous(&kernel).into_owned() };
        Self { kernel, has_taps_last, is_flipped: is_transposed }
    }

    fn start(&self, output: usize, input: usize) -> *const f32 {
        let strides = self.kernel.strides();
        self.kernel.data::<f32>().as_ptr().wrapping_add(input * strides[2] + output * strides[3])
    }

    /// Adds the memory of these filters, where the CPU would not fetch it by itself.
    pub fn expect(&self, outputs: Range<usize>, inputs: Range<usize>, upcoming: &Upcoming) {
        if self.has_taps_last && !outputs.is_empty() {
            let [width, stride] = [inputs.len() * TAPS, self.kernel.strides()[3]].map(|len| len * size_of::<f32>());
            upcoming.add(self.start(outputs.start, inputs.start), outputs.len(), width, stride);
        }
    }

    /// Writes a row of the planes for each of the `inputs`, from `first_row` on, with a column for each of the `outputs`.
    pub unsafe fn transform<V: Vector<Element = f32>>(
        &self,
        outputs: Range<usize>,
        inputs: Range<usize>,
        planes: &Planes,
        first_row: usize,
    ) {
        let strides = self.kernel.strides();
        let mut turned = Scratch::<f32>::new(inputs.len() * TAPS * V::LANES);
        for at in (0..outputs.len()).step_by(V::LANES) {
            let count = V::LANES.min(outputs.len() - at);
            let mut start = self.start(outputs.start + at, inputs.start);
            let mut steps = [strides[0], strides[1], strides[2]];
            // SAFETY: see the module. These are `count` of the kernel's outputs.
            unsafe {
                if self.has_taps_last {
                    let target = Written::replacing(turned.as_mut_ptr(), V::LANES);
                    transpose([count, inputs.len() * TAPS], Strided::by_rows(start, strides[3]), target);
                    start = turned.as_ptr();
                    steps = steps.map(|step| step * V::LANES);
                }
                if self.is_flipped {
                    start = start.add(2 * steps[0] + 2 * steps[1]);
                    steps = [steps[0].wrapping_neg(), steps[1].wrapping_neg(), steps[2]];
                }
                V::enabled(
                    #[inline(always)]
                    || {
                        for input in 0..inputs.len() {
                            let filter = start.add(input * steps[2]);
                            let mut columns = [[V::zero(); 4]; 3];
                            unrolled!(j < 3 => {
                                let mut line = [V::zero(); 3];
                                unrolled!(i < 3 => {
                                    let tap = filter.wrapping_add(steps[0].wrapping_mul(i)).wrapping_add(steps[1].wrapping_mul(j));
                                    line[i] = V::read(tap, count);
                                });
                                columns[j] = of_taps(line);
                            });
                            unrolled!(i < 4 => {
                                let line = of_taps([columns[0][i], columns[1][i], columns[2][i]]);
                                unrolled!(j < 4 => line[j].store(planes.at(4 * i + j, first_row + input).add(at)));
                            });
                        }
                    },
                );
            }
        }
    }
}
