//! Prefetching and parallel maps.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, mpsc};

use super::*;
use crate::support::in_own_process;

#[test]
fn a_parallel_map_runs_at_once_and_keeps_the_order() {
    let meeting = Arc::new(Barrier::new(5));
    let data = Dataset::range(5).map_host_parallel(5, move |x| {
        meeting.wait();
        x + 1
    });
    assert_eq!(numbers(&data), [1, 2, 3, 4, 5]);
    let data = failing(4, &[0]).try_map_host_parallel(3, |x| if number(&x) == 2 { Err(bad_element()) } else { Ok(x) });
    assert_eq!(outcomes(&data), [None, Some(vec![1]), None, Some(vec![3])]);
}

#[test]
fn prefetch_works_ahead_of_the_consumer() {
    let (sender, made) = mpsc::channel();
    let mut iter = Dataset::from_iter(0..).map_host(move |n: u32| sender.send(n)).prefetch(3).iter();
    iter.next();
    assert_eq!(made.iter().take(4).collect::<Vec<_>>(), [0, 1, 2, 3]);
}

#[test]
fn a_workers_panic_reaches_the_consumer_at_its_element() {
    let explode = |n: i32| if n == 2 { panic!("element two") } else { n };
    let source = Dataset::from_iter(0..5);
    for data in [source.map_host(explode).prefetch(2).prefetch(2), source.map_host_parallel(3, explode)] {
        let mut iter = data.iter();
        assert_eq!([iter.next().unwrap().unwrap(), iter.next().unwrap().unwrap()], [0, 1]);
        let panic = catch_unwind(AssertUnwindSafe(|| iter.next())).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"element two"));
    }
}

#[test]
fn dropping_an_iterator_ends_every_worker() {
    in_own_process(&[], || {
        let workers = || {
            let names = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("comm"));
            names
                .filter(|name| std::fs::read_to_string(name).is_ok_and(|name| name.starts_with("tracewright-dat")))
                .count()
        };
        // After the first element, the workers search without end for another.
        let endless = Dataset::from_iter(0u64..).map_host_parallel(1, |n| n).prefetch(2).filter_host(|&n| n == 0);
        let mut iter = endless.prefetch(2).iter();
        assert_eq!((iter.next().unwrap().unwrap(), workers()), (0, 3));
        drop(iter);
        // The system lists a joined thread for a moment longer.
        while workers() > 0 {
            std::thread::yield_now();
        }
    });
}

#[test]
fn elements_can_be_prefetched_to_a_device_or_a_mesh() {
    let (devices, data) = (devices().unwrap(), Dataset::range(5).batch(2));
    let moved = data.prefetch_to(devices[1], 2);
    assert!(all(&moved).iter().all(|batch| batch.device() == Some(devices[1])));
    assert_eq!(batches(&moved.map_host(|batch| batch.to_host())), batches(&data));
    assert_eq!(moved.resume(&data.iter().position()).unwrap().count(), 3);

    let halves = Mesh::new(&devices[..2], &[("data", 2)]).split(0, "data");
    let shards: Vec<_> = data.prefetch_to(&halves, 2).iter().map(|batch| Some(batch.ok()?.shard_shape())).collect();
    assert_eq!(shards, [Some(vec![1]), Some(vec![1]), None]);
}
