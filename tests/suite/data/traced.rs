//! Traced stages: their results, and how often they trace and compile.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::support::in_own_process;

#[test]
fn map_and_filter_work_on_each_element() {
    assert_eq!(numbers(&Dataset::range(5).map(|x| x + 1)), [1, 2, 3, 4, 5]);
    assert_eq!(numbers(&Dataset::range(5).filter(|x| (x % 2).eq(0))), [0, 2, 4]);
    let even = all(&Dataset::from_slices(Tensor::from([2, 1, 3, 4, 0])).map(|x| (x % 2).eq(0)));
    assert_eq!(even.iter().map(|x| x.item().unwrap()).collect::<Vec<bool>>(), [true, false, false, true, true]);
}

#[test]
fn reductions_see_one_element_and_captures_are_shared() {
    let offset = Tensor::from([10, 20]);
    let rows = Dataset::from_slices(Tensor::arange(6, DType::I32).reshape([3, 2]));
    let (sums, ones) = all(&rows.map(move |x| (x.sum(..) + &offset, Tensor::from(1))).batch(3)).remove(0);
    assert_eq!((flat(&sums), flat(&ones)), (vec![11, 21, 15, 25, 19, 29], vec![1, 1, 1]));
    assert_eq!(numbers(&rows.batch(2).map(|x| x.sum(..))), [6, 9]);
}

#[test]
fn a_closure_is_traced_once_for_all_clones_epochs_and_batch_sizes() {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = traces.clone();
    let data = Dataset::range(300).shuffle(0).map(move |x| {
        counter.fetch_add(1, Relaxed);
        x * 2
    });
    for variant in [data.repeat(2).batch(7), data.clone().batch(200).prefetch(1), data.map(|x| x + 0).batch(7)] {
        assert_eq!(batches(&variant).concat().iter().sum::<i64>() % (299 * 300), 0);
    }
    assert_eq!(traces.load(Relaxed), 1);
}

#[test]
fn adjacent_stages_are_one_program_whatever_the_last_chunk_holds() {
    in_own_process(&[], || {
        let data = Dataset::range(1000).map(|x| x * 3).filter(|x| (x % 2).eq(0)).map_random(5, |x, _| x + 1).batch(64);
        let plan = "range(1000)\nmap + filter + map_random(5)  [one program, vectorised]\nbatch(64)";
        assert_eq!(data.explain(), plan);
        assert!(batches(&data.repeat(2)).concat().into_iter().eq((0..1000).map(|n| n % 500 * 6 + 1)));
        assert_eq!((stats().compiles + stats().disk_hits, stats().executions), (1, 16));
    });
}

fn noise(data: &Dataset<Tensor>) -> Dataset<Tensor> {
    data.map_random(7, |_, key| key.bernoulli(0.5, [60]))
}

#[test]
fn keys_differ_by_element_and_epoch_and_repeat_on_a_rerun() {
    let draws = batches(&noise(&Dataset::range(6)).repeat(2));
    assert_eq!(BTreeSet::from_iter(&draws).len(), 12);
    for workers in [1, 4] {
        assert_eq!(batches(&noise(&Dataset::range(6).map_host_parallel(workers, |x| x)).prefetch(2).repeat(2)), draws);
    }
    let ragged = Dataset::from_iter(0..6).map_host(|n| Tensor::zeros([n % 2], DType::F32));
    assert_eq!(batches(&noise(&ragged).repeat(2)), draws);
}

#[test]
fn shards_parts_and_inner_datasets_have_their_own_keys() {
    let (whole, stream) = (Dataset::range(8), Dataset::range(8).filter_host(|_| true));
    let shards = |data: &Dataset<Tensor>| [0, 1].map(|index| data.shard(2, index));
    let inner = noise(&Dataset::range(2));
    let nest = move |data: &Dataset<Tensor>, width| {
        let inner = inner.clone();
        data.interleave(width, move |_| inner.clone())
    };
    let families = [
        (shards(&whole).map(|shard| noise(&shard)), 8),
        (shards(&stream).map(|shard| noise(&shard.repeat(2))), 16),
        (shards(&whole).map(|shard| noise(&shard.shard(2, 0)).chain(&noise(&shard.shard(2, 1)))), 8),
        (shards(&whole).map(|shard| noise(&whole.zip(&shard).map_host(|(x, _)| x))), 8),
        (<[_; 2]>::from(whole.split(4)).map(|part| noise(&part)), 8),
        ([whole.split(6).1, whole.split(6).0.split(4).1].map(|part| noise(&part.repeat(2))), 8),
        (shards(&whole).map(|shard| nest(&shard, 1).repeat(2)), 32),
        (shards(&whole).map(|shard| nest(&shard, 3)), 16),
    ];
    for (index, (family, count)) in families.iter().enumerate() {
        assert_eq!(BTreeSet::from_iter(family.iter().flat_map(batches)).len(), *count, "family {index}");
        let mut iter = family[1].iter();
        iter.nth(2);
        let rest = family[1].resume(&iter.position().to_string().parse().unwrap()).unwrap();
        assert_eq!(rest.map(|draw| flat(&draw.unwrap())).collect::<Vec<_>>(), batches(&family[1])[3..]);
    }
}

