//! Emitted code against the interpreter on random nests, and every map's body against its eager kernel.

use fastrand::Rng;

use super::*;
use crate::base::{Array, DType, Dims, Scalar, TensorType, shape};
use crate::kernels::Reduction;
use crate::loops::{Access, Affine, Axes, Builder, Kind, Lane, Shift, Store};
use crate::ops::{Binary, Bitcast, Convert, Primitive, Results, Select, Unary};

use DType::*;
const DTYPES: [DType; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];

/// Bytes on both sides of each buffer, which must stay as they are.
const MARGIN: usize = 64;

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Those that this CPU has.
fn widths() -> Vec<Width> {
    assert!(is_available(), "these tests need AVX2, and leave to make executable pages");
    [Width::Avx2].into_iter().chain(widest().filter(|&width| width != Width::Avx2)).collect()
}

/// Runs each of these `ranges` of the `ranged` axis.
fn run(
    nest: &Nest,
    widest: Width,
    vector: Option<usize>,
    ranged: Option<usize>,
    ranges: &[[usize; 2]],
    buffers: &mut [Vec<u8>],
) {
    nest.verify(&|buffer| buffers[buffer].len());
    let mut emitter = Emitter { widest, ..Emitter::default() };
    let (entry, own) = emitter.add(nest, &Schedule { vector, cut: ranged, longest_tile: None, cycles: 0.0 }, ranged);
    let code = emitter.finish().unwrap();
    let mut padded = Vec::from_iter(buffers.iter().map(|bytes| [&[0xa5; MARGIN][..], bytes, &[0xa5; MARGIN]].concat()));
    let starts = Vec::from_iter(padded.iter_mut().map(|bytes| bytes[MARGIN..].as_mut_ptr()));
    let addresses = Vec::from_iter(own.iter().map(|&buffer| starts[buffer]));
    // SAFETY: the nest has been verified against these buffers.
    ranges.iter().for_each(|&[start, end]| unsafe { code.run(entry, &addresses, start..end) });
    for (bytes, padded) in buffers.iter_mut().zip(padded) {
        assert!(padded[..MARGIN].iter().chain(&padded[MARGIN + bytes.len()..]).all(|&byte| byte == 0xa5), "{nest}");
        *bytes = padded[MARGIN..][..bytes.len()].to_vec();
    }
}

fn bytes_of(values: impl Iterator<Item = Scalar>, dtype: DType) -> Vec<u8> {
    values.flat_map(|value| Array::scalar(value, dtype).bytes().to_vec()).collect()
}

/// A random nest and its buffers, with small whole numbers, on which folds are exact in any order.
struct Drawing<'b> {
    rng: Rng,
    to: &'b Builder,
    sizes: Dims,
    buffers: Vec<Vec<u8>>,
}

impl<'b> Drawing<'b> {
    /// A dense, stepped, reversed or permuted map of some axes, into a new buffer with `spare` more elements.
    fn access(&mut self, axes: &[usize], dtype: DType, spare: usize) -> Access {
        let mut order = axes.to_vec();
        if self.rng.u8(..3) == 0 {
            self.rng.shuffle(&mut order);
        }
        let mut at = Affine::default();
        let mut len = 1;
        for &axis in order.iter().rev() {
            let step = pick(&mut self.rng, &[1, 1, 1, 1, 1, -1, 2, 3, 4, -2]) * len;
            let last = self.sizes[axis] as i64 - 1;
            at = &at + &(&Affine::axis(axis) * step).moved((-step * last).max(0));
            len += step.abs() * last;
        }
        let values = (0..len as usize + spare).map(|_| Scalar::Int(self.rng.i8(-3..4).into()));
        self.buffers.push(bytes_of(values, dtype));
        Access { buffer: self.buffers.len() - 1, dtype, at }
    }

    fn some_axes(&mut self) -> Dims {
        (0..self.sizes.len()).filter(|_| self.rng.u8(..4) > 0).collect()
    }

