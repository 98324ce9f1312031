//! The innermost loops of every product: tiles of the result that stay in registers.

use super::pack::{Pack, copy, pack, panel_width};
use crate::kernels::number::Number;
use crate::kernels::vector::{Portable, Vector, unrolled, with_vector};

/// Where the entries along one axis of a matrix lie, in elements. Offsets wrap.
#[derive(Clone, Copy)]
pub(super) enum Offsets<'a> {
    Even(usize),
    Listed(&'a [usize]),
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(self, index: usize) -> usize {
        match self {
            Self::Even(stride) => index.wrapping_mul(stride),
            Self::Listed(list) => list[index],
        }
    }

    /// The addresses of `N` entries from `first` on.
    #[inline(always)]
    fn addresses<T, const N: usize>(self, start: *const T, first: usize) -> [*const T; N] {
        let mut addresses = [start; N];
        match self {
            Self::Even(_) => unrolled!(i < N => addresses[i] = start.wrapping_add(self.at(first + i))),
            Self::Listed(list) => {
                let list = &list[first..first + N];
                unrolled!(i < N => addresses[i] = start.wrapping_add(list[i]));
            }
        }
        addresses
    }

    /// The offsets from `index` on, and what to add to each.
    #[inline(always)]
    pub fn skip(self, index: usize) -> (Self, usize) {
        match self {
            Self::Even(_) => (self, self.at(index)),
            Self::Listed(list) => (Self::Listed(&list[index..]), 0),
        }
    }
}

/// `c[rows, width] = a[rows, depth] * b[depth, width]`, with the columns of `c` side by side.
pub(super) struct Panel<'a, T> {
    pub rows: usize,
    pub depth: usize,
    pub width: usize,
    pub a: *const T,
    pub a_rows: Offsets<'a>,
    pub a_depth: Offsets<'a>,
    pub b: *const T,
    /// From one row of `b` to the next; for `Kernels::dots`, from one column to the next.
    pub b_stride: usize,
    pub c: *mut T,
    pub c_rows: Offsets<'a>,
    /// Whether to add to `c` instead of replacing it.
    pub accumulate: bool,
}

/// Needs a panel whose memory is valid, with no other user of `c`.
pub(super) type PanelKernel<T> = unsafe fn(&Panel<T>);

/// The kernels of one element type on one instruction set.
pub(in crate::kernels) struct Kernels<T: 'static> {
    pub(super) lanes: usize,
    /// Entry `v` takes panels of `v + 1` vectors' width, and reads `b` in whole vectors.
    pub(super) outer: &'static [PanelKernel<T>],
    /// The width at which `outer` is fastest.
    pub width: usize,
    /// For operands that are both contiguous along the depth, and evenly spaced rows.
    pub(super) dots: PanelKernel<T>,
    /// `c[i, j] = sum(a[i, k, j] * b[k, j])`, where `a` too has its columns side by side.
    pub(super) columnwise: PanelKernel<T>,
    pub(super) pack: unsafe fn(&Pack<T>),
    pub(super) copy: unsafe fn(&Pack<T>, usize),
}

impl<T: Number> Kernels<T> {
    const fn of<V: Vector<Element = T>>() -> Self {
        let outer: &[PanelKernel<T>] = if V::REGISTERS == 32 {
            &[outer::<V, 8, 1>, outer::<V, 8, 2>, outer::<V, 8, 3>, outer::<V, 6, 4>]
        } else {
            &[outer::<V, 8, 1>, outer::<V, 6, 2>]
        };
        let (lanes, width) = (V::LANES, panel_width::<V>());
        Self { lanes, outer, width, dots: dots::<V>, columnwise: columnwise::<V>, pack: pack::<V>, copy: copy::<V> }
    }

    /// How many vectors hold `width` elements.
    #[inline]
    pub fn vectors(&self, width: usize) -> usize {
        (width + self.lanes - 1) >> self.lanes.trailing_zeros()
    }
}

/// The types that products are computed in.
pub(in crate::kernels) trait Factor: Number {
    /// The best kernels for this CPU.
    fn kernels() -> &'static Kernels<Self>;
}

impl Factor for f32 {
    #[inline]
    fn kernels() -> &'static Kernels<f32> {
        with_vector!(f32, V => const { &Kernels::of::<V>() })
    }
}

impl Factor for f64 {
    fn kernels() -> &'static Kernels<f64> {
        with_vector!(f64, V => const { &Kernels::of::<V>() })
    }
}

impl Factor for i64 {
    fn kernels() -> &'static Kernels<i64> {
        const { &Kernels::of::<Portable<i64, 1>>() }
    }
}

