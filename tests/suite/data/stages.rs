//! What each host stage gives.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::*;

#[test]
fn slices_are_the_rows_of_every_tensor() {
    assert_eq!(numbers(&Dataset::from_slices(Tensor::from([1f32, 2., 3.])).take(3)), [1, 2, 3]);
    let pairs = all(&Dataset::from_slices((Tensor::from([0, 1, 2]), Tensor::from([10, 11, 12]))));
    assert_eq!(pairs.iter().map(|(a, b)| (number(a), number(b))).collect::<Vec<_>>(), [(0, 10), (1, 11), (2, 12)]);

    let mut column = Dataset::from_slices(Tensor::arange(5, DType::F32).reshape([5, 1])).iter();
    for expected in 0..5 {
        let row = column.next().unwrap().unwrap();
        assert_eq!((row.shape(), flat(&row)), (&[1][..], vec![expected]));
    }
    assert!(column.next().is_none() && column.next().is_none());
    let transposed = Tensor::arange(6, DType::I32).reshape([2, 3]).swapaxes(0, 1);
    assert_eq!(batches(&Dataset::from_slices(transposed)), [[0, 3], [1, 4], [2, 5]]);
}

#[test]
fn slices_of_a_struct_keep_its_static_parts() {
    #[derive(Clone, TensorGroup)]
    struct Pair {
        a: Tensor,
        b: Tensor,
        name: String,
    }
    let pair = Pair { a: Tensor::from([1f32, 2., 3.]), b: Tensor::from([4f32, 5., 6.]), name: "x".into() };
    let first = &all(&Dataset::from_slices(pair))[0];
    assert_eq!((number(&first.a), number(&first.b), first.name.as_str()), (1, 4, "x"));
}

#[test]
fn misuse_is_reported_at_the_callers_line() {
    let (x, data) = (Tensor::zeros([2], DType::F32), Dataset::range(4));
    let cases: [(&dyn Fn(), &str); 9] = [
        (&|| _ = Dataset::from_slices((x.clone(), Tensor::zeros([3], DType::I32))), "f32[2], i32[3]"),
        (&|| _ = Dataset::from_slices(Tensor::from(1f32)), "first axis"),
        (&|| _ = Dataset::from_slices(()), "no tensor"),
        (&|| _ = data.batch(0), "batch: the size must be at least 1"),
        (&|| _ = data.window(2, 0), "window: the step"),
        (&|| _ = data.shard(2, 2), "no shard 2 of 2"),
        (&|| _ = data.repeat(usize::MAX).batch(2).shuffle(0), "endless"),
        (&|| _ = data.bucket_by_length(&[8, 4], 2), "lengths that increase"),
        (&|| _ = (0..1000).fold(data.clone(), |all, _| all.chain(&data)), "limited to 256 stages"),
    ];
    for (misuse, cause) in cases {
        assert_mentions(catch(misuse).unwrap_err(), &[cause, file!()]);
    }
}

#[test]
fn batch_keeps_a_short_last_batch_and_batch_exact_drops_it() {
    assert_eq!(batches(&Dataset::range(5).batch(2)), [vec![0, 1], vec![2, 3], vec![4]]);
    assert_eq!(batches(&Dataset::range(4).batch(2)), [[0, 1], [2, 3]]);
    assert_eq!(batches(&Dataset::range(5).batch_exact(2)), [[0, 1], [2, 3]]);
    assert_eq!(batches(&Dataset::range(3).batch(usize::MAX)), [[0, 1, 2]]);
    assert!(batches(&Dataset::from_slices(Tensor::zeros([0, 3], DType::F32)).shuffle(0).batch(2)).is_empty());
    assert_eq!(all(&Dataset::from_iter(["a", "b", "c"]).chunks(2)), [vec!["a", "b"], vec!["c"]]);
}

#[test]
fn a_failed_element_comes_before_its_batch_and_costs_no_other_element() {
    assert_eq!(outcomes(&failing(6, &[3]).batch(2)), [Some(vec![0, 1]), None, Some(vec![2, 4]), Some(vec![5])]);
}

#[test]
fn a_batch_of_differing_shapes_fails_and_names_the_remedy() {
    let data = Dataset::from_iter([1, 2, 3, 3]).map_host(|len| Tensor::ones([len], DType::I32)).batch(2);
    assert_mentions(first_error(&data), &["batch: cannot stack i32[1] with i32[2]", "padded_batch"]);
    assert_eq!(outcomes(&data), [None, Some(vec![1; 6])]);
    assert_mentions(first_error(&Dataset::range(2).enumerate().batch(2)), &["chunks"]);
}

#[test]
fn windows_overlap_or_leave_gaps() {
    assert_eq!(batches(&Dataset::range(6).window(3, 2)), [[0, 1, 2], [2, 3, 4]]);
    assert_eq!(batches(&Dataset::range(8).window(2, 3)), [[0, 1], [3, 4], [6, 7]]);
    assert_eq!((Dataset::range(8).window(2, 3).len(), Dataset::range(1).window(2, 3).len()), (Some(3), Some(0)));
}

#[test]
fn zip_pairs_elements_of_different_types() {
    let (floats, ints) = (Tensor::arange(5, DType::F32), Tensor::from([5, 6, 7, 8, 9, 10]));
    let pairs = all(&Dataset::from_slices(floats).zip(&Dataset::from_slices(ints)));
    let pairs: Vec<(f32, i32)> = pairs.iter().map(|(a, b)| (a.item().unwrap(), b.item().unwrap())).collect();
    assert_eq!(pairs, [(0., 5), (1., 6), (2., 7), (3., 8), (4., 9)]);
}

