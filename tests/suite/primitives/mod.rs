//! One table of cases for every primitive (`table`), and the checks that each case goes through.

mod coverage;
#[cfg(feature = "safetensors")]
mod exports;
mod table;

use std::sync::Arc;

use fastrand::Rng;
use tracewright::prelude::*;

use crate::compare::{PLAIN, assert_all_close, first_difference, numbers, plain_and_optimised};
use crate::support::in_own_process;

type Function = Arc<dyn Fn(&[Tensor]) -> Vec<Tensor> + Send + Sync>;

/// A use of a primitive.
#[derive(Clone)]
struct Case {
    name: String,
    operands: Vec<Operand>,
    function: Function,
    /// Whether its derivatives are those of its values, so that finite differences can check them.
    smooth: bool,
    /// Whether the modes must also agree on NaN, infinities and signed zeros.
    total: bool,
}

#[derive(Clone)]
enum Operand {
    /// Values of the dtype under test, from this range if it is a float.
    Data(Vec<usize>, f64, f64),
    /// Whole numbers from this range, of a dtype of their own.
    Whole(Vec<usize>, i64, i64, DType),
}

impl Operand {
    fn draw(&self, rng: &mut Rng, dtype: DType, special: bool) -> Tensor {
        const SPECIAL: [f64; 8] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0, 2.5];
        let (Self::Data(shape, ..) | Self::Whole(shape, ..)) = self;
        if let (Self::Data(..), DType::C64 | DType::C128) = (self, dtype) {
            let [real, imag] = [(); 2].map(|()| self.draw(rng, DType::F64, special));
            return Tensor::complex(real, imag).cast(dtype);
        }
        let len = shape.iter().product();
        let mut whole = |low, high| Tensor::from_vec((0..len).map(|_| rng.i64(low..=high)).collect(), &shape[..]);
        match *self {
            Self::Whole(_, low, high, dtype) => whole(low, high).cast(dtype),
            Self::Data(..) if special && dtype.is_integer() => {
                let sign_bit = 1 << (8 * dtype.size() - 1);
                let extremes = Tensor::from([sign_bit, !sign_bit, -1, 0, 1, 2, 8 * dtype.size() as i64]);
                extremes.i(whole(0, 6)).cast(dtype)
            }
            Self::Data(..) if !dtype.is_float() => whole(-3, 9).cast(dtype),
            Self::Data(_, low, high) => {
                let value =
                    |_| if special { SPECIAL[rng.usize(..SPECIAL.len())] } else { low + (high - low) * rng.f64() };
                Tensor::from_vec((0..len).map(value).collect(), &shape[..]).cast(dtype)
            }
        }
    }
}

impl Case {
    fn draw(&self, rng: &mut Rng, dtype: DType, special: bool) -> Vec<Tensor> {
        self.operands.iter().map(|operand| operand.draw(rng, dtype, special)).collect()
    }

    fn call(&self, args: &[Tensor]) -> Vec<Tensor> {
        (self.function)(args)
    }

    /// Operands of the first dtype that the primitive takes, among the widest.
    fn usual_args(&self, rng: &mut Rng) -> Vec<Tensor> {
        let mut drawn = [DType::F64, DType::I64, DType::U64].map(|dtype| self.draw(rng, dtype, false)).into_iter();
        let taken = drawn.clone().find(|args| catch(|| self.call(args)).is_ok());
        taken.unwrap_or_else(|| panic!("{}: {:?}", self.name, catch(|| self.call(&drawn.next().unwrap())).err()))
    }

    /// The function of just the operands at `chosen`, with the rest as in `args`.
    fn of<'a>(&'a self, args: &'a [Tensor], chosen: &'a [usize]) -> impl Fn(&Vec<Tensor>) -> Vec<Tensor> + Copy + 'a {
        move |given| {
            let mut args = args.to_vec();
            chosen.iter().zip(given).for_each(|(&at, value)| args[at] = value.clone());
            self.call(&args)
        }
    }

    /// Its results, with its derivatives in both modes and its batched form.
    fn with_transforms(&self, args: &[Tensor]) -> Vec<Tensor> {
        let chosen = float_positions(args);
        let (x, f) = (pick(args, &chosen), |x: &Vec<Tensor>| floats(self.of(args, &chosen)(x)));
        let mut results = self.call(args);
        if !x.is_empty() {
            let (y, dy) = jvp(f, &x, &x);
            results.extend(dy);
            results.extend(vjp(f, &x).1.call(&y));
        }
        if !args.is_empty() {
            results.extend(vmap(|args| self.call(args), &stack(&[args.to_vec(), args.to_vec()])));
        }
        results
    }
}

