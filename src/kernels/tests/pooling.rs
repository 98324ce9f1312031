//! Pooling.

use super::*;
use crate::kernels::{Window, max_pool, window_gather, window_scatter};

/// Each tap of the window at an output position: where it reads the input, unless it is padding.
fn taps(window: &Window, input: &[usize], at: &[usize]) -> Vec<Option<usize>> {
    let source = |tap: usize| {
        let mut from = Dims::from_slice(at);
        for (axis, tap) in coordinates(&window.size, tap).into_iter().enumerate() {
            let padded = at[axis + 1] * window.stride[axis] + tap * window.dilation[axis];
            from[axis + 1] = padded.checked_sub(window.pad_low[axis]).filter(|&from| from < input[axis + 1])?;
        }
        Some(position(input, &from))
    };
    (0..window.size.iter().product()).map(source).collect()
}

#[test]
fn pooling_and_its_transpose_match_a_loop_over_taps() {
    for_seeds(150, |rng| {
        let (rank, dtype) = (rng.usize(1..4), pick(rng, &DTYPES));
        let (batch, channels) = (rng.usize(..4), pick(rng, &[1, 3, 8, 11]));
        let mut sizes = |least: usize, most: usize| (0..rank).map(|_| rng.usize(least..=most)).collect::<Dims>();
        let window = Window { size: sizes(1, 3), stride: sizes(1, 3), dilation: sizes(1, 2), pad_low: sizes(0, 2) };
        let [input, output] = [sizes(1, [20, 9, 6][rank - 1]), sizes(1, [20, 5, 3][rank - 1])]
            .map(|sizes| shape::join(&[&[batch], &sizes, &[channels]]));
        let (x, t) = (whole_numbers(rng, dtype, &input), whole_numbers(rng, dtype, &output));
        let (xs, ts) = (values(&x), values(&t));
        let windows: Vec<_> = (0..t.len()).map(|at| taps(&window, &input, &coordinates(&output, at))).collect();

        let (mut peaks, mut firsts) = (Vec::new(), Vec::new());
        for taps in &windows {
            let seen: Vec<f64> = taps.iter().map(|tap| tap.map_or(dtype.lowest().to_f64(), |at| xs[at])).collect();
            let peak = seen.iter().fold(f64::NEG_INFINITY, |a, &b| combine(Reduction::Max, a, b));
            firsts.push(seen.iter().position(|&value| value == peak || value.is_nan()).unwrap() as f64);
            peaks.push(peak);
        }
        let mut chosen = dirty(DType::I32, &output);
        assert_close(&run(dtype, &output, |out| max_pool(&x, &window, out, &mut chosen)), &peaks, 0.0);
        let chosen = chosen.finish();
        assert_close(&chosen, &firsts, 0.0);

        for chosen in [None, Some(&chosen)].into_iter().filter(|_| dtype.is_float()) {
            let (mut gathered, mut scattered) = (vec![0.0; t.len()], vec![0.0; x.len()]);
            for (at, taps) in windows.iter().enumerate() {
                let taps = if chosen.is_some() { &taps[firsts[at] as usize..][..1] } else { taps };
                for &from in taps.iter().flatten() {
                    gathered[at] += xs[from];
                    scattered[from] += ts[at];
                }
            }
            assert_close(&run(dtype, &output, |out| window_gather(&x, chosen, &window, out)), &gathered, 0.0);
            assert_close(&run(dtype, &input, |out| window_scatter(&t, chosen, &window, out)), &scattered, 0.0);
        }
    });
}