#[test]
fn interleave_takes_turns_and_flat_map_does_not() {
    let words = Dataset::from_iter(["ab", "CDEF", "", "xy"]);
    let letters = |word: &'static str| Dataset::from_iter(word.chars());
    assert_eq!(String::from_iter(all(&words.flat_map(letters))), "abCDEFxy");
    assert_eq!(String::from_iter(all(&words.interleave(2, letters))), "aCbDxEyF");
}

#[test]
fn each_epoch_has_its_own_order_and_every_iterator_the_same() {
    for data in [Dataset::range(20).shuffle(1), Dataset::range(20).shuffle_buffer(8, 1)] {
        let epochs: Vec<_> = (0..3).map(|epoch| numbers(&data.epoch(epoch))).collect();
        assert_eq!((numbers(&data), numbers(&data.repeat(3))), (epochs[0].clone(), epochs.concat()));
        assert!(
            epochs.iter().all(|order| !order.is_sorted() && BTreeSet::from_iter(order).into_iter().copied().eq(0..20))
        );
        let nested = batches(&data.repeat(3).repeat(3).batch(20));
        assert_eq!(BTreeSet::from_iter(nested).len(), 9);
    }
    assert_ne!(numbers(&Dataset::range(20).shuffle(1)), numbers(&Dataset::range(20).shuffle(2)));
}

#[test]
fn every_order_is_about_as_likely() {
    let orders = all(&Dataset::from_iter(0..3).shuffle(0).repeat(6000).chunks(3));
    let distinct = BTreeSet::from_iter(&orders);
    assert_eq!(distinct.len(), 6);
    assert!(distinct.iter().all(|&order| orders.iter().filter(|&other| other == order).count().abs_diff(1000) < 120));
}

#[test]
fn the_parts_of_a_split_never_share_an_element() {
    for data in [Dataset::range(10).shuffle(0), Dataset::range(10).shuffle_buffer(10, 0)] {
        let (train, test) = data.split(8);
        let [train, test] = [train.shuffle(1), test].map(|part| BTreeSet::from_iter(numbers(&part.repeat(3))));
        assert_eq!((train.len(), test.len(), train.is_disjoint(&test)), (8, 2, true));
    }
}

#[test]
fn skipping_errors_goes_on_across_passes() {
    let data = failing(5, &[2]).repeat(usize::MAX).skip_errors().take(12);
    assert_eq!(numbers(&data), [0, 1, 3, 4].repeat(3));
    assert!(all(&Dataset::range(5).filter_host(|_| false).repeat(usize::MAX)).is_empty());
}

#[test]
fn only_the_elements_that_are_asked_for_are_made() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let counted = Dataset::range(1000).map_host(move |_| counter.fetch_add(1, Relaxed));
    assert_eq!((all(&counted.shuffle(0).skip(10).shard(2, 1).take(5)).len(), calls.swap(0, Relaxed)), (5, 5));
    let cached = counted.cache();
    assert_eq!((all(&cached.repeat(3)).len(), all(&cached).len(), calls.load(Relaxed)), (3000, 1000, 1000));
}

#[test]
fn an_order_too_large_for_memory_is_an_error() {
    assert_eq!(Dataset::range(1 << 59).shuffle(0).iter().next().unwrap().unwrap_err().kind(), ErrorKind::OutOfMemory);
}

fn sequences(lengths: &'static [usize]) -> Dataset<(Tensor, Tensor)> {
    Dataset::from_iter(lengths).map_host(|&len| (Tensor::arange(len, DType::I32) + 1, Tensor::from(len as i32)))
}

#[test]
fn padded_batches_come_with_masks() {
    let padded = all(&sequences(&[1, 3, 0]).padded_batch(2));
    let ((tokens, labels), (mask, _)) = &padded[0];
    assert_eq!((flat(tokens), flat(labels), flat(mask)), (vec![1, 0, 0, 1, 2, 3], vec![1, 3], vec![1, 0, 0, 1, 1, 1]));
    assert_eq!((mask.dtype(), padded[1].0.0.shape()), (DType::Bool, &[1, 0][..]));
}

#[test]
fn each_bucket_has_one_shape() {
    let data = sequences(&[1, 4, 2, 9, 3, 1]).bucket_by_length(&[2, 4], 2);
    assert_mentions(first_error(&data), &["a sequence of 9", "[2, 4]"]);
    let buckets = all(&data.skip_errors());
    let seen: Vec<_> =
        buckets.iter().map(|((x, y), (mask, rows))| (flat(x), flat(y), flat(mask), flat(rows))).collect();
    assert_eq!(seen[0], (vec![1, 0, 1, 2], vec![1, 2], vec![1, 0, 1, 1], vec![1, 1]));
    assert_eq!(seen[1], (vec![1, 2, 3, 4, 1, 2, 3, 0], vec![4, 3], vec![1, 1, 1, 1, 1, 1, 1, 0], vec![1, 1]));
    assert_eq!(seen[2..], [(vec![1, 0, 0, 0], vec![1, 0], vec![1, 0, 0, 0], vec![1, 0])]);
}

#[test]
fn elements_need_not_be_clone_or_sync() {
    struct Token(std::cell::Cell<i32>);
    let data = Dataset::from_iter(0..4).map_host(|n| Token(n.into())).shuffle(0).prefetch(1).repeat(2).chunks(8);
    let mut iter = data.iter();
    let tokens = std::thread::spawn(move || iter.next()).join().unwrap().unwrap().unwrap();
    assert_eq!(tokens.iter().map(|token| token.0.get()).sum::<i32>(), 12);
}