fn pick(tensors: &[Tensor], chosen: &[usize]) -> Vec<Tensor> {
    chosen.iter().map(|&at| tensors[at].clone()).collect()
}

fn float_positions(tensors: &[Tensor]) -> Vec<usize> {
    (0..tensors.len()).filter(|&at| tensors[at].dtype().is_float()).collect()
}

fn floats(tensors: Vec<Tensor>) -> Vec<Tensor> {
    pick(&tensors, &float_positions(&tensors))
}

fn stack(lanes: &[Vec<Tensor>]) -> Vec<Tensor> {
    (0..lanes[0].len()).map(|at| Tensor::stack(lanes.iter().map(|lane| &lane[at]).collect::<Vec<_>>(), 0)).collect()
}

fn nonempty_subsets(items: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (1..1 << items.len())
        .map(|mask| (0..items.len()).filter(|bit| mask >> bit & 1 == 1).map(|bit| items[bit]).collect())
}

fn directions(rng: &mut Rng, like: &[Tensor]) -> Vec<Tensor> {
    like.iter().map(|x| Operand::Data(x.shape().to_vec(), -1.0, 1.0).draw(rng, x.dtype(), false)).collect()
}

fn inner_product(a: &[Tensor], b: &[Tensor]) -> f64 {
    a.iter().flat_map(numbers).zip(b.iter().flat_map(numbers)).map(|(a, b)| a * b).sum()
}

/// Checks `f`'s tangent along a random direction against central differences, and returns both of those.
fn check_tangent(
    what: &str,
    rng: &mut Rng,
    f: impl Fn(&Vec<Tensor>) -> Vec<Tensor>,
    x: &Vec<Tensor>,
) -> [Vec<Tensor>; 2] {
    const STEP: f64 = 1e-6;
    let dx = directions(rng, x);
    let [ahead, behind] = [STEP, -STEP].map(|step| f(&x.zip_map(&dx, |x, dx| x + dx * step)));
    let dy = jvp(f, x, &dx).1;
    assert_all_close(what, &dy, &ahead.zip_map(&behind, |a, b| (a - b) / (2.0 * STEP)), 1e-6);
    [dx, dy]
}

fn check_derivatives(case: &Case) {
    let rng = &mut Rng::with_seed(1);
    let args = case.usual_args(rng);
    for chosen in nonempty_subsets(&float_positions(&args)).filter(|_| case.smooth) {
        let what = format!("{}, differentiated in {chosen:?}", case.name);
        let (x, f) = (pick(&args, &chosen), |x: &Vec<Tensor>| floats(case.of(&args, &chosen)(x)));
        let [dx, dy] = check_tangent(&what, rng, f, &x);
        let weights = directions(rng, &dy);
        let (forward, backward) = (inner_product(&weights, &dy), inner_product(&vjp(f, &x).1.call(&weights), &dx));
        assert!((forward - backward).abs() <= 1e-10 * forward.abs().max(1.0), "{what}: {forward} is not {backward}");
        let pull = |both: &Vec<Tensor>| vjp(f, &both[..x.len()].to_vec()).1.call(&both[x.len()..].to_vec());
        check_tangent(&format!("{what}, twice"), rng, pull, &[x.clone(), weights].concat());
    }
}

fn check_batching(case: &Case) {
    let rng = &mut Rng::with_seed(2);
    let lanes = [(); 3].map(|()| case.usual_args(rng));
    for chosen in nonempty_subsets(&(0..lanes[0].len()).collect::<Vec<_>>()) {
        let what = format!("{}, batched in {chosen:?}", case.name);
        let own = lanes.each_ref().map(|lane| pick(lane, &chosen));
        // With derivatives, whose rules use primitives that nothing else does.
        let whole = Case {
            function: Arc::new({
                let case = case.clone();
                move |args| case.with_transforms(args)
            }),
            ..case.clone()
        };
        let f = whole.of(&lanes[0], &chosen);
        let (batch, looped) = (stack(&own), stack(&own.each_ref().map(f)));
        assert_all_close(&what, &vmap(f, &batch), &looped, 1e-10);
        let none = |x: &Tensor| x.i(..0);
        assert_all_close(
            &format!("{what}, over nothing"),
            &vmap(f, &batch.map_tensors(none)),
            &looped.map_tensors(none),
            0.0,
        );
    }
}

