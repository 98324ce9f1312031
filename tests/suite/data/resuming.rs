//! Saved positions. `pipelines` also resumes every random pipeline.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tracewright::data::Position;

use super::*;

/// Saved by version 0.1.0 after five batches of `stored_pipeline`. It must keep giving the same remainder.
const STORED: &str = include_str!("stored/position-v1.txt");

fn stored_pipeline(seed: u64) -> Dataset<Tensor> {
    Dataset::range(12).shuffle(seed).filter_host(|x| number(x) != 5).shuffle_buffer(4, 2).batch(4).repeat(3)
}

#[test]
fn a_position_stored_by_another_process_gives_the_remaining_elements() {
    let position: Position = STORED.parse().unwrap();
    let remaining = [vec![10, 9, 0], vec![9, 11, 6, 7], vec![8, 0, 4, 2], vec![1, 3, 10]];
    assert_eq!((position.delivered(), &batches(&stored_pipeline(1))[5..]), (5, &remaining[..]));
    for data in [stored_pipeline(1), stored_pipeline(1).prefetch(2)] {
        assert_eq!(data.resume(&position).unwrap().map(|batch| flat(&batch.unwrap())).collect::<Vec<_>>(), remaining);
    }
    assert!(STORED.replace('\n', "\r\n").parse::<Position>().is_ok());
}

/// Version 0.1.0 saved this position after two elements, and then gave `remaining`.
#[test]
fn a_stored_position_keeps_the_keys_and_orders_of_its_shard_and_inner_datasets() {
    let noisy = Dataset::range(4).shard(2, 1).map_random(3, |x, key| x * 1000 + key.randint(0, 1000, [], DType::I64));
    let data = noisy.flat_map(|x| {
        let tens = number(&x) * 10;
        Dataset::range(4).shuffle(1).map_host(move |y| tens + number(&y))
    });
    let mut saved = include_str!("stored/position-v1-nested.txt").to_owned();
    let remaining = [11203, 11202, 33711, 33710, 33713, 33712];
    for expected in remaining {
        let mut iter = data.resume(&saved.parse().unwrap()).unwrap();
        assert_eq!(iter.next().unwrap().unwrap(), expected);
        saved = iter.position().to_string();
    }
    assert_ne!(all(&data)[2..], remaining);
}

#[test]
fn a_position_of_another_pipeline_or_version_is_refused() {
    let error = stored_pipeline(2).resume(&STORED.parse().unwrap()).unwrap_err();
    assert_mentions(error, &["another pipeline", "shuffle(1)", "shuffle(2)"]);
    let refusal = |text: &str| text.parse::<Position>().unwrap_err();
    assert_mentions(refusal(&STORED.replace("version 1", "version 3")), &["format version 3", "reads 1 to 2"]);
    assert_mentions(refusal(&STORED.replace("version 1", "version 2")), &["altered"]);
    assert_mentions(refusal(&STORED.replace("delivered: 5", "delivered: 4")), &["altered"]);
    (0..STORED.len() - 1).for_each(|len| assert_eq!(refusal(&STORED[..len]).kind(), ErrorKind::Data));

    let below = |limit| Dataset::from_iter(0..9).filter_host(move |&n| n < limit);
    let mut iter = below(9).iter();
    iter.nth(5);
    assert_mentions(below(3).resume(&iter.position()).unwrap_err(), &["6 elements had been read, but now there are 3"]);
}

#[test]
fn resuming_does_not_redo_finished_work() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let counted = Dataset::range(100).shuffle(0).map_host(move |x| {
        counter.fetch_add(1, Relaxed);
        x
    });
    // A filter must read its current pass again, and nothing else must read anything.
    for (data, rereads) in [(counted.repeat(9).batch(10), 0), (counted.filter_host(|_| true).batch(10).repeat(9), 50)] {
        let mut iter = data.iter();
        iter.nth(74);
        calls.store(0, Relaxed);
        let mut resumed = data.resume(&iter.position()).unwrap();
        assert_eq!(calls.load(Relaxed), rereads);
        assert_eq!(flat(&resumed.next().unwrap().unwrap()), flat(&iter.next().unwrap().unwrap()));
    }
}
