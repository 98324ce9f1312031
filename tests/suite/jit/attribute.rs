//! The forms of function that `#[trace]` accepts.

use tracewright::prelude::*;

use super::stats_of;
use crate::support::{in_own_process, scalar, value};

#[derive(Clone, TensorGroup)]
struct Counter {
    total: Tensor,
    steps: usize,
}

impl Counter {
    #[trace]
    fn new(start: &Tensor) -> Self {
        Self { total: start.clone(), steps: 0 }
    }

    #[trace]
    fn doubled(&self) -> Tensor {
        struct Factor(f32);
        impl Factor {
            fn get(&self) -> f32 {
                self.0
            }
        }
        assert_eq!(self.total.dtype(), self::DType::F32);
        let double = || &self.total * Factor(2.).get();
        double()
    }

    #[trace]
    fn add(&mut self, x: &Tensor) {
        self.total = &self.total + x;
        self.steps += 1;
    }

    #[trace]
    fn negated(mut self) -> Self {
        self.total = -self.total;
        Self { steps: 0, ..self }
    }

    #[trace]
    #[allow(clippy::boxed_local)]
    fn unboxed(self: Box<Self>) -> Tensor {
        self.total
    }
}

#[test]
fn methods_take_self_in_every_way() {
    let mut counter = Counter::new(&scalar(1.));
    counter.add(&scalar(2.));
    counter.add(&scalar(3.));
    assert_eq!((value(&counter.doubled()), counter.steps), (12., 2));
    assert_eq!(value(&Box::new(counter.negated()).unboxed()), -6.);
}

#[test]
fn each_instantiation_has_its_own_cache() {
    trait Shift: TensorGroup {
        const BY: f32;

        #[trace]
        fn provided(&self, x: &Tensor) -> Tensor {
            x + Self::BY
        }

        fn required(&self, x: &Tensor) -> Tensor;
    }
    #[derive(Clone, TensorGroup)]
    struct By<const N: usize>;
    impl<const N: usize> Shift for By<N> {
        const BY: f32 = N as f32;

        #[trace]
        fn required(&self, x: &Tensor) -> Tensor {
            x + N as f32
        }
    }
    #[trace]
    fn by_type<S>(x: &Tensor) -> Tensor
    where
        S: Shift,
    {
        x + S::BY
    }
    #[trace]
    fn by_value(shift: &impl Shift, x: impl TensorGroup) -> impl TensorGroup {
        x.map_tensors(|x| shift.provided(x))
    }
    fn all<S: Shift>(shift: S) -> [f32; 4] {
        let x = scalar(0.);
        let opaque = by_value(&shift, x.clone()).tensors().remove(0);
        [shift.provided(&x), shift.required(&x), by_type::<S>(&x), opaque].map(|y| value(&y))
    }
    for _ in 0..2 {
        assert_eq!((all(By::<1>), all(By::<2>)), ([1.; 4], [2.; 4]));
    }
    let counts: Vec<_> = stats_of("by_type<").iter().map(|stats| (stats.traces, stats.hits)).collect();
    assert_eq!(counts, [(1, 1), (1, 1)]);
}

#[test]
fn parameters_can_be_patterns() {
    #[trace]
    fn sum((a, b): (Tensor, Tensor), Counter { total, .. }: &Counter, mut c: Tensor, _: u8, &n: &i32) -> Tensor {
        c += n;
        a + b + total + c
    }
    let counter = Counter { total: scalar(3.), steps: 0 };
    assert_eq!(value(&sum((scalar(1.), scalar(2.)), &counter, scalar(4.), 0, &5)), 15.);
}