#[test]
fn inner_datasets_have_their_own_orders_but_shards_and_splits_stay_disjoint() {
    let shuffled = Dataset::range(20).shuffle(0);
    for inner in [shuffled.clone(), Dataset::range(20).shuffle_buffer(10, 0)] {
        let nested = Dataset::range(3).flat_map(move |_| inner.clone());
        let orders = numbers(&Dataset::range(2).flat_map(move |_| nested.clone()).repeat(2));
        assert_eq!(BTreeSet::from_iter(orders.chunks(20)).len(), 12);
    }
    for parts in [[0, 1].map(|index| shuffled.shard(2, index)), shuffled.split(8).into()] {
        let joined = Dataset::from_iter(parts).interleave(2, |part| part);
        assert_eq!(BTreeSet::from_iter(numbers(&joined)).len(), 20);
    }
    let coins = Dataset::range(20).map_random(1, |x, key| (x, key.bernoulli(0.5, [])));
    let sampled = coins.filter(|(_, keep)| keep.clone()).map(|(x, _)| x);
    let joined = Dataset::from_iter([0, 1].map(|index| sampled.shard(2, index))).interleave(2, |part| part);
    assert_eq!(numbers(&joined), numbers(&sampled));
}

#[test]
fn a_split_keeps_its_members_but_not_their_keys() {
    let (train, _) = noise(&Dataset::range(6)).split(4);
    assert_eq!(BTreeSet::from_iter(batches(&train.repeat(2))).len(), 8);
    let sampled =
        Dataset::range(40).map_random(0, |x, key| (x, key.bernoulli(0.5, []))).filter(|(_, keep)| keep.clone());
    let (train, test) = sampled.map_host(|(x, _)| number(&x)).split(8);
    assert!(BTreeSet::from_iter(all(&train.repeat(4))).is_disjoint(&BTreeSet::from_iter(all(&test.repeat(4)))));
}

#[test]
fn a_failed_element_keeps_its_place() {
    let data = failing(6, &[0, 3]).map(|x| x * 10).filter(|x| !x.eq(20));
    assert_eq!(outcomes(&data), [None, Some(vec![10]), None, Some(vec![40]), Some(vec![50])]);
}

#[test]
fn elements_of_differing_shapes_are_mapped_and_fail_alone() {
    let ragged = Dataset::from_iter([2, 1, 3, 2]).map_host(|len| Tensor::arange(len, DType::I32));
    let second = |x: Tensor| x.i(1) + x.sum(..);
    assert_eq!(outcomes(&ragged.map(second)), [Some(vec![2]), None, Some(vec![4]), Some(vec![2])]);
    assert_mentions(first_error(&ragged.map(second)), &["i32[1]", file!()]);
    assert_eq!(numbers(&ragged.filter(|x| Tensor::from(x.dim(0) > 1)).map(second)), [2, 4, 2]);
}

#[test]
fn static_parts_reach_the_closure() {
    assert_eq!(numbers(&Dataset::range(3).enumerate().map(|(index, x)| x * index as i64)), [0, 1, 4]);
    assert_eq!(batches(&Dataset::from_iter([2usize, 2]).map(|len| Tensor::ones([len], DType::I32))), [[1, 1], [1, 1]]);
}

#[test]
fn a_filter_must_give_one_boolean() {
    assert_mentions(first_error(&Dataset::range(3).filter(|x| x + 1)), &["must give bool[], but gave i64[]", file!()]);
}

#[test]
fn iterating_inside_a_trace_or_a_lazy_scope_stays_concrete() {
    let data = Dataset::range(4).map(|x| x + 1).filter_host(|x| number(&(x * 2)) > 2).batch(4);
    assert_eq!(lazy(|| batches(&data)), [[2, 3, 4]]);
    let total = jit(move |x: Tensor| data.iter().fold(x, |sum, batch| sum + batch.unwrap().sum(..)));
    assert_eq!(number(&total.call(Tensor::from(1i64))), 10);
}

#[test]
fn with_tracing_switched_off_the_closure_sees_values() {
    in_own_process(&[("TRACEWRIGHT_EAGER", "1")], || {
        assert_eq!(numbers(&Dataset::range(3).map(|x| Tensor::from(number(&x) * 2))), [0, 2, 4]);
    });
}

#[test]
fn a_missing_plugin_ends_the_pass_even_when_errors_are_skipped() {
    in_own_process(&[("TRACEWRIGHT_PLUGIN", "no-such-plugin.so")], || {
        let items: Vec<_> = Dataset::range(3).map(|x| x + 1).skip_errors().iter().collect();
        assert!(matches!(&items[..], [Err(error)] if error.kind() == ErrorKind::Plugin));
        assert_eq!(batches(&Dataset::range(3).shuffle_buffer(1, 0).batch(3)), [[0, 1, 2]]);
    });
}
