//! Exports of the table: that they are plain StableHLO, and that they give the eager values.

use std::path::PathBuf;
use std::process::Command;

use tracewright::raw::{self, Binary, Unary};
use tracewright::{Lowered, io};

use super::*;
use crate::compare::as_real;

/// Functions with their arguments, to be exported as one.
struct Batch {
    name: String,
    runs: Vec<(String, Function, Vec<Tensor>)>,
    /// How a result differs from the eager one, if by too much.
    judge: fn(&Tensor, &Tensor) -> Option<String>,
}

impl Batch {
    fn arguments(&self) -> Vec<Tensor> {
        self.runs.iter().flat_map(|(.., args)| args.iter().map(storable)).collect()
    }

    fn lowered(&self) -> Lowered {
        let runs = self.runs.clone();
        let all = jit(move |stored: Vec<Tensor>| {
            let mut stored = stored.iter();
            let results = runs.iter().flat_map(|(_, function, likes)| {
                function(&likes.iter().map(|like| restored(stored.next().unwrap(), like.dtype())).collect::<Vec<_>>())
            });
            results.map(|result| storable(&result)).collect::<Vec<_>>()
        });
        all.lower(&self.arguments()).unwrap()
    }

    fn faults(&self, results: Vec<Tensor>) -> String {
        let mut results = results.iter();
        let mut faults = String::new();
        for (name, function, args) in &self.runs {
            for eager in function(args) {
                let fault = (self.judge)(&restored(results.next().unwrap(), eager.dtype()), &eager);
                faults.extend(fault.map(|fault| format!("\n{name}: {fault}")));
            }
        }
        assert!(results.next().is_none());
        faults
    }
}

/// In a dtype that safetensors and NumPy both have.
fn storable(x: &Tensor) -> Tensor {
    if x.dtype() == DType::BF16 { raw::bitcast(x, DType::U16) } else { as_real(x) }
}

fn restored(stored: &Tensor, dtype: DType) -> Tensor {
    match dtype {
        DType::BF16 => raw::bitcast(stored, dtype),
        DType::C64 | DType::C128 => {
            let [real, imag] = [0, 1].map(|part| stored.moveaxis(-1, 0).i(part));
            Tensor::complex(real, imag)
        }
        _ => stored.clone(),
    }
}

fn nearly(actual: &Tensor, eager: &Tensor) -> Option<String> {
    let tolerance = if matches!(eager.dtype(), DType::F16 | DType::BF16) { 3e-2 } else { 2e-5 };
    first_difference(std::slice::from_ref(actual), std::slice::from_ref(eager), tolerance)
}

fn in_dtype(dtype: DType, cases: &[Case]) -> Batch {
    let runs = runs_in(&mut Rng::with_seed(5), dtype, cases);
    Batch { name: dtype.to_string(), runs, judge: nearly }
}

/// Every case in its usual dtype, as `function` extends it.
fn whole_table(name: &str, function: fn(&Case, &[Tensor]) -> Vec<Tensor>) -> Batch {
    let run = |case: Case| {
        let args = case.usual_args(&mut Rng::with_seed(6));
        (case.name.clone(), Arc::new(move |args: &[Tensor]| function(&case, args)) as Function, args)
    };
    Batch { name: name.into(), runs: all_cases().into_iter().map(run).collect(), judge: nearly }
}

/// Both signs of every binade of normal numbers, what lies near the functions' edges, and the special values.
fn sweep(dtype: DType) -> Tensor {
    let (binades, digits) = if dtype == DType::F32 { (120, 24) } else { (1000, 53) };
    let wide = (-binades..=binades).map(|power| 1.37 * 2f64.powi(power));
    let near_one = (1..digits).flat_map(|power| [1.0 - 0.5f64.powi(power), 1.0 + 0.5f64.powi(power)]);
    let moderate = (0..1200).map(|step| f64::from(step) * 0.0251);
    let edges = [1.0, 2.0, 3.0, 88.9, 89.4, 89.5, 709.9, 710.4, 710.5, f64::INFINITY, f64::NAN];
    Tensor::from(wide.chain(near_one).chain(moderate).chain(edges).flat_map(|x| [x, -x]).collect::<Vec<_>>())
        .cast(dtype)
}

