//! `Display` and `Debug`, against what NumPy prints.

use tracewright::prelude::*;

#[test]
fn display_lines_up_columns_as_numpy_does() {
    let texts = [
        (Tensor::from([[1.5f32, -2.], [30., 4.25]]), "[[ 1.5  -2.  ]\n [30.    4.25]]"),
        (Tensor::from([1e-5f32, 1.5, f32::NAN]), "[1.0e-05 1.5e+00     NaN]"),
        (Tensor::from([0.1f32, f32::INFINITY]).cast(DType::F16), "[0.1 inf]"),
        (Tensor::from([1f64 / 3.0]), "[0.33333333]"),
        (Tensor::from([true, false]), "[ true false]"),
        (Tensor::arange(8, DType::U8).reshape([2, 2, 2]), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"),
        (Tensor::zeros([0, 3], DType::F32), "[]"),
        (Tensor::from(3f32), "3.0"),
        (Tensor::from(u64::MAX), "18446744073709551615"),
    ];
    for (tensor, text) in texts {
        assert_eq!(tensor.to_string(), text);
    }
}

#[test]
fn long_rows_wrap() {
    let text = Tensor::arange(30, DType::F32).to_string();
    assert_eq!(text.lines().nth(1), Some(" 18. 19. 20. 21. 22. 23. 24. 25. 26. 27. 28. 29.]"));
}

#[test]
fn large_tensors_show_their_edges() {
    let wide = Tensor::arange(2000, DType::I32).reshape([2, -1]);
    assert_eq!(wide.to_string(), "[[   0    1    2 ...  997  998  999]\n [1000 1001 1002 ... 1997 1998 1999]]");
    assert_eq!(wide.transpose().to_string().lines().nth(3), Some(" ..."));
    assert!(Tensor::from(0u8).broadcast_to([4; 16]).to_string().len() < 100_000);
}

#[test]
fn precision_and_width_are_honoured() {
    assert_eq!(format!("{:.2}", Tensor::from([1f32, -10.126])), "[  1.00 -10.13]");
    assert_eq!(format!("{:8.3}|{:<4}|", Tensor::from(-0.5f32), Tensor::from(7)), "  -0.500|7   |");
}

#[test]
fn debug_adds_the_type() {
    assert_eq!(format!("{:?}", Tensor::from([[1, 2], [3, 4]])), "Tensor([[1, 2],\n        [3, 4]], i32[2, 2])");
}

#[test]
fn a_traced_tensor_prints_its_type() {
    let describe = jit(|x: Tensor| x.to_string());
    assert_eq!(describe.call(Tensor::zeros([2, 3], DType::F32)), "Tensor(<traced>, f32[2, 3])");
}
