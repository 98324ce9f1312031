//! Reaching the programs, counts and cache of `#[trace]` functions.

use tracewright::prelude::*;
use tracewright::{compile_for, lower, stats_of};

use super::{ones, programs};
use crate::support::value;

#[derive(Clone, TensorGroup)]
struct Counter(Tensor);

trait Advance {
    fn advance(&mut self, by: &Tensor) -> Tensor;
}

impl Advance for Counter {
    #[trace]
    fn advance(&mut self, by: &Tensor) -> Tensor {
        self.0 = &self.0 + by.sum(..);
        self.0.sqrt()
    }
}

#[test]
fn a_rehearsal_compiles_and_leaves_mutable_arguments_alone() {
    let mut counter = Counter(ones(1));
    compile_for(|| [2, 3].map(|len| counter.advance(&ones(len)))).unwrap();
    assert!(lower(|| counter.advance(&ones(3))).unwrap().ir().contains("sqrt"));
    assert_eq!(value(&counter.0), 1.);
    assert_eq!(value(&assert_no_compiles(|| counter.advance(&ones(3)))), 2.);
    let stats = stats_of(Counter::advance);
    assert_eq!((stats.traces, programs(stats), stats.executions), (2, 2, 1));
}

#[test]
fn a_rehearsal_of_nothing_or_of_misuse_is_an_error() {
    let add = jit(|(a, b): (Tensor, Tensor)| a + b);
    assert!(compile_for(|| ones(2)).unwrap_err().to_string().contains("no call of a traced function"));
    assert_eq!(lower(|| add.call((ones(2), ones(3)))).err().unwrap().kind(), ErrorKind::Misuse);
    assert_eq!(value(&add.call((ones(1), ones(1)))), 2.);
}

#[test]
fn each_instantiation_has_its_own_counts_and_limit() {
    #[trace(cache_limit = 1 + 1)]
    fn first<G: TensorGroup>(group: &G) -> Tensor {
        group.tensors().remove(0)
    }
    [1, 2, 1, 3, 2].iter().for_each(|&len| drop(first(&ones(len))));
    first(&vec![ones(1)]);
    assert_eq!((stats_of(first::<Tensor>).traces, stats_of(first::<Vec<Tensor>>).traces), (4, 1));
}
