//! What traced functions compute: captures, constants, nesting and odd results.

use tracewright::prelude::*;

use crate::support::{scalar, value};

#[test]
fn state_is_threaded_through_calls() {
    let step = jit(|(state, data): (Tensor, Tensor)| (state + &data, data));
    let (state, result) = step.call((scalar(2.), scalar(3.)));
    assert_eq!((value(&state), value(&result)), (5., 3.));
    let (state, result) = step.call((state, scalar(1.)));
    assert_eq!((value(&state), value(&result), step.stats().traces), (6., 1., 1));
}

#[test]
fn every_dtype_passes_through() {
    use DType::*;
    let pass = jit(|pair: (Tensor, Tensor)| pair);
    for (dtype, v) in [(F32, 1), (F64, 2), (U8, 1), (I8, 2), (U16, 3), (I16, 4), (U32, 5), (I32, 6), (U64, 7), (I64, 8)]
    {
        let (state, data) = pass.call((Tensor::full([], v, dtype), Tensor::full([], v + 4, dtype)));
        assert_eq!((state.dtype(), data.dtype()), (dtype, dtype));
        assert_eq!((value(&state.cast(F32)), value(&data.cast(F32))), (v as f32, v as f32 + 4.));
    }
    assert_eq!(pass.stats().traces, 10);
}

#[test]
fn a_result_can_be_made_in_the_body() {
    let f = jit(|(_, data): (Tensor, Tensor)| (scalar(1.), scalar(1.) + data));
    let (state, result) = f.call((scalar(2.), scalar(3.)));
    assert_eq!((value(&state), value(&result)), (1., 4.));
}

#[test]
fn host_loops_unroll() {
    #[trace]
    fn step(model: &mut Vec<Tensor>, optimizer: &[Tensor], data: Tensor) -> Tensor {
        let result = model.iter().zip(optimizer).fold(data, |sum, (m, o)| sum + m * o);
        model[0] = &model[0] + &model[1];
        result
    }
    let mut model = vec![scalar(1.), scalar(2.)];
    let result = step(&mut model, &[scalar(1.), scalar(2.)], scalar(3.));
    assert_eq!((value(&model[0]), value(&model[1]), value(&result)), (3., 2., 8.));
}

#[test]
fn traced_functions_drive_loops_and_branches() {
    let below = jit(|(i, n): (Tensor, Tensor)| i.lt(n));
    let next = jit(|i: Tensor| i + 1);
    for n in [10, 300] {
        let limit = Tensor::from(n);
        let end = while_loop(|i: &Tensor| below.call((i.clone(), limit.clone())), |i| next.call(i), Tensor::from(0));
        assert_eq!(end.item::<i32>().unwrap(), n);
    }
    assert_eq!((below.stats().traces, next.stats().traces), (1, 1));

    let count =
        jit(|n: Tensor| while_loop(|(i, n): &(Tensor, Tensor)| i.lt(n), |(i, n)| (i + 1, n), (n.zeros_like(), n)).0);
    assert_eq!([10, 300].map(|n| count.call(Tensor::from(n)).item::<i32>().unwrap()), [10, 300]);

    let branch = jit(|(flag, x): (Tensor, Tensor)| cond(&flag, || &x + 10.0, || &x - 9.0));
    assert_eq!(value(&branch.call((Tensor::from(false), scalar(20.)))), 11.);
}

#[test]
fn one_trace_serves_many_values() {
    assert_eq!(value(&jit(|x: Tensor| &x + &x).call(scalar(10.))), 20.);
    let square = jit(|x: Tensor| &x * &x);
    assert_eq!([10., 5.].map(|x| value(&square.call(scalar(x)))), [100., 25.]);
    assert_eq!((square.stats().traces, square.stats().hits, square.stats().executions), (1, 1, 2));
}

#[test]
fn results_can_have_other_dtypes_and_order() {
    let (b, a) = jit(|(a, b): (Tensor, Tensor)| (b * 4, a + 3.0)).call((scalar(10.), Tensor::from(5i32)));
    assert_eq!((b.item::<i32>().unwrap(), value(&a)), (20, 13.));
}

#[test]
fn pending_tensors_and_host_numbers_are_captured() {
    let product = lazy(|| {
        let c = scalar(10.);
        let y = &c + &c;
        jit(move |x: Tensor| x * &y).call(scalar(5.))
    });
    assert_eq!(value(&product), 100.);

    let five = 5f32;
    let scale = jit(move |x: Tensor| x * five);
    assert_eq!(value(&scale.call(scalar(23.))), 115.);
    assert!(scale.lower(&scalar(0.)).unwrap().stablehlo().contains("constant"));
}

#[test]
fn traces_nest() {
    let outer = jit(|x: Tensor| jit(|y: Tensor| &y * &y).call(scalar(3.)) + x);
    assert_eq!(value(&outer.call(scalar(4.))), 13.);
}

#[test]
fn an_inner_trace_that_captures_a_traced_value_is_not_kept() {
    let outer = jit(|x: Tensor| {
        let add_x = jit(move |y: Tensor| y + &x);
        let sum = add_x.call(add_x.call(scalar(1.)));
        (sum, add_x.stats().traces)
    });
    let (sum, inner_traces) = outer.call(scalar(4.));
    assert_eq!((value(&sum), inner_traces), (9., 2));
    assert_eq!(value(&outer.call(scalar(10.)).0), 21.);
}

#[test]
fn arguments_can_be_returned_as_they_are() {
    let identity = jit(|x: Tensor| x);
    assert_eq!([10., 17.].map(|x| value(&identity.call(scalar(x)))), [10., 17.]);
    assert!(!identity.lower(&scalar(0.)).unwrap().stablehlo().contains("stablehlo."));
    let (a, b) = jit(|x: Tensor| (x.clone(), x)).call(scalar(5.));
    assert_eq!((value(&a), value(&b)), (5., 5.));
}

#[test]
fn a_function_needs_no_tensors() {
    assert_eq!(jit(|n: usize| n + 1).call(1), 2);
    assert_eq!(value(&jit(|()| scalar(2.) * 3.0).call(())), 6.);
}

#[test]
fn constants_keep_their_exact_bits() {
    let constants = [1. / 3., f32::NAN, f32::from_bits(0xffc0_1234), f32::INFINITY, -0., f32::MIN_POSITIVE];
    let pick = jit(move |mask: Tensor| constants.map(|constant| mask.select(scalar(constant), scalar(7.))));
    assert_eq!(pick.call(Tensor::from(true)).map(|x| value(&x).to_bits()), constants.map(f32::to_bits));
}

#[test]
fn gradients_and_batches_pass_through_a_cached_call() {
    let cube = jit(|x: Tensor| &x * &x * &x);
    assert_eq!(value(&cube.call(scalar(2.))), 8.);
    assert_eq!(value(&grad(|x| cube.call(x.clone()), &scalar(2.))), 12.);
    assert_eq!(vmap(|x| cube.call(x.clone()), &Tensor::from([1f32, 3.])).to_vec::<f32>().unwrap(), [1., 27.]);
    assert_eq!(cube.stats().traces, 1);
}
