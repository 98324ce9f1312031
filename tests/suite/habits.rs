//! What a Rust programmer reaches for: slices, iterators, owned operands, counted loops and `ndarray`.

use tracewright::prelude::*;

use crate::support::message;

fn matrix() -> Tensor {
    Tensor::from([[1, 2, 3], [4, 5, 6]])
}

#[test]
fn a_slice_borrows_the_tensors_own_memory() {
    let x = matrix();
    assert_eq!(x.i(1).as_slice::<i32>().unwrap().as_ptr(), x.as_slice::<i32>().unwrap()[3..].as_ptr());
    assert_eq!(x.contiguous().as_slice::<i32>().unwrap().as_ptr(), x.as_slice::<i32>().unwrap().as_ptr());
    for turned in [x.transpose(), x.transpose().contiguous(), lazy(|| x.transpose().contiguous() + 0)] {
        assert_eq!(turned.as_slice::<i32>().unwrap(), [1, 4, 2, 5, 3, 6]);
    }
    assert_eq!(x.gt(3).as_slice::<bool>().unwrap(), [false, false, false, true, true, true]);
    assert!(x.i(..0).as_slice::<i32>().unwrap().is_empty());
    assert!(x.as_slice::<f32>().unwrap_err().to_string().contains("cannot read i32[2, 3] as f32"));
    let scaled = jit(|x: Tensor| &x * x.as_slice::<i32>().unwrap()[0]);
    assert_eq!([2, 3].map(|n| scaled.call(Tensor::from(n)).item::<i32>().unwrap()), [4, 9]);
}

#[test]
fn gradients_pass_through_contiguous() {
    let gradient = grad(|x| x.transpose().contiguous().square().sum(..), &Tensor::from([[1f32, 2.], [3., 4.]]));
    assert_eq!(gradient.as_slice::<f32>().unwrap(), [2., 4., 6., 8.]);
}

#[test]
fn iterators_collect_sum_and_multiply() {
    let rows: Vec<Tensor> = (1..3).map(|n| (0..3).map(|k| n + k).collect()).collect();
    assert_eq!(rows.iter().sum::<Tensor>().as_slice::<i32>().unwrap(), [3, 5, 7]);
    assert_eq!(rows.clone().into_iter().product::<Tensor>().as_slice::<i32>().unwrap(), [2, 6, 12]);
    assert_eq!(rows[..0].iter().sum::<Tensor>().item::<f32>().unwrap(), 0.0);
    assert_eq!(rows.into_iter().collect::<Tensor>().shape(), [2, 3]);
    assert_eq!(std::iter::empty::<f64>().collect::<Tensor>().shape(), [0]);
}

#[test]
fn products_take_owned_borrowed_and_boxed_tensors() {
    let x = matrix();
    let boxed = Box::new(x.transpose());
    for product in [x.matmul(x.transpose()), x.matmul(&boxed), x.dot(*boxed.clone()), x.tensordot(x.clone(), 1, 1)] {
        assert_eq!(product.as_slice::<i32>().unwrap(), [14, 32, 32, 77]);
    }
}

#[test]
fn a_counted_loop_runs_in_every_mode_and_has_gradients() {
    let weighted = |x: &Tensor| fori_loop(2..5, |i, total| total + x * i.cast(DType::F32), Tensor::from(0f32));
    let x = Tensor::from(2f32);
    for total in [weighted(&x), jit(move |x: Tensor| weighted(&x)).call(x.clone()), lazy(|| weighted(&x))] {
        assert_eq!(total.item::<f32>().unwrap(), 18.0);
    }
    assert_eq!(grad(weighted, &x).item::<f32>().unwrap(), 9.0);
    assert_eq!(fori_loop(3..3, |_, x| x + 1.0, x).item::<f32>().unwrap(), 2.0);
}

#[test]
fn a_rust_counter_in_a_carry_is_told_the_remedy() {
    let count = |x: Tensor| while_loop(|(x, _)| x.lt(9), |(x, turns)| (x * 2, turns + 1), (x, 0usize)).0;
    for said in [message(|| count(Tensor::from(1))), message(|| jit(count).call(Tensor::from(1)))] {
        assert!(said.contains("count in a tensor"), "{said}");
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_convert_without_a_copy_where_the_layout_allows() {
    use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewD, s};

    let array = || Array2::from_shape_fn((3, 4), |(row, column)| (10 * row + column) as f32);
    let double = jit(|x: Tensor| x * 2.0);
    let cases = [
        (array(), true),
        (array().reversed_axes(), true),
        (array().slice_move(s![1.., 1..;2]), true),
        (array().slice_move(s![..;-1, ..]), false),
        (array().slice_move(s![..0, ..]), false),
    ];
    for (array, is_shared) in cases {
        let (expected, start) = (array.clone(), array.as_ptr());
        let tensor = Tensor::from(array);
        let view = ArrayView2::<f32>::try_from(&tensor).unwrap();
        assert!(view == expected && (view.as_ptr() == start) == is_shared, "{view}");
        assert_eq!(Array2::<f32>::try_from(&double.call(tensor)).unwrap(), expected * 2.0);
    }
    let repeated = Tensor::from([true, false]).broadcast_to([3, 2]);
    assert_eq!(ArrayViewD::<bool>::try_from(&repeated).unwrap().strides(), [0, 1]);
    assert!(ArrayView1::<bool>::try_from(&repeated).unwrap_err().to_string().contains("of 1 axes"));
    assert!(ArrayViewD::<f32>::try_from(&repeated).unwrap_err().to_string().contains("as f32"));
}
