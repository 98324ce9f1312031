//! Eigenvalues and eigenvectors of Hermitian matrices.

use smallvec::smallvec;

use super::bases::{Measure, all_empty, by_column, by_row, checked, for_each, inverse_unless_noise, turning, turns};
use super::jacobi::diagonalised;
use super::matrices::hermitian_part;
use super::*;
use crate::base::{Array, Result, TensorType};
use crate::kernels::linalg::orthogonal;

/// Of each matrix's Hermitian part: the values, ascending, and then perhaps the vectors, as columns.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Eigh {
    pub gives_vectors: bool,
}

impl Primitive for Eigh {
    fn name(&self) -> &'static str {
        "eigh"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        checked(self.name(), a)?;
        let values = for_each(a, a.dtype.real(), &[side(self.name(), a)?]);
        Ok([values].into_iter().chain(self.gives_vectors.then(|| a.clone())).collect())
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].len() == 0 {
            return out.all_empty();
        }
        orthogonal::eigh(args[0], self.gives_vectors).into_iter().try_for_each(|result| out.view(result))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        if types[0].len() == 0 {
            return all_empty(to, types);
        }
        let (measure, a) = Measure::of(hermitian_part(args[0]));
        let [values, vectors] = diagonalised(to, a);
        let vectors = self.gives_vectors.then(|| measure.checked(vectors * by_column(turns(vectors), a)));
        [measure.restored(values)].into_iter().chain(vectors).collect()
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let Some(t) = tangents[0].filter(|t| t.ty().len() > 0) else { return Tangents::new() };
        let results = if self.gives_vectors { results.into() } else { t.emit(&Self { gives_vectors: true }, args) };
        let [values, vectors] = [results[0], results[1]];
        let moved = hermitian_part(t).matmul(vectors);
        let shifts = (vectors.conj() * moved).real().sum(&[t.rank() - 2]);
        if !self.gives_vectors {
            return one(shifts);
        }
        // Vectors with equal values are taken not to mix, which is right for any function of the space that they span.
        let gaps = by_column(values, t) - by_row(values, t);
        let mut dv = vectors.matmul(vectors.adjoint().matmul(moved).scaled(inverse_unless_noise(gaps, values)));
        if t.dtype().is_complex() {
            dv = dv + vectors * by_column(turning(vectors, dv), t);
        }
        smallvec![Some(shifts), Some(dv)]
    }

    fn follow_axis(&self, args: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        (axis + 2 < args[0].rank()).then_some(axis)
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}
