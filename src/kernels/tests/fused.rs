//! Fused programs against the same ops run one at a time.

use super::*;
use crate::kernels::{self as eager, Arithmetic, Extent, Kernel, RowBuilder, RowValue, kernel, map, select_kernel};

/// A value of the program, with what it should be on the whole space.
type Known = (RowValue, Array);

/// A random program in the making.
struct Case {
    builder: RowBuilder,
    /// Two axes of rows and two of columns.
    shape: [usize; 4],
    size: [usize; 2],
    inputs: Vec<Array>,
    known: Vec<Known>,
    expected: Vec<Array>,
}

impl Case {
    fn new(shape: [usize; 4]) -> Self {
        let size = [shape[0] * shape[1], shape[2] * shape[3]];
        let builder = RowBuilder::new(size[0], size[1]);
        Self { builder, shape, size, inputs: Vec::new(), known: Vec::new(), expected: Vec::new() }
    }

    fn load(&mut self, rng: &mut Rng) {
        let kept = pick(rng, &[[1, 1, 1, 1], [1, 1, 1, 1], [0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]);
        let distinct: Dims = self.shape.iter().zip(kept).map(|(&size, kept)| size.pow(kept)).collect();
        let strided = some_array(rng, DType::F32, &distinct, |rng| 4.0 * rng.f64() - 2.0);
        let array = if rng.bool() { contiguous(&strided).into_owned() } else { strided };
        let array = array.broadcast(&self.shape, &[0, 1, 2, 3]);
        let value = match rng.bool() {
            true => self.builder.load(self.inputs.len(), DType::F32, &self.shape, array.strides(), 0),
            false => self.builder.array(&array),
        };
        self.known.push((value, contiguous(&array).reshape(&self.size).unwrap()));
        self.inputs.push(array);
    }

    fn any(&self, rng: &mut Rng) -> Known {
        self.known[rng.usize(self.known.len().saturating_sub(5)..self.known.len())].clone()
    }

    fn full(&self, fill: impl FnOnce(&mut Output)) -> Array {
        run(DType::F32, &self.size, fill)
    }

    fn per_row(&self, fill: impl FnOnce(&mut Output)) -> Array {
        run(DType::F32, &self.size[..1], fill).broadcast(&self.size, &[0])
    }

    fn elementwise(&mut self, rng: &mut Rng) {
        let [(a, x), (b, y), (c, z)] = [(); 3].map(|_| self.any(rng));
        let single = |table: fn(DType) -> Option<Kernel>| table(DType::F32).unwrap();
        let known = match rng.u8(..7) {
            0 => {
                let halve = single(kernel!(|x| float: x.abs().sqrt()));
                (self.builder.map(halve, &[a], DType::F32), self.full(|out| map(halve, &[&x], out)))
            }
            1 => {
                // Against zero or between equals, rounding could not change the mask.
                let less = single(kernel!(|a, b| -> bool, float: a < b));
                let select = select_kernel(DType::F32);
                let zeros = Array::from_slice(&[0f32], &[]).broadcast(&self.size, &[]);
                let (first, firsts) = self.known[0].clone();
                let zero = self.builder.array(&zeros);
                let masks = run(DType::Bool, &self.size, |out| map(less, &[&firsts, &zeros], out));
                let mask = self.builder.map(less, &[first, zero], DType::Bool);
                (
                    self.builder.map(select, &[mask, b, c], DType::F32),
                    self.full(|out| map(select, &[&masks, &y, &z], out)),
                )
            }
            2 => {
                let table = [
                    (Arithmetic::Neg, kernel!(|x| float: -x)),
                    (Arithmetic::Abs, kernel!(|x| float: x.abs())),
                    (Arithmetic::Sqrt, kernel!(|x| float: x.sqrt())),
                    (Arithmetic::Rsqrt, kernel!(|x| float: eager::math::rsqrt(x))),
                    (Arithmetic::Relu, kernel!(|x| float: eager::math::maximum(x, 0.0))),
                ];
                let (op, table) = pick(rng, &table);
                (self.builder.arithmetic(op, &[a]), self.full(|out| map(single(table), &[&x], out)))
            }
            _ => {
                let table = [
                    (Arithmetic::Add, kernel!(|a, b| float: a + b)),
                    (Arithmetic::Sub, kernel!(|a, b| float: a - b)),
                    (Arithmetic::Mul, kernel!(|a, b| float: a * b)),
                    (Arithmetic::Div, kernel!(|a, b| float: a / b)),
                ];
                let (op, table) = pick(rng, &table);
                (self.builder.arithmetic(op, &[a, b]), self.full(|out| map(single(table), &[&x, &y], out)))
            }
        };
        self.known.push(known);
    }

    fn row_wise(&mut self, rng: &mut Rng) {
        let [(a, x), (b, y)] = [(); 2].map(|_| self.any(rng));
        let known = match rng.u8(..5) {
            0 => (self.builder.softmax(a), self.full(|out| eager::softmax(&x, out))),
            1 => (self.builder.log_softmax(a), self.full(|out| eager::log_softmax(&x, out))),
            2 => (self.builder.softmax_tangent(a, b), self.full(|out| eager::softmax_tangent(&x, &y, out))),
            3 => {
                let kind = pick(rng, &[Reduction::Max, Reduction::Min]);
                (self.builder.reduce(kind, a), self.per_row(|out| eager::reduce(kind, &x, &[1], out)))
            }
            _ => {
                let (unit, scale) = self.builder.normalize(a, eager::Centre::Mean, 0.1);
                let mut scales = dirty(DType::F32, &self.size[..1]);
                let units = self.full(|out| eager::normalize(&x, eager::Centre::Mean, 0.1, out, &mut scales));
                let scales = scales.finish();
                self.known.extend([(unit, units.clone()), (scale, scales.broadcast(&self.size, &[0]))]);
                let tangents = self.full(|out| eager::normalize_tangent(&units, &scales, &y, eager::Centre::Mean, out));
                (self.builder.normalize_tangent(unit, scale, b, eager::Centre::Mean), tangents)
            }
        };
        self.known.push(known);
    }

    fn store(&mut self, rng: &mut Rng) {
        let (value, array) = self.any(rng);
        let own = self.builder.extent(value);
        let extent = Extent { rows: own.rows || rng.bool(), columns: own.columns || rng.bool() };
        self.builder.store(value, extent, self.expected.len());
        let kept = |array: Array, axis, kept| if kept { array } else { array.narrow(axis, 0, 1) };
        self.expected.push(contiguous(&kept(kept(array, 0, extent.rows), 1, extent.columns)).into_owned());
    }

    fn check(self, product: Option<[&Array; 2]>) {
        let program = self.builder.finish();
        let outputs = || {
            let mut outputs: Vec<Output> = self.expected.iter().map(|like| dirty(like.dtype(), like.shape())).collect();
            match product {
                Some([a, b]) => program.run_on_product(a, b, &self.inputs, &mut outputs),
                None => program.run(&self.inputs, &mut outputs),
            }
            outputs.into_iter().map(Output::finish)
        };
        for (actual, expected) in outputs().zip(&self.expected).filter(|(a, b)| a.bytes() != b.bytes()) {
            assert_close(&actual, &values(expected), 0.0);
        }
    }
}

fn extend(case: &mut Case, rng: &mut Rng) {
    let with_rows = rng.bool();
    for _ in 0..rng.usize(1..16) {
        match rng.u8(..8) {
            0 | 1 => case.load(rng),
            2 if with_rows => case.row_wise(rng),
            3 => case.store(rng),
            _ => case.elementwise(rng),
        }
    }
    case.store(rng);
}

#[test]
fn random_programs_give_the_bits_of_their_ops() {
    let large = [[1, 1, 3, 7001], [3, 2, 2, 1500], [40, 9, 1, 70], [50, 60, 1, 10], [9000, 1, 1, 1], [5, 20, 1, 300]];
    for_seeds(300, |rng| {
        let small = [(); 4].map(|_| pick(rng, &[1, 1, 2, 3, 5, 9]));
        let mut case = Case::new(if rng.u8(..8) == 0 { pick(rng, &large) } else { small });
        at_some_level(rng, |rng| {
            case.load(rng);
            extend(&mut case, rng);
            case.check(None);
        });
    });
}

#[test]
fn random_epilogues_give_the_bits_of_their_ops() {
    let sizes = [[1, 8, 9, 20], [1, 250, 30, 70], [1, 30, 40, 700], [40, 5, 7, 17], [1, 1, 700, 300], [3, 4, 0, 5]];
    for_seeds(36, |rng| {
        let [batch, m, k, n] = pick(rng, &sizes);
        let [a, b] =
            [[batch, m, k], [batch, k, n]].map(|shape| some_array(rng, DType::F32, &shape, |rng| rng.i8(-2..3).into()));
        at_some_level(rng, |rng| {
            let mut case = Case::new([batch, m, 1, n]);
            let product = (case.builder.product(), case.full(|out| eager::matmul(&a, &b, out)));
            case.known.push(product);
            extend(&mut case, rng);
            case.check(Some([&a, &b]));
        });
    });
}

/// The last tile of a long row is gathered if it is narrow, and read between other tasks' tiles if it is wide.
#[test]
fn an_output_overwrites_its_input_whatever_the_tiles() {
    for size in [[3, 5], [700, 70], [24, 4096 + 70], [24, 4096 + 200]] {
        let numbers: Vec<f32> = (0..size[0] * size[1]).map(|number| (number % 1000) as f32).collect();
        let inputs = [Array::from_slice(&numbers, &size)];
        let mut builder = RowBuilder::new(size[0], size[1]);
        let x = builder.load(0, DType::F32, &size, inputs[0].strides(), 0);
        let doubled = builder.arithmetic(Arithmetic::Add, &[x, x]);
        builder.store(x, Extent::FULL, 0);
        builder.store_last(doubled, 1);
        // SAFETY: the input outlives the output, and the program reads each element before it stores there.
        let mut outputs = [dirty(DType::F32, &size), unsafe { Output::within(&inputs[0], 0, &inputs[0].ty()) }];
        builder.finish().run(&inputs, &mut outputs);
        let [copy, overwritten] = outputs.map(Output::finish);
        assert_eq!(copy.data::<f32>(), numbers);
        assert!(overwritten.data::<f32>().iter().copied().eq(numbers.iter().map(|number| number * 2.0)));
    }
}

#[test]
fn positions_count_the_elements_in_order() {
    for size @ [rows, columns] in [[1, 1], [700, 9], [3, 9000]] {
        let mut case = Case::new([rows, 1, 1, columns]);
        let positions = case.builder.positions();
        case.builder.store(positions, Extent::FULL, 0);
        case.expected.push(Array::from_slice(&Vec::from_iter(0..(rows * columns) as i64), &size));
        case.check(None);
    }
}

#[test]
fn sums_count_every_element_once() {
    for [rows, columns] in [[1, 1], [7, 10], [1, 30_000], [3000, 10], [9, 4500], [300, 130]] {
        for_seeds(4, |rng| {
            at_some_level(rng, |rng| {
                let dtype = pick(rng, &[DType::F32, DType::F64]);
                let x = some_array(rng, dtype, &[rows, columns], |rng| rng.i8(-3..4).into());
                let mut case = Case::new([rows, 1, 1, columns]);
                let sum = |x: &Array, axes: &[usize], len| {
                    run(dtype, &[len], |out| eager::reduce(Reduction::Sum, x, axes, out))
                };
                let value = case.builder.array(&x);
                let first = x.narrow(1, 0, 1);
                let per_row = case.builder.array(&first.broadcast(&[rows, columns], &[0, 1]));
                case.builder.store_column_sums(value, 0);
                case.builder.store_sum(value, Extent::FULL, 1);
                case.builder.store_sum(per_row, Extent::PER_ROW, 2);
                case.expected = vec![sum(&x, &[0], columns), sum(&x, &[0, 1], 1), sum(&first, &[0, 1], 1)];
                if rng.bool() {
                    let totals = case.builder.reduce(Reduction::Sum, value);
                    case.builder.store(totals, Extent::PER_ROW, 3);
                    case.expected.push(sum(&x, &[1], rows));
                }
                case.check(None);
            });
        });
    }
}

#[test]
fn an_epilogue_sums_the_blocks_of_its_product() {
    for [batch, m, k, n] in [[1, 250, 30, 70], [1, 30, 40, 700], [40, 5, 7, 17]] {
        for_seeds(1, |rng| {
            let [a, b] = [[batch, m, k], [batch, k, n]]
                .map(|shape| some_array(rng, DType::F32, &shape, |rng| rng.i8(-2..3).into()));
            let mut case = Case::new([batch, m, 1, n]);
            let value = case.builder.product();
            let product = case.full(|out| eager::matmul(&a, &b, out));
            case.builder.store_column_sums(value, 0);
            case.builder.store_sum(value, Extent::FULL, 1);
            let sum =
                |axes: &[usize], len| run(DType::F32, &[len], |out| eager::reduce(Reduction::Sum, &product, axes, out));
            case.expected = vec![sum(&[0], n), sum(&[0, 1], 1)];
            case.check(Some([&a, &b]));
        });
    }
}

#[test]
fn a_chain_of_doubles_covers_rows_of_any_length() {
    for_seeds(40, |rng| {
        at_some_level(rng, |rng| {
            let size @ [rows, columns] = [rng.usize(1..12), rng.usize(1..200)];
            let x = some_array(rng, DType::F64, &size, |rng| rng.f64());
            let scale = some_array(rng, DType::F64, &[rows], |rng| rng.f64()).broadcast(&size, &[0]);
            let mut case = Case::new([rows, 1, 1, columns]);
            let [a, b] = [&x, &scale].map(|array| case.builder.array(array));
            let root = case.builder.arithmetic(Arithmetic::Sqrt, &[a]);
            let difference = case.builder.arithmetic(Arithmetic::Sub, &[b, root]);
            let ratio = case.builder.arithmetic(Arithmetic::Div, &[root, difference]);
            case.builder.store(ratio, Extent::FULL, 0);
            let expected = values(&x).into_iter().zip(values(&scale)).map(|(x, scale)| x.sqrt() / (scale - x.sqrt()));
            case.expected.push(array(DType::F64, &size, &expected.collect::<Vec<_>>()));
            case.check(None);
        });
    });
}