/// Within 16 roundings of the eager value, with the same infinities, NaNs and signs of zero. Subnormals may be flushed.
fn to_rounding(actual: &Tensor, eager: &Tensor) -> Option<String> {
    let (epsilon, least) = match eager.dtype() {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let agree = |a: f64, b: f64| match b {
        _ if b.is_nan() => a.is_nan(),
        _ if b == 0.0 || b.is_infinite() => a.to_bits() == b.to_bits(),
        _ => (a - b).abs() <= (16.0 * epsilon * b.abs()).max(least),
    };
    let mut pairs = numbers(actual).into_iter().zip(numbers(eager)).zip(numbers(&sweep(eager.dtype())));
    pairs.find(|&((a, b), _)| !agree(a, b)).map(|((a, b), x)| format!("{a:e} at {x:e}, not {b:e}"))
}

/// Where terms cancel, as they do near a zero, the error is that of the terms.
fn to_rounding_of_terms(actual: &Tensor, eager: &Tensor) -> Option<String> {
    let tolerance = if eager.dtype() == DType::F32 { 4e-6 } else { 8e-15 };
    first_difference(std::slice::from_ref(actual), std::slice::from_ref(eager), tolerance)
}

/// The functions that an export spells out, over their whole range.
fn functions() -> [Batch; 2] {
    use Unary::*;
    let batch = |name: &str, ops: &[Unary], judge| {
        let run = |(op, dtype): (Unary, DType)| {
            let function: Function = Arc::new(move |x| vec![raw::unary(op, &x[0])]);
            (format!("{op:?} in {dtype}"), function, vec![sweep(dtype)])
        };
        let runs = ops.iter().flat_map(|&op| [(op, DType::F32), (op, DType::F64)]).map(run).collect();
        Batch { name: name.into(), runs, judge }
    };
    [
        batch("functions", &[Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Erf, Erfc, ErfInv], to_rounding),
        batch("gammas", &[Lgamma, Digamma], to_rounding_of_terms),
    ]
}

/// What StableHLO leaves open or lacks, on both sides of each edge. All results are integers, so they must be equal.
fn edges() -> Batch {
    use DType::*;
    const INTEGERS: [DType; 8] = [I8, I16, I32, I64, U8, U16, U32, U64];
    let pairs =
        |x: Tensor| vec![x.reshape((-1, 1)).broadcast_to([x.dim(0), x.dim(0)]), x.broadcast_to([x.dim(0), x.dim(0)])];
    let mut runs = Vec::<(String, Function, Vec<Tensor>)>::new();
    let bounds = [7, 8, 15, 16, 31, 32, 63, 64].map(|power| 2f64.powi(power));
    let around = bounds.iter().flat_map(|bound| [bound * (1.0 - 1e-7), bound - 1.0, bound - 0.5, *bound, bound + 1.0]);
    let floats: Vec<f64> =
        around.chain([0.0, 0.9, 1.5, 1e300, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x]).collect();
    for (dtype, bits) in [(F16, U16), (BF16, U16), (F32, U32), (F64, U64)] {
        let casts: Function = Arc::new(|x| INTEGERS.map(|integer| raw::convert(&x[0], integer)).to_vec());
        runs.push((format!("casts of {dtype}"), casts, vec![Tensor::from(floats.clone()).cast(dtype)]));
        let ordinary = Tensor::from([0.0, -0.0, 1.0, -1.0, 2.0, f64::INFINITY, f64::NEG_INFINITY]).cast(dtype);
        let subnormal = raw::bitcast(&Tensor::from([1, 2]).cast(bits), dtype);
        let steps: Function =
            Arc::new(move |x| vec![raw::bitcast(&raw::binary(Binary::NextAfter, &x[0], &x[1]), bits)]);
        runs.push((format!("nextafter in {dtype}"), steps, pairs(raw::concat(&[&ordinary, &subnormal], 0))));
    }
    for dtype in INTEGERS {
        let width = 8 * dtype.size() as i64;
        let values = Tensor::from([0, 1, -1, 5, width - 1, width, width + 1, 1 << (width - 1), !(1 << (width - 1))]);
        let ops: Function = Arc::new(move |x| {
            let ops = [Binary::ShiftLeft, Binary::ShiftRight, Binary::Div, Binary::Rem];
            let by_literal = raw::binary(Binary::ShiftRight, &x[0], &x[0].full_like(width));
            ops.iter().map(|&op| raw::binary(op, &x[0], &x[1])).chain([by_literal]).collect()
        });
        runs.push((format!("shifts and divisions in {dtype}"), ops, pairs(values.cast(dtype))));
    }
    Batch { name: "edges".into(), runs, judge: nearly }
}

/// Matrices whose columns need no reflection, or are missing.
fn factors() -> Batch {
    let qr: Function = Arc::new(|a| a[0].qr().tensors());
    let random =
        |shape: &[usize], dtype| Operand::Data(shape.to_vec(), -2.0, 2.0).draw(&mut Rng::with_seed(7), dtype, false);
    let matrices = [
        Tensor::zeros([3, 2], DType::F32),
        Tensor::from([[-2.0, 1.0, 3.0], [0.0, 4.0, 1.0], [0.0, 0.0, -1.0]]),
        Tensor::from([[0.0, 1.0], [0.0, 2.0], [0.0, 2.0]]),
        random(&[2, 12, 7], DType::F32),
        random(&[3, 5], DType::C128),
    ];
    let runs = matrices.into_iter().map(|a| (format!("qr of {a}"), qr.clone(), vec![a])).collect();
    Batch { name: "factors".into(), runs, judge: nearly }
}

fn spelled_out() -> Vec<Batch> {
    functions().into_iter().chain([edges(), factors()]).collect()
}

#[track_caller]
fn export_plain(folder: &tempfile::TempDir, batch: &Batch) -> PathBuf {
    let lowered = batch.lowered();
    let text = lowered.stablehlo();
    let foreign = text.lines().find(|line| line.contains("\"chlo.") || line.contains("custom_call"));
    assert_eq!(foreign, None, "in {}", batch.name);
    let path = folder.path().join(&batch.name);
    io::export(&path, &lowered).unwrap();
    path
}

#[test]
fn what_exports_spell_out_has_the_eager_values() {
    let folder = tempfile::tempdir().unwrap();
    let faults = |batch: &Batch| {
        let function = io::Exported::load(export_plain(&folder, batch)).unwrap();
        batch.faults(function.call(&batch.arguments()).unwrap())
    };
    let faults: String = spelled_out().iter().map(faults).collect();
    assert!(faults.is_empty(), "exported results differ from eager ones:{faults}");
}

#[test]
#[ignore = "needs JAX"]
fn every_row_exports_to_a_portable_artifact_and_has_the_eager_values_in_jax() {
    let folder = tempfile::tempdir().unwrap();
    let mut to_run = spelled_out();
    to_run.push(whole_table("values", Case::call));
    // Compiling these too would take minutes.
    let mut to_serialize = vec![whole_table("transforms", Case::with_transforms)];
    to_serialize.extend(SOME_DTYPES.map(|dtype| in_dtype(dtype, &all_cases())));

    let paths: Vec<PathBuf> = to_run.iter().chain(&to_serialize).map(|batch| export_plain(&folder, batch)).collect();
    for (batch, path) in to_run.iter().zip(&paths) {
        io::save(path.join("arguments.safetensors"), &batch.arguments()).unwrap();
    }
    let python = std::env::var_os("TRACEWRIGHT_TEST_PYTHON").expect("set TRACEWRIGHT_TEST_PYTHON to a Python with JAX");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/check_exports.py");
    assert!(Command::new(python).args(["-B", script]).args(&paths).status().unwrap().success());
    assert!(paths.iter().all(|path| path.join("module.mlirbc").exists()));

    let faults = |(batch, path): (&Batch, &PathBuf)| {
        let results = io::read_safetensors(path.join("results.safetensors")).unwrap();
        batch.faults((0..results.len()).map(|at| results[&at.to_string()].clone()).collect())
    };
    let faults: String = to_run.iter().zip(&paths).map(faults).collect();
    assert!(faults.is_empty(), "JAX's results differ from eager ones:{faults}");
}
