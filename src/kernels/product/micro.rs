//! What the innermost loops of products are given, and the table of them for each type and instruction set.

use half::{bf16, f16};

use super::columnwise::columnwise;
use super::dots::dots;
use super::offsets::Offsets;
use super::outer::outer;
use super::pack::{Pack, copy, pack, panel_width, widen};
use super::rank_one::rank_one;
use super::source::{Full, Source};
use super::streamed::streamed;
use crate::base::DType;
use crate::kernels::number::Number;
use crate::kernels::prefetch::Upcoming;
#[cfg(target_arch = "x86_64")]
use crate::kernels::vector::{Bf16x32, I16x16, I16x32};
use crate::kernels::vector::{Portable, Vector, with_vector};

/// `c[rows, width] = a[rows, depth] * b[depth, width]`, with the columns of `c` side by side.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, T> {
    pub rows: usize,
    pub depth: usize,
    pub width: usize,
    pub a: *const T,
    pub a_rows: Offsets<'a>,
    pub a_depth: Offsets<'a>,
    /// For `Kernels::dots` and `streamed`, it is to elements as they are stored.
    pub b: *const T,
    /// From one row of `b` to the next; for `Kernels::dots`, from one column to the next.
    pub b_stride: usize,
    pub c: *mut T,
    pub c_rows: Offsets<'a>,
    /// Whether to add to `c` instead of replacing it.
    pub accumulate: bool,
    /// What to fetch meanwhile.
    pub upcoming: Option<&'a Upcoming>,
}

/// Needs a panel whose memory is valid, with no other user of `c`.
pub(super) type PanelKernel<T> = unsafe fn(&Panel<T>);

/// The kernels of one element type on one instruction set, for one way of storing `b`.
pub(in crate::kernels) struct Kernels<T: 'static> {
    pub(super) lanes: usize,
    /// The bytes of an element of `b`. If it is narrow, only `dots`, `streamed`, `pack` and `widen` can read it.
    pub(super) stored_size: usize,
    /// Entry `v` takes panels of `v + 1` vectors' width, and reads `b` in whole vectors.
    pub(super) outer: &'static [PanelKernel<T>],
    /// The width at which `outer` is fastest.
    pub width: usize,
    /// For operands that are both contiguous along the depth, and evenly spaced rows.
    pub(super) dots: PanelKernel<T>,
    /// `c[i, j] = sum(a[i, k, j] * b[k, j])`, where `a` too has its columns side by side.
    pub(super) columnwise: PanelKernel<T>,
    /// For a few rows, and any whole number of vectors.
    pub(super) streamed: PanelKernel<T>,
    /// For a depth of one, and any width.
    pub(super) rank_one: PanelKernel<T>,
    pub(super) pack: unsafe fn(&Pack<T>),
    pub(super) copy: unsafe fn(&Pack<T>, usize),
    pub(super) widen: unsafe fn(&Pack<T>, usize),
}

impl<T: Number> Kernels<T> {
    const fn of<V: Vector<Element = T>, S: Source<V>>() -> Self {
        let outer: &[PanelKernel<T>] = if V::REGISTERS == 32 {
            &[outer::<V, 8, 1>, outer::<V, 8, 2>, outer::<V, 8, 3>, outer::<V, 6, 4>]
        } else {
            &[outer::<V, 8, 1>, outer::<V, 6, 2>]
        };
        let (lanes, width) = (V::LANES, panel_width::<V>());
        Self {
            lanes,
            stored_size: size_of::<S::Stored>(),
            outer,
            width,
            dots: dots::<V, S>,
            columnwise: columnwise::<V>,
            streamed: streamed::<V, S>,
            rank_one: rank_one::<V>,
            pack: pack::<V, S>,
            copy: copy::<V>,
            widen: widen::<V, S>,
        }
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.stored_size < size_of::<T>()
    }

    /// The address so many elements further into `b`.
    #[inline]
    pub(super) fn within_b(&self, b: *const T, elements: usize) -> *const T {
        b.wrapping_byte_add(elements.wrapping_mul(self.stored_size))
    }

    /// How many vectors hold `width` elements.
    #[inline]
    pub fn vectors(&self, width: usize) -> usize {
        (width + self.lanes - 1) >> self.lanes.trailing_zeros()
    }

    /// `width`, rounded up to whole vectors.
    #[inline]
    pub fn padded(&self, width: usize) -> usize {
        self.vectors(width) * self.lanes
    }

    /// The rows of the main tile of a product with so many columns.
    pub fn tile_rows(&self, columns: usize) -> usize {
        if self.padded(columns) >= self.width { 6 } else { 8 }
    }
}

impl Kernels<f32> {
    /// For factors whose words are two `bf16` each, if the CPU can multiply those.
    pub(super) fn of_bf16_pairs() -> Option<&'static Self> {
        #[cfg(target_arch = "x86_64")]
        if Bf16x32::is_available() {
            return Some(const { &Self::of::<Bf16x32, Full>() });
        }
        None
    }
}

impl Kernels<i32> {
    /// For factors whose words are two `i16` each, if the CPU can multiply those.
    pub(super) fn of_i16_pairs() -> Option<&'static Self> {
        #[cfg(target_arch = "x86_64")]
        if I16x32::is_available() {
            return Some(const { &Self::of::<I16x32, Full>() });
        } else if I16x16::is_available() {
            return Some(const { &Self::of::<I16x16, Full>() });
        }
        None
    }
}

/// The types that products are computed in.
pub(in crate::kernels) trait Factor: Number {
    /// The best kernels for this CPU.
    fn kernels() -> &'static Kernels<Self>;

    /// Those for a `b` of this dtype, which is of this type's size or else `is_narrow`.
    fn kernels_for(_: DType) -> &'static Kernels<Self> {
        Self::kernels()
    }
}

impl Factor for f32 {
    #[inline]
    fn kernels() -> &'static Kernels<f32> {
        with_vector!(f32, V => const { &Kernels::of::<V, Full>() })
    }

    #[inline]
    fn kernels_for(stored: DType) -> &'static Kernels<f32> {
        match stored {
            DType::BF16 => with_vector!(f32, V => const { &Kernels::of::<V, bf16>() }),
            DType::F16 => with_vector!(f32, V => const { &Kernels::of::<V, f16>() }),
            DType::I8 => with_vector!(f32, V => const { &Kernels::of::<V, i8>() }),
            DType::U8 => with_vector!(f32, V => const { &Kernels::of::<V, u8>() }),
            _ => Self::kernels(),
        }
    }
}

impl Factor for f64 {
    fn kernels() -> &'static Kernels<f64> {
        with_vector!(f64, V => const { &Kernels::of::<V, Full>() })
    }
}

impl Factor for i64 {
    fn kernels() -> &'static Kernels<i64> {
        const { &Kernels::of::<Portable<i64, 1>, Full>() }
    }
}

/// Stores the first `count` lanes, or adds them to what is there.
#[inline(always)]
pub(super) unsafe fn write<V: Vector>(value: V, to: *mut V::Element, count: usize, accumulate: bool) {
    // SAFETY: the caller's promise of `count` elements.
    unsafe { (if accumulate { value.add(V::read(to, count)) } else { value }).write(to, count) }
}