/// Runs all the functions as one compiled program, and each eagerly.
fn check_compiled(runs: Vec<(String, Function, Vec<Tensor>)>, tolerance: f64) {
    let (functions, args): (Vec<_>, Vec<_>) = runs.iter().map(|(_, f, args)| (f.clone(), args.clone())).unzip();
    let program =
        jit(move |args: Vec<Vec<Tensor>>| functions.iter().zip(&args).map(|(f, args)| f(args)).collect::<Vec<_>>());
    let failures = runs.iter().zip(program.call(args)).filter_map(|((name, f, args), compiled)| {
        Some(format!("\n{name}: {}", first_difference(&compiled, &f(args), tolerance)?))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "compiled results differ from eager ones:{failures}");
}

fn check_compiled_transforms(cases: Vec<Case>) {
    let run = |case: Case| {
        let (name, args) = (case.name.clone(), case.usual_args(&mut Rng::with_seed(3)));
        (name, Arc::new(move |args: &[Tensor]| case.with_transforms(args)) as Function, args)
    };
    check_compiled(cases.into_iter().map(run).collect(), 1e-10);
}

/// One dtype of each kind, and then all of them.
const SOME_DTYPES: [DType; 6] = [DType::Bool, DType::I8, DType::U32, DType::BF16, DType::F32, DType::C128];
const ALL_DTYPES: [DType; 15] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128]
};

/// The cases that take `dtype`, on usual operands, and on special ones where they are defined.
fn runs_in(rng: &mut Rng, dtype: DType, cases: &[Case]) -> Vec<(String, Function, Vec<Tensor>)> {
    let mut runs = Vec::new();
    for (case, special) in cases.iter().flat_map(|case| [(case, false), (case, true)]) {
        let args = case.draw(rng, dtype, special);
        let is_defined = !special || case.total || !(dtype.is_float() || dtype.is_complex());
        if is_defined && catch(|| case.call(&args)).is_ok() {
            runs.push((format!("{} in {dtype}", case.name), case.function.clone(), args));
        }
    }
    runs
}

/// Each of these dtypes that a case's shape rule accepts must compile, and give the eager values on usual operands and
/// on special ones.
fn check_compiled_in(dtypes: &[DType], cases: &[Case]) {
    let rng = &mut Rng::with_seed(4);
    let mut total = 0;
    for &dtype in dtypes {
        let runs = runs_in(rng, dtype, cases);
        total += runs.len();
        check_compiled(runs, if matches!(dtype, DType::F16 | DType::BF16) { 3e-2 } else { 2e-5 });
    }
    assert!(total >= cases.len(), "only {total} of the cases' dtypes were accepted");
}

/// The tests of each family of the table.
macro_rules! families {
    ($($family:ident)*) => {
        fn all_cases() -> Vec<Case> {
            [$(table::$family()),*].concat()
        }

        $(mod $family {
            use super::*;

            #[test]
            fn derivatives_match_differences_and_are_adjoint() {
                table::$family().iter().for_each(check_derivatives);
            }

            #[test]
            fn batching_matches_a_loop() {
                table::$family().iter().for_each(check_batching);
            }

            #[test]
            fn compiled_values_derivatives_and_batches_match_eager() {
                plain_and_optimised(|| check_compiled_transforms(table::$family()));
            }

            #[test]
            fn compiled_values_match_eager_in_other_dtypes() {
                in_own_process(&PLAIN, || check_compiled_in(&SOME_DTYPES, &table::$family()));
            }

            #[test]
            #[ignore = "compiles the family 30 times"]
            fn compiled_values_match_eager_in_every_dtype() {
                plain_and_optimised(|| check_compiled_in(&ALL_DTYPES, &table::$family()));
            }
        })*
    };
}

families!(elementwise arranging indexing reducing windows algebra factors fourier complex layers control);