/// Covers a panel with tiles of `ROWS` rows, and what is left with smaller ones.
unsafe fn outer<V: Vector, const ROWS: usize, const VECTORS: usize>(panel: &Panel<V::Element>) {
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let mut row = 0;
                // Two tiles of four rows are faster than one of six and one of two.
                while panel.rows - row >= ROWS && (ROWS == 8 || panel.rows - row != 8) {
                    row = outer_tile::<V, ROWS, VECTORS>(panel, row);
                }
                while panel.rows - row >= 4 {
                    row = outer_tile::<V, 4, VECTORS>(panel, row);
                }
                if panel.rows - row >= 2 {
                    row = outer_tile::<V, 2, VECTORS>(panel, row);
                }
                if panel.rows > row {
                    outer_tile::<V, 1, VECTORS>(panel, row);
                }
            },
        );
    }
}

/// Sums outer products of a column of `a` and a row of `b`. Returns the row after the tile.
#[inline(always)]
unsafe fn outer_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    panel: &Panel<V::Element>,
    first: usize,
) -> usize {
    // SAFETY: the caller's promise that these rows are in the panel.
    unsafe {
        let a = panel.a_rows.addresses::<_, ROWS>(panel.a, first);
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        let (depth, b, b_stride) = (panel.depth, panel.b, panel.b_stride);
        match panel.a_depth {
            // With constant strides, several steps share one update of the addresses.
            Offsets::Even(1) if const { ROWS >= 6 } && b_stride == VECTORS * V::LANES => {
                add_outer_products::<V, ROWS, VECTORS, 4>(&mut sums, &a, |step| step, b, VECTORS * V::LANES, depth);
            }
            Offsets::Even(stride) => {
                add_outer_products::<V, ROWS, VECTORS, 1>(
                    &mut sums,
                    &a,
                    |step| step.wrapping_mul(stride),
                    b,
                    b_stride,
                    depth,
                );
            }
            Offsets::Listed(list) => {
                let list = &list[..depth];
                add_outer_products::<V, ROWS, VECTORS, 1>(
                    &mut sums,
                    &a,
                    |step| *list.get_unchecked(step),
                    b,
                    b_stride,
                    depth,
                );
            }
        }
        let c = panel.c_rows.addresses::<_, ROWS>(panel.c, first);
        if panel.width == VECTORS * V::LANES && !panel.accumulate {
            unrolled!(row < ROWS => unrolled!(at < VECTORS => sums[row][at].store(c[row].cast_mut().add(at * V::LANES))));
        } else {
            let (last, accumulate) = (panel.width - (VECTORS - 1) * V::LANES, panel.accumulate);
            unrolled!(row < ROWS => unrolled!(at < VECTORS => {
                let count = if at + 1 < VECTORS { V::LANES } else { last };
                write(sums[row][at], c[row].cast_mut().add(at * V::LANES), count, accumulate);
            }));
        }
    }
    first + ROWS
}

#[inline(always)]
unsafe fn add_outer_products<V: Vector, const ROWS: usize, const VECTORS: usize, const UNROLL: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a: &[*const V::Element; ROWS],
    offset: impl Fn(usize) -> usize,
    mut b: *const V::Element,
    b_stride: usize,
    depth: usize,
) {
    let mut step = 0;
    macro_rules! step {
        () => {{
            add_outer_product(sums, a, offset(step), b);
            (step, b) = (step + 1, b.wrapping_add(b_stride));
        }};
    }
    // SAFETY: the caller passes `depth` columns of `a` and rows of `b`.
    unsafe {
        if const { UNROLL > 1 } {
            while depth - step >= UNROLL {
                unrolled!(_step < UNROLL => step!());
            }
        }
        while step < depth {
            step!();
        }
    }
}

#[inline(always)]
unsafe fn add_outer_product<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a: &[*const V::Element; ROWS],
    offset: usize,
    b: *const V::Element,
) {
    // SAFETY: the caller passes a column of `a` and a row of `b`.
    unsafe {
        let mut right = [V::zero(); VECTORS];
        unrolled!(vector < VECTORS => right[vector] = V::load(b.add(vector * V::LANES)));
        unrolled!(row < ROWS => {
            let left = V::splat(*a[row].offset(offset as isize));
            unrolled!(vector < VECTORS => sums[row][vector] = left.mul_add(right[vector], sums[row][vector]));
        });
    }
}

#[inline(always)]
unsafe fn write<V: Vector>(value: V, to: *mut V::Element, count: usize, accumulate: bool) {
    // SAFETY: the caller's promise of `count` elements.
    unsafe { (if accumulate { value.add(V::read(to, count)) } else { value }).write(to, count) }
}

/// Evenly spaced runs of a panel's depth, and the stride of their results.
struct Lines<T> {
    start: *const T,
    count: usize,
    stride: usize,
    result_stride: usize,
}

