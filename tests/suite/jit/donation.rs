//! Reusing an argument's memory never changes a tensor that someone can still see.

use tracewright::prelude::*;

fn filled(value: f32) -> Tensor {
    Tensor::from_vec(vec![value; 256], [256])
}

#[track_caller]
fn assert_filled(x: &Tensor, value: f32) {
    assert_eq!(x.to_vec::<f32>().unwrap(), vec![value; x.shape().iter().product()]);
}

#[trace]
fn add_to(total: &mut Tensor, x: &Tensor) {
    *total = &*total + x;
}

#[test]
fn one_tensor_can_be_two_arguments() {
    let f = jit(|(a, b): (Tensor, Tensor)| (&a + &b, a * b));
    let x = filled(3.);
    let (sum, product) = f.call((x.clone(), x));
    assert_filled(&sum, 6.);
    assert_filled(&product, 9.);
    let (sum, product) = f.call((sum, product));
    assert_filled(&sum, 15.);
    assert_filled(&product, 54.);
    assert_eq!(f.stats().traces, 1);

    let mut total = filled(1.);
    let same = total.clone();
    add_to(&mut total, &same);
    assert_filled(&total, 2.);
    assert_filled(&same, 1.);
}

#[test]
fn clones_and_views_are_never_harmed() {
    let (mut total, one) = (filled(0.), filled(1.));
    let mut kept = Vec::new();
    for step in 1..=9 {
        add_to(&mut total, &one);
        match step % 3 {
            0 => kept.push((total.clone(), step)),
            1 => kept.push((total.reshape([16, 16]).i(3), step)),
            _ => {}
        }
    }
    kept.iter().for_each(|(tensor, step)| assert_filled(tensor, *step as f32));
    assert_filled(&one, 1.);
}

#[test]
fn results_that_share_memory_can_be_donated_again() {
    #[trace]
    fn advance(a: &mut Tensor, b: &mut Tensor, frozen: &mut Tensor) -> Tensor {
        *a = &*a + &*b + &*frozen;
        *b = a.clone();
        a.clone()
    }
    let (mut a, mut b, mut frozen) = (filled(1.), filled(1.), filled(1.));
    let first = advance(&mut a, &mut b, &mut frozen);
    advance(&mut a, &mut b, &mut frozen);
    advance(&mut a, &mut b, &mut frozen);
    assert_filled(&first, 3.);
    assert_filled(&a, 15.);
    assert_filled(&b, 15.);
    assert_filled(&frozen, 1.);
}

#[test]
fn an_argument_can_be_both_used_and_returned() {
    let shift = jit(|(a, b): (Tensor, Tensor)| (b.clone(), a + b));
    let (a, b) = (0..5).fold((filled(0.), filled(1.)), |pair, _| shift.call(pair));
    assert_filled(&a, 5.);
    assert_filled(&b, 8.);
}

#[test]
fn captured_tensors_and_constant_results_survive_donation() {
    let captured = filled(2.);
    let constants = jit(move |()| (captured.clone(), Tensor::ones([256], DType::F32)));
    for _ in 0..3 {
        let (mut two, mut one) = constants.call(());
        add_to(&mut two, &one);
        add_to(&mut one, &two);
        assert_filled(&one, 4.);
    }
}
