//! Comparing every mode with what the `record_*.py` scripts got from NumPy and SciPy.

use tracewright::prelude::*;

/// The `F64` vector recorded under `name`.
pub fn recorded(name: &str) -> Tensor {
    let mut lines = include_str!("stored/statistics.txt").lines().chain(include_str!("stored/numerics.txt").lines());
    let line = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    let line = line.unwrap_or_else(|| panic!("{name} is not recorded"));
    Tensor::from(line.split(' ').map(|number| number.parse().unwrap()).collect::<Vec<f64>>())
}

pub type Function = fn(&[Tensor]) -> Vec<Tensor>;

/// `f` of `inputs` in each mode. Under `vmap` they are the second entry, after `neighbours`.
pub fn in_every_mode(f: Function, inputs: &Vec<Tensor>, neighbours: &[Tensor]) -> [(&'static str, Vec<Tensor>); 4] {
    let f = move |inputs: &Vec<Tensor>| f(inputs);
    let pending = lazy(|| f(inputs));
    barrier().unwrap();
    let stacked: Vec<Tensor> = neighbours.iter().zip(inputs).map(|(a, b)| Tensor::stack([a, b], 0)).collect();
    // The closure of `checkpoint` cannot read values.
    let traced = jit(move |inputs: Vec<Tensor>| checkpoint(f, &inputs)).call(inputs.clone());
    let batched = vmap(f, &stacked).map_tensors(|results| results.i(1));
    [("eager", f(inputs)), ("lazy", pending), ("traced", traced), ("batched", batched)]
}