unsafe fn dots<V: Vector>(panel: &Panel<V::Element>) {
    let (Offsets::Even(a_stride), Offsets::Even(c_stride)) = (panel.a_rows, panel.c_rows) else {
        unreachable!("dot products take evenly spaced rows");
    };
    let a = Lines { start: panel.a, count: panel.rows, stride: a_stride, result_stride: c_stride };
    let b = Lines { start: panel.b, count: panel.width, stride: panel.b_stride, result_stride: 1 };
    let (many, few) = if a.count >= b.count { (a, b) } else { (b, a) };
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                if few.count == 1 && many.count >= 8 {
                    for first in 0..many.count.div_ceil(8) {
                        dots_tile::<V, 8, 1>(panel, &many, first, &few, 0);
                    }
                    return;
                }
                for first in 0..many.count.div_ceil(4) {
                    for pair in 0..few.count / 2 {
                        dots_tile::<V, 4, 2>(panel, &many, first, &few, 2 * pair);
                    }
                    if few.count % 2 == 1 {
                        dots_tile::<V, 4, 1>(panel, &many, first, &few, few.count - 1);
                    }
                }
            },
        );
    }
}

/// The dot products of `MANY` lines of `many`, far apart so that each is part of a long stream, with `FEW` lines of `few`.
#[inline(always)]
unsafe fn dots_tile<V: Vector, const MANY: usize, const FEW: usize>(
    panel: &Panel<V::Element>,
    many: &Lines<V::Element>,
    first: usize,
    few: &Lines<V::Element>,
    second: usize,
) {
    // SAFETY: the caller's promise that the lines are in the panel. Past the last one, it is read again.
    unsafe {
        let (mut lines, apart) = ([many.start; MANY], many.count.div_ceil(MANY));
        unrolled!(i < MANY => lines[i] = many.start.add((first + i * apart).min(many.count - 1) * many.stride));
        let mut sums = [[V::zero(); FEW]; MANY];
        let mut at = 0;
        macro_rules! step {
            ($count:expr) => {{
                let mut others = [V::zero(); FEW];
                unrolled!(j < FEW => others[j] = V::read(few.start.add((second + j) * few.stride + at), $count));
                unrolled!(i < MANY => {
                    let line: V = V::read(lines[i].add(at), $count);
                    unrolled!(j < FEW => sums[i][j] = line.mul_add(others[j], sums[i][j]));
                });
            }};
        }
        while at + V::LANES <= panel.depth {
            step!(V::LANES);
            at += V::LANES;
        }
        if at < panel.depth {
            step!(panel.depth - at);
        }
        unrolled!(i < MANY => unrolled!(j < FEW => if first + i * apart < many.count {
            let c = panel.c.add((first + i * apart) * many.result_stride + (second + j) * few.result_stride);
            *c = if panel.accumulate { (*c).plus(sums[i][j].sum()) } else { sums[i][j].sum() };
        }));
    }
}

unsafe fn columnwise<V: Vector>(panel: &Panel<V::Element>) {
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let whole = panel.width / V::LANES * V::LANES;
                for first in (0..panel.rows).step_by(COLUMNWISE_ROWS) {
                    for column in (0..whole).step_by(V::LANES) {
                        columnwise_tile::<V>(panel, first, column, V::LANES);
                    }
                    if whole < panel.width {
                        columnwise_tile::<V>(panel, first, whole, panel.width - whole);
                    }
                }
            },
        );
    }
}

const COLUMNWISE_ROWS: usize = 6;

#[inline(always)]
unsafe fn columnwise_tile<V: Vector>(panel: &Panel<V::Element>, first: usize, column: usize, count: usize) {
    // SAFETY: the caller's promise that the tile starts in the panel. Past the last row, it is read again.
    unsafe {
        let mut a = [panel.a; COLUMNWISE_ROWS];
        unrolled!(row < COLUMNWISE_ROWS => {
            a[row] = panel.a.wrapping_add(panel.a_rows.at((first + row).min(panel.rows - 1))).wrapping_add(column);
        });
        let mut sums = [V::zero(); COLUMNWISE_ROWS];
        for step in 0..panel.depth {
            let (offset, right) = (
                panel.a_depth.at(step),
                V::read(panel.b.wrapping_add(step.wrapping_mul(panel.b_stride)).add(column), count),
            );
            unrolled!(row < COLUMNWISE_ROWS => {
                sums[row] = V::read(a[row].wrapping_add(offset), count).mul_add(right, sums[row]);
            });
        }
        unrolled!(row < COLUMNWISE_ROWS => if first + row < panel.rows {
            write(sums[row], panel.c.wrapping_add(panel.c_rows.at(first + row)).add(column), count, panel.accumulate);
        });
    }
}
