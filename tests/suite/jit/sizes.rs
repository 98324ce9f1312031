//! Functions whose sizes vary.

use tracewright::bucketed;
use tracewright::prelude::*;

use super::ones;
use crate::support::{in_own_process, message, value};

fn layer((x, w): (Tensor, Tensor)) -> (Tensor, Tensor) {
    let y = x.matmul(&w).gelu().standardize(-1, 1e-5);
    (y.softmax(0).transpose(), y.sum(..) + x.i((.., ..3)).sum(..))
}

#[test]
fn a_size_gives_the_same_bits_whether_it_comes_first_or_late() {
    let inputs = |rows: usize| (Key::new(1).normal([rows, 48], DType::F32), Key::new(2).normal([48, 48], DType::F32));
    let bits =
        |results: (Tensor, Tensor)| results.tensors().iter().map(|x| x.to_vec::<f32>().unwrap()).collect::<Vec<_>>();
    let varied = jit(layer);
    for rows in [1, 2, 7, 33, 300, 1, 5] {
        assert_eq!(bits(varied.call(inputs(rows))), bits(jit(layer).call(inputs(rows))), "{rows} rows");
    }
}

#[test]
fn every_size_flushes_subnormals_alike_and_leaves_eager_code_its_own() {
    let f = jit(|x: Tensor| (x.square() * 1e30).max(..));
    let tiny = |len: usize| Tensor::full([len], 1e-20, DType::F32);
    assert_eq!([2_000, 2_001, 2_002, 100_000].map(|len| value(&f.call(tiny(len)))), [0.; 4]);
    assert!(value(&tiny(100_000).square().min(..)) > 0.);
}

#[test]
fn sizes_that_keep_coming_need_no_executables() {
    let folder = tempfile::tempdir().unwrap();
    let ran = in_own_process(&[("TRACEWRIGHT_CACHE_DIR", folder.path().to_str().unwrap())], || {
        let f = jit(|x: Tensor| x.square().sum(..));
        (2_000..2_020).for_each(|len| assert_eq!(value(&f.call(ones(len))), len as f32));
        assert_eq!((f.stats().compiles, f.stats().native_executions), (20, 20));
    });
    let is_program = |entry: &std::fs::DirEntry| entry.metadata().unwrap().len() > 200;
    let programs = || folder.path().read_dir().unwrap().flatten().filter(is_program).count();
    assert!(ran.is_none() || programs() == 2, "{} programs", programs());
}

#[test]
fn buckets_bound_the_traces_and_the_results_are_cut_back() {
    let f = jit(|((x, ids), length): ((Tensor, Tensor), Tensor)| {
        let is_real = Tensor::arange(x.dim(1), DType::I64).lt(&length);
        (x.cumsum(1) + ids, is_real.select(&x + 1.0, 0.0).sum(1))
    });
    for length in [0, 1, 4, 5, 16, 17, 32] {
        let x = (Tensor::ones([2, length], DType::F32), Tensor::ones([1, length], DType::F32));
        let (running, total) = bucketed(|x, length| f.call((x.clone(), length.clone())), &x, 1, &[4, 16]);
        assert_eq!(running.to_vec::<f32>().unwrap(), (x.0.cumsum(1) + 1.0).to_vec::<f32>().unwrap());
        assert_eq!(total.to_vec::<f32>().unwrap(), [2.0 * length as f32; 2]);
    }
    assert_eq!(f.stats().traces, 3);
}

#[test]
fn buckets_on_a_device_compile_nothing_for_a_new_length_and_have_derivatives() {
    let f = jit(|x: Tensor| x.square());
    let squares = |x: &Tensor| bucketed(|x, _| (f.call(x.clone()), ()), x, 0, &[8]).0;
    let device = devices().unwrap().remove(0);
    squares(&ones(2).to_device(device));
    let y = assert_no_compiles(|| squares(&(ones(3) * 2.0).to_device(device)));
    assert_eq!(y.to_vec::<f32>().unwrap(), [4.; 3]);
    assert_eq!(grad(|x| squares(x).sum(..), &ones(3)).to_vec::<f32>().unwrap(), [2.; 3]);
}

#[test]
fn buckets_refuse_what_they_cannot_pad_or_cut() {
    let same = |x: &(Tensor, Tensor), _: &Tensor| (x.clone(), ());
    assert!(message(|| bucketed(same, &(ones(2), ones(2)), 1, &[4])).contains("no axis 1"));
    assert!(message(|| bucketed(same, &(ones(2), ones(3)), 0, &[4])).contains("f32[3], whose axis 0 is not of size 2"));
    for sizes in [&[][..], &[0], &[8, 4]] {
        assert!(message(|| bucketed(same, &(ones(2), ones(2)), 0, sizes)).contains("cannot pad to"));
    }
    assert!(message(|| bucketed(|x, _| (x.sum(..), ()), &ones(2), 0, &[4])).contains("give such results second"));
}
