//! The kernel of the random number generator. It parts the words first, since 64-bit lanes would be half empty.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Kernel;
use crate::base::DType;
use crate::kernels::{math, simd};

const BLOCK: usize = 256;

/// Of a `u64` key and counter. Word 0 is the high half of both, and of the result.
pub(crate) fn threefry_kernel(dtype: DType) -> Option<Kernel> {
    (dtype == DType::U64).then_some(|args, out| {
        let blocks = |arg: usize| cast_slice::<_, u64>(args[arg]).chunks(BLOCK);
        for ((out, keys), counters) in cast_slice_mut(out).chunks_mut(BLOCK).zip(blocks(0)).zip(blocks(1)) {
            simd::widest(
                #[inline(always)]
                || encrypt(keys, counters, out),
            );
        }
    })
}

#[inline(always)]
fn encrypt(keys: &[u64], counters: &[u64], out: &mut [u64]) {
    let (len, [mut k0, mut k1, mut c0, mut c1]) = (out.len().min(BLOCK), [[0; BLOCK]; 4]);
    let (keys, counters) = (&keys[..len], &counters[..len]);
    for at in 0..len {
        (k0[at], k1[at]) = ((keys[at] >> 32) as u32, keys[at] as u32);
        (c0[at], c1[at]) = ((counters[at] >> 32) as u32, counters[at] as u32);
    }
    for at in 0..len {
        (c0[at], c1[at]) = math::threefry((k0[at], k1[at]), (c0[at], c1[at]));
    }
    for at in 0..len {
        out[at] = u64::from(c0[at]) << 32 | u64::from(c1[at]);
    }
}