#[test]
fn slices_strings_and_options_are_arguments() {
    #[trace]
    fn combine(xs: &[Tensor], how: &str, bias: Option<&Tensor>, label: &'static str) -> (Tensor, &'static str) {
        let stacked = Tensor::stack(xs, 0);
        let reduced = if how == "sum" { stacked.sum(..) } else { stacked.max(..) };
        let Some(bias) = bias else { return (reduced, label) };
        (reduced + bias, label)
    }
    let xs = [scalar(1.), scalar(2.), scalar(3.)];
    assert_eq!(value(&combine(&xs, "sum", None, "").0), 6.);
    assert_eq!(value(&combine(&xs[..2], "sum", None, "").0), 3.);
    let (biased, label) = combine(&xs, &String::from("max"), Some(&xs[0]), "biased");
    assert_eq!((value(&biased), label), (4., "biased"));
}

#[test]
fn mutable_slices_and_options_are_written_back() {
    #[trace]
    fn rotate(xs: &mut [(Tensor, u8)], last: Option<&mut Tensor>) {
        xs.rotate_left(1);
        if let Some(last) = last {
            *last = xs[0].0.clone();
        }
    }
    let (mut xs, mut last) = ([(scalar(1.), 1), (scalar(2.), 2)], scalar(0.));
    rotate(&mut xs, Some(&mut last));
    assert_eq!((value(&xs[0].0), xs[0].1, value(&last)), (2., 2, 2.));
    rotate(&mut xs, None);
    assert_eq!((value(&xs[0].0), xs[0].1), (1., 1));
}

#[test]
fn a_change_of_structure_is_written_back_on_a_hit_too() {
    #[trace]
    fn remember(past: &mut Vec<Tensor>, latest: &mut Option<Tensor>, x: Tensor) -> usize {
        past.extend(latest.replace(x));
        past.len()
    }
    for offset in [0., 10.] {
        let (mut past, mut latest) = (Vec::new(), None);
        assert_eq!([1., 2., 3.].map(|x| remember(&mut past, &mut latest, scalar(x + offset))), [0, 1, 2]);
        assert_eq!(past.iter().chain(&latest).map(|x| value(x) - offset).collect::<Vec<_>>(), [1., 2., 3.]);
    }
    assert_eq!(stats_of("::remember")[0].hits, 3);
}

#[test]
fn functions_recurse_and_call_each_other() {
    #[trace]
    fn even(x: &Tensor, n: u32) -> Tensor {
        if n == 0 { x.clone() } else { odd(&(x + 1.0), n - 1) }
    }
    #[trace]
    fn odd(x: &Tensor, n: u32) -> Tensor {
        even(&(x * 2.0), n - 1)
    }
    #[trace]
    fn fibonacci(x: &Tensor, n: u32) -> Tensor {
        if n < 2 { x.clone() } else { fibonacci(x, n - 1) + fibonacci(x, n - 2) }
    }
    assert_eq!(value(&even(&scalar(1.), 4)), 10.);
    assert_eq!(value(&fibonacci(&scalar(1.), 9)), 55.);
    assert_eq!(stats_of("::fibonacci")[0].traces, 10);
}

#[test]
fn a_declarative_macro_can_write_the_function() {
    macro_rules! traced {
        ($name:ident, $ty:ty) => {
            #[trace]
            fn $name(x: $ty) -> Tensor {
                x.square()
            }
        };
    }
    traced!(by_reference, &Tensor);
    assert_eq!(value(&by_reference(&scalar(3.))), 9.);
}

#[test]
fn the_eager_setting_runs_bodies_op_by_op() {
    #[trace]
    fn peek(x: &mut Tensor, fail: bool) -> tracewright::Result<f32> {
        *x = &*x + 1.0;
        if fail { x.item::<i32>().map(|_| 0.) } else { x.item() }
    }
    in_own_process(&[("TRACEWRIGHT_EAGER", "1"), ("TRACEWRIGHT_PLUGIN", "/no/plugin/is/needed")], || {
        let mut x = scalar(1.);
        assert_eq!(peek(&mut x, false).unwrap(), 2.);
        assert!(peek(&mut x, true).is_err());
        assert_eq!(jit(|x: Tensor| value(&x)).call(x), 2.);
        assert_eq!(stats(), tracewright::Stats::default());
    });
}
