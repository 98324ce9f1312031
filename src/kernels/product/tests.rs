//! Plans for more threads than the machine may have.

use super::strategy::Strategy;
use super::{Factor, contraction};
use crate::base::{Array, shape};

/// The strategy for dense operands of `[batches, m, k, n]`.
fn strategy([batches, m, k, n]: [usize; 4], whole_rows: bool, threads: usize) -> Strategy {
    let [a, b] =
        [[batches, m, k], [batches, k, n]].map(|shape| Array::from_slice(&vec![0f32; shape.iter().product()], &shape));
    Strategy::new(&contraction(f32::kernels(), &a, &b, (&[], &[]), &[m * n, n, 1]), whole_rows, threads)
}

/// The multiply-adds of each task in the first slab.
fn work_of_tasks(strategy: &Strategy) -> Vec<usize> {
    let blocks = (0..strategy.tasks()).map(|task| strategy.block(task, 0));
    blocks.map(|block| block.batches.len() * block.rows.len() * block.columns.len() * block.depth.len()).collect()
}

/// The share of the time that the threads are busy, if each takes the next task as it comes free.
fn evenness(strategy: &Strategy, threads: usize) -> f64 {
    let mut loads = vec![0; threads];
    for work in work_of_tasks(strategy) {
        *loads.iter_mut().min().unwrap() += work;
    }
    loads.iter().sum::<usize>() as f64 / (threads * loads.iter().max().unwrap()) as f64
}

#[test]
fn large_products_give_even_work_to_any_number_of_threads() {
    let square = [[1, 1024, 1024, 1024], [1, 768, 512, 768], [1, 1000, 300, 1000]];
    let flat = [[1, 128, 768, 3072], [1, 32, 1024, 4096], [1, 8192, 256, 64], [1, 197, 768, 2304]];
    let batched = [[12, 512, 64, 512], [96, 128, 64, 128], [5, 300, 300, 512]];
    // As convolutions make them: many positions, and a kernel's gradient, which sums over those.
    let convolved = [[1, 25088, 27, 32], [1, 288, 12544, 64], [1, 27, 100_000, 32]];
    for sizes in square.into_iter().chain(flat).chain(batched).chain(convolved) {
        for threads in [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64] {
            let evenness = evenness(&strategy(sizes, false, threads), threads);
            assert!(evenness >= 0.66, "{sizes:?} on {threads} threads: {evenness}");
        }
    }
    assert!(evenness(&strategy([1, 4096, 256, 256], true, 64), 64) >= 0.8);
}

#[test]
fn a_plan_for_many_threads_suits_two() {
    for sizes in [[1, 128, 784, 128], [1, 256, 64, 64], [1, 512, 128, 512], [1, 64, 512, 512], [8, 64, 32, 64]] {
        for whole_rows in [false, true] {
            let [for_two, for_many] = [2, 64].map(|threads| strategy(sizes, whole_rows, threads));
            assert!(evenness(&for_many, 2) >= 0.88, "{sizes:?}: {}", evenness(&for_many, 2));
            assert!(for_many.rows.size >= for_two.rows.size.min(24), "{sizes:?}");
            let vector_work = work_of_tasks(&for_many).iter().sum::<usize>() / f32::kernels().lanes;
            assert!(for_many.tasks() <= for_two.tasks().max(vector_work / 8000), "{sizes:?}");
            assert!(!whole_rows || for_many.columns.count == for_two.columns.count, "{sizes:?}");
        }
    }
}

#[test]
fn plans_for_any_number_of_threads_give_the_same_bits() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut matrix = |rows: usize, columns: usize, transposed: bool| {
        let values: Vec<f32> = (0..rows * columns).map(|_| rng.f32() - 0.5).collect();
        let stored = if transposed { [columns, rows] } else { [rows, columns] };
        Array::from_slice(&values, &stored).permute(if transposed { &[1, 0] } else { &[0, 1] })
    };
    for [m, k, n] in [[101, 300, 150], [13, 600, 700], [60, 1100, 75], [900, 1300, 3], [9, 17_000, 20], [7, 128, 2048]]
    {
        for (flip_a, flip_b) in [(false, false), (false, true), (true, false)] {
            let a = matrix(m, k, flip_a);
            let b = matrix(k, n, flip_b);
            let product = contraction(f32::kernels(), &a, &b, (a.data(), b.bytes()), &shape::row_major(&[m, n]));
            let [alone, others @ ..] =
                [(false, 1), (false, 3), (false, 64), (true, 64)].map(|(whole_rows, threads)| {
                    let mut c = vec![f32::NAN; m * n];
                    // SAFETY: the layouts are those of the two arrays and of `c`.
                    unsafe { product.follow(&Strategy::new(&product, whole_rows, threads), &mut c) };
                    c
                });
            assert!(others.iter().all(|other| *other == alone), "{m} x {k} x {n}");
        }
    }
}