    fn leaf(&mut self, earlier: &[Lane<'b>]) -> Lane<'b> {
        let axes = self.some_axes();
        let dtype = pick(&mut self.rng, &DTYPES);
        match self.rng.u8(..6) {
            0 => {
                let dtype = pick(&mut self.rng, &[I32, I64]);
                Lane { to: self.to, value: self.to.index(self.access(&axes, U8, 0).at, Kind::stored(dtype)), dtype }
            }
            1 if !earlier.is_empty() => {
                let by = pick(&mut self.rng, earlier).cast(I16).cast(pick(&mut self.rng, &[I32, I64]));
                Lane::load(self.to, self.access(&axes, dtype, 7), Some(Shift { by: by.and(by.like(7)).value, most: 7 }))
            }
            _ => Lane::load(self.to, self.access(&axes, dtype, 0), None),
        }
    }

    fn op(&mut self, earlier: &[Lane<'b>]) -> Lane<'b> {
        let a = pick(&mut self.rng, earlier);
        let [b, c] = [(); 2].map(|()| pick(&mut self.rng, earlier).cast(a.dtype));
        match self.rng.u8(..8) {
            0 => pick(&mut self.rng, earlier).cast(Bool).select(a, b),
            1 => a.lt(b),
            2 => a.max(b),
            3 if !self.sizes.is_empty() => {
                let axis = self.rng.usize(..self.sizes.len().min(2));
                let bound = pick(&mut self.rng, &[1, self.sizes[axis] as i64 / 2]);
                Lane { value: self.to.case(&Affine::axis(axis), bound, a.value, b.value), ..a }
            }
            _ if a.dtype == Bool => a.xor(b),
            4 => a.cast(I8).cast(a.dtype).mul_add(b.cast(I8).cast(a.dtype), c),
            5 => Binary::Rem.body(&[a.cast(I8), b.cast(I8)]),
            _ => a.sub(b),
        }
    }
}

#[test]
fn random_nests_give_what_the_interpreter_does() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let mut sizes =
            Dims::from_iter((0..rng.usize(..4)).map(|_| pick(&mut rng, &[2, 3, 5, 8, 13, 16, 37, 71, 150])));
        while sizes.iter().product::<usize>() > 700 {
            sizes.pop();
        }
        let rank = sizes.len();
        let reduced: Dims = (0..rank).filter(|_| rng.u8(..3) == 0).collect();
        let builder = Builder::default();
        let mut drawing = Drawing { rng: rng.fork(), to: &builder, sizes: sizes.clone(), buffers: Vec::new() };
        let mut lanes = Vec::new();
        let scale = pick(&mut rng, &[1, 1, 2, 8]);
        (0..rng.usize(1..=3 * scale)).for_each(|_| lanes.push(drawing.leaf(&lanes)));
        (0..rng.usize(..8 * scale)).for_each(|_| lanes.push(drawing.op(&lanes)));
        let store = |position: usize| {
            let lane = if position == 0 { lanes[lanes.len() - 1] } else { pick(&mut rng, &lanes) };
            if reduced.is_empty() || rng.u8(..3) == 0 {
                return Store {
                    access: drawing.access(&shape::others(rank, &[]), lane.dtype, 0),
                    value: lane.stored(),
                    fold: None,
                };
            }
            let fold = pick(&mut rng, &[Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min]);
            let dtype = pick(&mut rng, &[I32, U32, I64, U64, F32, F64]);
            let access = drawing.access(&shape::others(rank, &reduced), dtype, 0);
            let bytes = &mut drawing.buffers[access.buffer];
            *bytes = bytes_of(std::iter::repeat_n(fold.identity(dtype), bytes.len() / dtype.size()), dtype);
            let term = lane.cast(I8).cast(dtype);
            Store {
                access,
                value: if position.is_multiple_of(2) { term.mul(term.like(3)) } else { term }.value,
                fold: Some(fold),
            }
        };
        let stores = Vec::from_iter((0..scale + 1).map(store));
        let buffers = drawing.buffers;
        let nest = builder.finish(sizes.clone(), Axes::from_iter(reduced), stores);

        let mut expected = buffers.clone();
        nest.interpret(&mut expected);
        let vectors = (0..rank).map(Some).chain((rank == 0).then_some(None));
        for (vector, width) in vectors.flat_map(|vector| widths().into_iter().map(move |width| (vector, width))) {
            let ranged = (rank > 0 && rng.bool()).then(|| rng.usize(..rank));
            let size = ranged.map_or(0, |axis| sizes[axis]);
            let cut = rng.usize(..=size);
            let mut actual = buffers.clone();
            run(
                &nest,
                width,
                vector,
                ranged,
                &[[cut, size], [0, cut]][..1 + usize::from(ranged.is_some())],
                &mut actual,
            );
            for Store { access, .. } in &nest.stores {
                let results = [&actual, &expected].map(|buffers| &buffers[access.buffer][..]);
                let wrong = first_difference(results, access.dtype);
                assert!(
                    wrong.is_none(),
                    "seed {seed}, {width:?} vectors along {vector:?}, ranged {ranged:?}: {access} at {wrong:?}\n{nest}"
                );
            }
        }
    }
}

fn element(bytes: &[u8], dtype: DType) -> Scalar {
    let mut out = crate::base::Output::new(dtype, &[]).unwrap();
    out.bytes_mut().copy_from_slice(bytes);
    out.finish().get(0)
}

/// Any NaN counts as the same as another.
fn first_difference(results: [&[u8]; 2], dtype: DType) -> Option<usize> {
    let [actual, expected] = results.map(|bytes| bytes.chunks(dtype.size()));
    actual
        .zip(expected)
        .position(|(a, b)| a != b && ![a, b].iter().all(|bytes| element(bytes, dtype).to_f64().is_nan()))
}

/// Landmarks, numbers of everyday sizes, and any bits.
fn operands(rng: &mut Rng, dtype: DType, count: usize) -> Vec<u8> {
    let powers = [7, 8, 15, 16, 24, 31, 32, 52, 53, 63, 64].map(|power| 2f64.powi(power));
    let landmarks = [0.0, 0.0, 0.5, 1.0, 1.0, 2.0, 3.0, 31.0, 32.0, 64.0, 88.9, 710.0, f64::INFINITY, f64::NAN];
    let one = |_| {
        let magnitude = match rng.u8(..6) {
            0 if dtype != Bool => return rng.u64(..).to_le_bytes()[..dtype.size()].to_vec(),
            1 => pick(rng, &powers) - f64::from(rng.u8(..2)),
            2 | 3 => pick(rng, &landmarks),
            _ => rng.f64() * pick(rng, &[1.0, 10.0, 1000.0]),
        };
        Array::scalar(Scalar::Float(if rng.bool() { magnitude } else { -magnitude }), dtype).bytes().to_vec()
    };
    (0..count).flat_map(one).collect()
}

/// Does nothing if `op` does not take these dtypes. With a `constant`, its last operand is one.
fn assert_body_is_kernel(rng: &mut Rng, op: &dyn Primitive, dtypes: &[DType], constant: Option<f64>) -> usize {
    const COUNT: usize = 203;
    let types = Vec::from_iter(dtypes.iter().map(|&dtype| TensorType::new(dtype, &[COUNT])));
    let Ok(results) = op.infer(&Vec::from_iter(&types)) else { return 0 };
    let dtype = results[0].dtype;
    let mut buffers = Vec::from_iter(dtypes.iter().map(|&dtype| operands(rng, dtype, COUNT)));
    let builder = Builder::default();
    let access = |buffer: usize, dtype: DType| Access { buffer, dtype, at: Affine::axis(0) };
    let mut args = Vec::from_iter(
        dtypes.iter().enumerate().map(|(buffer, &dtype)| Lane::load(&builder, access(buffer, dtype), None)),
    );
    if let Some(constant) = constant {
        let last = dtypes.len() - 1;
        args[last] = args[last].float(constant);
        buffers[last] = bytes_of(std::iter::repeat_n(Scalar::Float(constant), COUNT), dtypes[last]);
    }
    let store = Store { access: access(dtypes.len(), dtype), value: op.body(&args).stored(), fold: None };
    let nest = builder.finish([COUNT][..].into(), Axes::default(), vec![store]);

    let array = |(bytes, ty): (&Vec<u8>, &TensorType)| {
        let mut out = crate::base::Output::new(ty.dtype, &ty.shape).unwrap();
        out.bytes_mut().copy_from_slice(bytes);
        out.finish()
    };
    let arrays = Vec::from_iter(buffers.iter().zip(&types).map(array));
    let mut out = Results::new(&results);
    op.eval(&Vec::from_iter(&arrays), &mut out).unwrap();
    let expected = out.finish().next().unwrap();
    buffers.push(vec![0; results[0].bytes()]);
    for width in widths() {
        run(&nest, width, Some(0), None, &[[0, 0]], &mut buffers);
        let actual = &buffers[dtypes.len()];
        if let Some(at) = first_difference([actual, expected.bytes()], dtype) {
            let operands = Vec::from_iter(arrays.iter().map(|array| array.get(at)));
            let actual = element(&actual[at * dtype.size()..][..dtype.size()], dtype);
            panic!("{op:?} of {dtypes:?} {operands:?} gives {actual} on {width:?}, not {}", expected.get(at));
        }
    }
    1
}

#[test]
fn every_body_gives_the_bits_of_its_kernel() {
    let rng = &mut Rng::with_seed(0);
    let numbers = [0.0, -0.0, 1.0, 4.0, 7.0, 33.0, -128.0, 1e9 + 7.0, 2f64.powi(31), 9e18];
    let constants: [_; 12] = std::array::from_fn(|position| numbers.get(position).copied());
    let mut checked = 0;
    for dtype in DTYPES {
        for op in Unary::ALL {
            checked += assert_body_is_kernel(rng, op, &[dtype], None);
        }
        for (op, constant) in Binary::ALL.iter().flat_map(|op| constants.map(|constant| (op, constant))) {
            checked += assert_body_is_kernel(rng, op, &[dtype; 2], constant);
        }
        checked += assert_body_is_kernel(rng, &Select, &[Bool, dtype, dtype], None);
        for to in DTYPES {
            checked += assert_body_is_kernel(rng, &Convert(to), &[dtype], None);
            checked += assert_body_is_kernel(rng, &Bitcast(to), &[dtype], None);
        }
    }
    assert!(checked > 1500, "{checked}");
}
