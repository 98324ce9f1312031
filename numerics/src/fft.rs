//! Plans for Fourier transforms, kept for the lengths in use.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

/// A plan holds a few tables as long as its transform. Past this sum of lengths, all earlier plans are dropped.
const KEPT_POINTS: usize = 1 << 22;

/// `f32` or `f64`. No transform is scaled.
pub trait Plans: FftNum {
    /// The transform of `len` complex numbers, in place.
    fn complex(len: usize, is_inverse: bool) -> Arc<dyn Fft<Self>>;
    /// From `len` real numbers to the first `len / 2 + 1` entries of their transform.
    fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>>;
    /// The other way.
    fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: BTreeSet<usize>,
}

fn plan<T: FftNum, P>(kept: &Mutex<Option<Planners<T>>>, len: usize, make: impl FnOnce(&mut Planners<T>) -> P) -> P {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    kept.take_if(|kept| !kept.lengths.contains(&len) && kept.lengths.iter().sum::<usize>() > KEPT_POINTS);
    let new = || Planners { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: BTreeSet::new() };
    let planners = kept.get_or_insert_with(new);
    planners.lengths.insert(len);
    make(planners)
}

macro_rules! plans {
    ($($T:ident in $KEPT:ident),*) => {$(
        static $KEPT: Mutex<Option<Planners<$T>>> = Mutex::new(None);

        impl Plans for $T {
            fn complex(len: usize, is_inverse: bool) -> Arc<dyn Fft<Self>> {
                let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                plan(&$KEPT, len, |planners| planners.complex.plan_fft(len, direction))
            }

            fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>> {
                plan(&$KEPT, len, |planners| planners.real.plan_fft_forward(len))
            }

            fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                plan(&$KEPT, len, |planners| planners.real.plan_fft_inverse(len))
            }
        }
    )*};
}
plans!(f32 in SINGLE, f64 in DOUBLE);
