//! Hamiltonian Monte Carlo on a hierarchical logistic regression.

use tracewright::prelude::*;

/// From each start, a chain of 10 transitions of 10 leapfrog steps.
pub fn hmc(starts: &Tensor, x: &Tensor, y: &Tensor, group: &Tensor, key: &Key) -> Tensor {
    let log_density = |q: &Tensor| {
        let group_effects = q.i(30) + q.i(31).exp() * q.i(10..30);
        let eta = x.matmul(q.i(..10)) + group_effects.i(group);
        (y * &eta - eta.softplus()).sum(..) - 0.5 * q.square().sum(..)
    };
    let leap = |(q, p, _, slope): (Tensor, Tensor, Tensor, Tensor), _: &Tensor| {
        let p = p + 0.02 * slope;
        let q = q + 0.04 * &p;
        let (density, slope) = value_and_grad(log_density, &q);
        ((q, p + 0.02 * &slope, density, slope), ())
    };
    let transition = |q: Tensor, key: &Key| {
        let [momentum_key, accept_key] = key.split();
        let p = momentum_key.normal([32], DType::F32).cast(DType::F64);
        let (density, slope) = value_and_grad(log_density, &q);
        let start = (q.clone(), p.clone(), density.clone(), slope);
        let (new_q, new_p, new_density, _) = scan(leap, start, &Tensor::arange(10, DType::I32)).0;
        let ratio = new_density - density - 0.5 * (new_p.square().sum(..) - p.square().sum(..));
        let q = accept_key.uniform([], DType::F32).cast(DType::F64).log().lt(ratio).select(new_q, q);
        (q.clone(), q)
    };
    let chain = |(q, key): &(Tensor, Key)| scan(transition, q.clone(), &key.split_n(10)).1;
    vmap(chain, &(starts.clone(), key.split_n(starts.dim(0))))
}
