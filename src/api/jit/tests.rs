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
    let mut list = vec![Tensor::ones([64], DType::F32)];
    let x = Tensor::ones([64], DType::F32);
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

/// `scripts/valgrind.sh` relies on this to reach a kernel that stores into the memory that it reads.
#[test]
fn native_regions_overwrite_their_arguments_in_place() {
    let step = jit(|(w, g): (Tensor, Tensor)| (&w + &g * 0.5, g.square()));
    // The last tile is not a whole number of vectors.
    let filled = |value: f32| Tensor::from_vec(vec![value; 67 * 71], [67, 71]);
    let (w, g) = step.call((filled(8.0), filled(2.0)));
    let before = (address(&w), address(&g));
    let (w, g) = step.call((w, g));
    assert_eq!((address(&w), address(&g)), before);
    assert_eq!(step.stats().native_executions, 2);
    assert!((w.eq(11) & g.eq(16)).all(..).item::<bool>().unwrap());
    let lowered = step.lower(&(w, g)).unwrap();
    let program = lowered.optimized_ir().unwrap();
    assert!(program.contains("native<in_place: 2>"), "{program}");
    assert!(lowered.temporary_bytes().unwrap() < 67 * 71, "the results go through a copy");
}

#[test]
fn the_last_piece_of_a_split_function_updates_in_place() {
    #[trace]
    fn advance(w: &mut Tensor) {
        if w.sum(..).isfinite().item().unwrap() {
            *w = &*w + 1.0;
        }
    }
    let mut w = Tensor::zeros([4096], DType::F32);
    let before = address(&w);
    (0..3).for_each(|_| advance(&mut w));
    assert_eq!((address(&w), w.i(7).item::<f32>().unwrap()), (before, 3.0));
}

#[test]
fn a_lazy_loop_updates_dead_tensors_in_place() {
    let step = |counts: Tensor, _| {
        let next = lazy(|| counts.at(Tensor::from([5, 9])).add(1.0));
        drop(counts);
        barrier().unwrap();
        next
    };
    let counts = (0..2).fold(Tensor::zeros([1 << 16], DType::F32), step);
    let before = address(&counts);
    let counts = step(counts, 2);
    assert_eq!((address(&counts), counts.sum(..).item::<f32>().unwrap()), (before, 6.0));
}

#[test]
fn lazy_ops_that_are_never_read_keep_nothing_alive() {
    let x = Tensor::ones([64], DType::F32);
    let held = memory(&x);
    let results = lazy(|| [x.sin(), x.cos().exp()]);
    drop((x, results));
    assert_eq!(held.strong_count(), 0);
}

#[test]
fn a_transposed_weight_is_not_copied() {
    let [stored, other] = [0, 1].map(|seed| Key::new(seed).randint(-3, 4, [96, 128], DType::I32).cast(DType::F32));
    let (weight, x) = (stored.transpose(), Tensor::ones([2, 128], DType::F32));
    let captured = weight.clone();
    let product = jit(|(x, weight): (Tensor, Tensor)| x.matmul(&weight));
    let results = [
        product.call((x.clone(), weight.clone())),
        jit(move |x: Tensor| x.matmul(&captured)).call(x.clone()),
        lazy(|| x.matmul(&weight)),
    ];
    let agrees = |y: &Tensor, weight: &Tensor| y.eq(x.matmul(weight)).all(..).item::<bool>().unwrap();
    assert!(results.iter().all(|y| agrees(y, &weight)));
    assert!(!weight.data().unwrap().has_copies());
    // Callers with another such view share the program, and those with none have their own.
    assert!(agrees(&assert_no_compiles(|| product.call((x.clone(), other.transpose()))), &other.transpose()));
    let plain = other.reshape([128, 96]);
    product.compile_for(|| (x.clone(), plain.clone())).unwrap();
    assert!(agrees(&assert_no_compiles(|| product.call((x.clone(), plain.clone()))), &plain));
}

#[test]
fn a_view_of_any_order_of_axes_gives_the_eager_result() {
    let x = Tensor::arange(20 * 30 * 40, DType::I32).reshape([20, 30, 40]);
    for order in [[1, 2, 0], [2, 0, 1], [0, 2, 1]] {
        let view = x.permute_dims(order);
        let (doubled, same) = jit(|(x, y): (Tensor, Tensor)| (x * 2, y)).call((view.clone(), view.clone()));
        assert!(doubled.eq(lazy(|| &view + &same)).all(..).item::<bool>().unwrap());
        assert_eq!(doubled.to_vec::<i32>().unwrap(), (view * 2).to_vec::<i32>().unwrap());
    }
}
