//! What only the inside can see: where a traced function's memory goes.

use std::sync::{Arc, Weak};

use crate::base::Storage;
use crate::prelude::*;

fn memory(x: &Tensor) -> Weak<Storage> {
    Arc::downgrade(x.to_array().unwrap().storage())
}

fn address(x: &Tensor) -> *const u8 {
    x.to_array().unwrap().bytes().as_ptr()
}

#[test]
fn the_cache_keeps_no_argument_or_result_alive() {
    #[trace]
    fn grow(list: &mut Vec<Tensor>, x: &Tensor) -> Tensor {
        list.push(x.sin());
        x.cos()
    }
    let (mut list, x) = (vec![Tensor::ones([64], DType::F32)], Tensor::ones([64], DType::F32));
    let y = grow(&mut list, &x);
    let held = [&x, &y, &list[0], &list[1]].map(memory);
    drop((x, y, list));
    assert_eq!(held.map(|memory| memory.strong_count()), [0; 4]);
}

#[test]
fn owned_and_mutable_arguments_are_updated_in_place() {
    #[trace]
    fn advance(a: &mut Tensor, b: Tensor) -> Tensor {
        *a = &*a + 1.0;
        b + 1
    }
    let mut a = Tensor::zeros([4096], DType::F32);
    // The first results are XLA's own buffers, which it can then take back.
    let mut b = advance(&mut a, Tensor::zeros([4096], DType::I32));
    let before = (address(&a), address(&b));
    b = advance(&mut a, b);
    assert_eq!((address(&a), address(&b)), before);
}
