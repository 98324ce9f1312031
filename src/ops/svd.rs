//! Singular values and vectors.

use smallvec::smallvec;

use super::bases::{Measure, all_empty, by_column, by_row, checked, for_each, inverse_unless_noise, turning, turns};
use super::jacobi::decomposed;
use super::matrices::hermitian_part;
use super::*;
use crate::base::{Array, Result, TensorType, ensure};
use crate::kernels::linalg::orthogonal;

/// Of matrices that are not wide: the values, descending, and then perhaps the left vectors and the right ones, as columns.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Svd {
    pub gives_vectors: bool,
}

impl Primitive for Svd {
    fn name(&self) -> &'static str {
        "svd"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        let [rows, columns] = checked(self.name(), a)?;
        ensure!(rows >= columns, "svd: {a} is wide");
        let vectors = self.gives_vectors.then(|| [a.clone(), for_each(a, a.dtype, &[columns, columns])]);
        Ok([for_each(a, a.dtype.real(), &[columns])].into_iter().chain(vectors.into_iter().flatten()).collect())
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].len() == 0 {
            return out.all_empty();
        }
        orthogonal::svd(args[0], self.gives_vectors).into_iter().try_for_each(|result| out.view(result))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        if types[0].len() == 0 {
            return all_empty(to, types);
        }
        let (measure, a) = Measure::of(args[0]);
        let [values, left, right] = decomposed(to, a);
        let vectors = [left, right].into_iter().filter(|_| self.gives_vectors);
        let turned = vectors.map(|basis| measure.checked(basis * by_column(turns(right), basis)));
        [measure.restored(values)].into_iter().chain(turned).collect()
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let Some(t) = tangents[0].filter(|t| t.ty().len() > 0) else { return Tangents::new() };
        let results = if self.gives_vectors { results.into() } else { t.emit(&Self { gives_vectors: true }, args) };
        let [values, left, right] = [results[0], results[1], results[2]];
        let moved = t.matmul(right);
        let shifts = (left.conj() * moved).real().sum(&[t.rank() - 2]);
        if !self.gives_vectors {
            return one(shifts);
        }
        // The Hermitian part of the change turns both bases alike, and the rest turns them apart. As for `Eigh`, the first is
        // left out between equal values.
        let within = left.adjoint().matmul(moved);
        let hermitian = hermitian_part(within);
        let [of_column, of_row] = [by_column(values, within), by_row(values, within)];
        let alike = hermitian.scaled(inverse_unless_noise(of_column - of_row, values));
        let apart = (within - hermitian).scaled(inverse_unless_noise(of_column + of_row, values));
        let mut du = left.matmul(alike + apart);
        let mut dv = right.matmul(alike - apart);
        if left.shape() != right.shape() {
            du = du + (moved - left.matmul(within)).scaled(by_column(inverse_unless_noise(values, values), t));
        }
        if t.dtype().is_complex() {
            let rates = turning(right, dv);
            du = du + left * by_column(rates, left);
            dv = dv + right * by_column(rates, right);
        }
        smallvec![Some(shifts), Some(du), Some(dv)]
    }

    fn follow_axis(&self, args: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        (axis + 2 < args[0].rank()).then_some(axis)
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}
