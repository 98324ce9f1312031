//! The cache as a server uses it: rows of their own lengths, truncation, reordering, and updates in place.

use tracewright::nn::{self, KvCache};
use tracewright::prelude::*;

use crate::compare::{assert_all_close, plain_and_optimised};
use crate::support::message;

/// Queries have twice as many heads as the cache.
fn attend(cache: &mut KvCache, x: &Tensor) -> Tensor {
    cache.attend(&Tensor::concat([x, &x.sin()], 1), &x.cos(), x, None)
}

#[trace]
fn attend_traced(cache: &mut KvCache, x: &Tensor) -> Tensor {
    attend(cache, x)
}

/// What the last position of one row gives, with no cache.
fn afresh(parts: &[Tensor]) -> Tensor {
    let x = Tensor::concat(parts, 1).expand_dims(0);
    nn::attention(&Tensor::concat([&x, &x.sin()], 1).i((.., .., -1..)), &x.cos(), &x, None).i(0)
}

fn draw(seed: u64, rows: usize, time: usize) -> Tensor {
    Key::new(seed).normal([rows, 2, time, 8], DType::F32)
}

#[test]
fn rows_keep_their_own_lengths_through_truncation_and_reordering() {
    plain_and_optimised(|| {
        for step in [attend, attend_traced] {
            let mut cache = KvCache::new([3, 2, 512, 8], DType::F32);
            let lengths = [6, 2, 0];
            let is_real = Tensor::arange(6, DType::I32).lt(Tensor::from(lengths).reshape([3, 1, 1])).expand_dims(-1);
            let prompts = is_real.select(draw(0, 3, 6), f64::NAN);
            step(&mut cache, &prompts);
            cache.truncate(Tensor::from(lengths));
            let mut texts = Vec::from_iter((0..3).map(|row| vec![prompts.i((row, .., ..lengths[row]))]));
            for round in 1..5 {
                if round == 3 {
                    cache.reorder(&Tensor::from([1, 0, 1, 2]));
                    texts = [1, 0, 1, 2].map(|row| texts[row].clone()).into();
                }
                let next = draw(round, texts.len(), 1);
                let attended = step(&mut cache, &next);
                for (row, text) in texts.iter_mut().enumerate() {
                    text.push(next.i(row));
                    assert_all_close(&format!("round {round}, row {row}"), &[attended.i(row)], &[afresh(text)], 1e-5);
                }
            }
            assert_eq!(cache.positions(2).shape(), [4, 1, 2]);
            assert_eq!(cache.positions(2).to_vec::<i32>().unwrap(), [6, 7, 10, 11, 6, 7, 4, 5]);
            cache.truncate(5);
            assert_eq!(cache.length().to_vec::<i32>().unwrap(), [5, 5, 5, 4]);
        }
    });
}

#[test]
fn a_clone_keeps_what_it_held_while_the_original_goes_on() {
    let mut cache = KvCache::new([1, 2, 16, 8], DType::F32);
    attend(&mut cache, &draw(0, 1, 3));
    attend(&mut cache, &draw(1, 1, 1));
    let mut fork = cache.clone();
    cache.truncate(1);
    attend(&mut cache, &draw(2, 1, 4));
    let expected = afresh(&[draw(0, 1, 3).i(0), draw(1, 1, 1).i(0), draw(3, 1, 1).i(0)]);
    assert_all_close("the fork", &[attend(&mut fork, &draw(3, 1, 1)).i(0)], &[expected], 1e-5);
}

#[test]
fn bad_lengths_and_rows_are_refused_and_change_nothing() {
    let mut cache = KvCache::new([2, 2, 4, 8], DType::F32);
    attend(&mut cache, &draw(0, 2, 4));
    cache.truncate(Tensor::from([1, 4]));
    assert!(message(|| cache.truncate(-1)).contains("the length -1 is out of range"));
    assert!(message(|| cache.truncate(Tensor::from([1, 2, 3]))).contains("one for each row"));
    assert!(message(|| cache.truncate(Tensor::from(1.0))).contains("one integer"));
    assert!(message(|| cache.reorder(&Tensor::from([0, 2]))).contains("out of range"));
    for step in [attend, attend_traced] {
        assert!(message(|| step(&mut cache, &draw(1, 2, 1))).contains("it holds 4 positions, so 1 more would exceed"));
    }
    assert_eq!(cache.length().to_vec::<i32>().unwrap(), [1, 4]);
}

#[test]
fn writes_at_a_position_for_each_row_copy_nothing() {
    let whole = Key::new(0).normal([4, 3, 1024, 16], DType::F32);
    let arguments = (whole.clone(), Tensor::from([5, 0, -1, 77]), Key::new(1).normal([4, 3, 16], DType::F32));
    let write = |(cache, lengths, new): (Tensor, Tensor, Tensor)| {
        cache.at((&Tensor::arange(4, DType::I32), .., &lengths)).set(&new)
    };
    let expected =
        [5, 0, -1, 77].into_iter().enumerate().fold(whole, |x, (row, at)| x.at((row, .., at)).set(arguments.2.i(row)));
    let traced = jit(write);
    assert_all_close(
        "the writes",
        &[write(arguments.clone()), traced.call(arguments.clone())],
        &[expected.clone(), expected],
        0.0,
    );
    assert!(traced.lower(&arguments).unwrap().temporary_bytes().unwrap() < 1024 * 16 * 4);

    let mut cache = KvCache::new([4, 2, 1024, 8], DType::F32);
    cache.truncate(Tensor::from([0; 4]));
    let step = jit(|(mut cache, x): (KvCache, Tensor)| (attend(&mut cache, &x), cache));
    assert!(step.lower(&(cache, draw(0, 4, 1))).unwrap().temporary_bytes().unwrap() < 1024 * 8 * 4);
}
