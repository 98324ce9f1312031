//! How the right operand of a product is stored: as the elements that are multiplied, or narrower, to be widened as it is
//! loaded. A model's weights are then read from memory only in their own width.

use half::{bf16, f16};

use crate::kernels::number::Number;
use crate::kernels::vector::{Vector, Widening};

/// A type in memory that gives vectors `V`.
///
/// # Safety
/// As for `Vector`.
pub(super) trait Source<V: Vector> {
    type Stored: Copy;
    const IS_NARROW: bool;

    fn widen(value: Self::Stored) -> V::Element;

    unsafe fn load(from: *const Self::Stored) -> V;

    /// Loads `count <= LANES` lanes, and zeroes the rest.
    #[inline(always)]
    unsafe fn read(from: *const Self::Stored, count: usize) -> V {
        // SAFETY: the caller's promise.
        unsafe {
            if count == V::LANES {
                return Self::load(from);
            }
            V::from_fn(|lane| if lane < count { Self::widen(*from.add(lane)) } else { V::Element::ZERO })
        }
    }
}

/// The vector's own elements.
pub(super) struct Full;

impl<V: Vector> Source<V> for Full {
    type Stored = V::Element;
    const IS_NARROW: bool = false;

    #[inline(always)]
    fn widen(value: V::Element) -> V::Element {
        value
    }

    #[inline(always)]
    unsafe fn load(from: *const V::Element) -> V {
        // SAFETY: the caller's promise.
        unsafe { V::load(from) }
    }

    #[inline(always)]
    unsafe fn read(from: *const V::Element, count: usize) -> V {
        // SAFETY: the caller's promise.
        unsafe { V::read(from, count) }
    }
}

macro_rules! narrow_sources {
    ($($T:ty: $load:ident;)*) => {$(
        impl<V: Widening> Source<V> for $T {
            type Stored = $T;
            const IS_NARROW: bool = true;

            #[inline(always)]
            fn widen(value: $T) -> f32 {
                value.into()
            }

            #[inline(always)]
            unsafe fn load(from: *const $T) -> V {
                // SAFETY: the caller's promise.
                unsafe { V::$load(from) }
            }
        }
    )*};
}

narrow_sources! {
    bf16: load_bf16;
    f16: load_f16;
    i8: load_i8;
    u8: load_u8;
}
