//! The tangent or cotangent that autodiff holds for each value, and how that passes into and out of subgraphs.

use crate::base::{DType, Location, TensorType};
use crate::ir::{Scope, Stage};
use crate::ops::{Binary, Val};

/// A tangent of a value that may depend on the argument, or a cotangent of one that the result may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Derivative<V> {
    /// In the value's dtype, or in its [`accumulator`].
    pub value: V,
    /// Where that dependence holds, if only a run can tell, as around a branch: one bool, or one for each
    /// element. Elsewhere `value` is zero, and must stay so even if it is multiplied by an infinite slope.
    pub live: Option<V>,
}

/// The dtype that cotangents are summed in. With 16 bits, a sum stops growing after a few hundred terms.
pub(super) fn accumulator(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

impl<V: Clone> Derivative<V> {
    /// One that is always live.
    pub fn certain(value: V) -> Self {
        Self { value, live: None }
    }

    pub fn map<W>(self, convert: impl Fn(V) -> W) -> Derivative<W> {
        Derivative { value: convert(self.value), live: self.live.map(convert) }
    }

    pub(super) fn plus(self, other: Self, stage: &impl Stage<Value = V>, at: Location) -> Self {
        let value = stage.compute(&[&self.value, &other.value], at, |_, x| {
            let dtype = accumulator(x[0].dtype());
            x[0].convert(dtype) + x[1].convert(dtype)
        });
        let live = self.live.zip(other.live).map(|(a, b)| {
            stage.compute(&[&a, &b], at, |_, x| {
                let shape = x[usize::from(x[0].rank() == 0)].shape();
                x[0].spread(&shape).binary(Binary::Or, x[1].spread(&shape))
            })
        });
        Self { value, live }
    }

    /// From what a scan has stacked of each step's, where `live` may have one bool for each step.
    pub(super) fn stacked(self, stage: &impl Stage<Value = V>, at: Location) -> Self {
        let spread = |live| stage.compute(&[&live, &self.value], at, |_, x| x[0].spread(&x[1].shape()));
        Self { live: self.live.map(spread), ..self }
    }

    /// In `dtype`, which is that of the value that it belongs to.
    pub(super) fn rounded(self, dtype: DType, stage: &impl Stage<Value = V>, at: Location) -> Self {
        if !dtype.is_half() {
            return self;
        }
        Self { value: stage.compute(&[&self.value], at, |_, x| x[0].convert(dtype)), ..self }
    }
}

/// When a derivative is live.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Liveness {
    Never,
    Always,
    /// As one bool says.
    Whole,
    /// As a bool for each element says.
    ByElement,
}

/// All that is known of a derivative before the program runs.
#[derive(Clone, PartialEq)]
pub(super) struct DerivativeType {
    /// Of the value that it belongs to.
    pub primal: TensorType,
    pub liveness: Liveness,
    /// Whether it is in the accumulator's dtype, and that is wider.
    pub wide: bool,
}

impl DerivativeType {
    /// Those of `derivatives`, which belong to values of these types.
    pub fn of<S: Stage>(
        stage: &S,
        derivatives: &[Option<Derivative<S::Value>>],
        primals: Vec<TensorType>,
    ) -> Vec<Self> {
        let describe = |(derivative, primal): (&Option<Derivative<S::Value>>, TensorType)| {
            let Some(Derivative { value, live }) = derivative else {
                return Self { primal, liveness: Liveness::Never, wide: false };
            };
            let liveness = match live.as_ref().map(|live| stage.ty(live).rank()) {
                None => Liveness::Always,
                Some(0) => Liveness::Whole,
                Some(_) => Liveness::ByElement,
            };
            Self { wide: stage.ty(value).dtype != primal.dtype, primal, liveness }
        };
        derivatives.iter().zip(primals).map(describe).collect()
    }

    /// For each pair, the least type that can hold a derivative of either.
    pub fn join(a: &[Self], b: &[Self]) -> Vec<Self> {
        let join = |(a, b): (&Self, &Self)| Self {
            primal: a.primal.clone(),
            liveness: if a.liveness == b.liveness {
                a.liveness
            } else {
                Liveness::Whole.max(a.liveness).max(b.liveness)
            },
            wide: a.wide || b.wide,
        };
        a.iter().zip(b).map(join).collect()
    }

    /// That of a sum of many such terms.
    pub fn summed(&self) -> Self {
        Self { wide: self.primal.dtype.is_half(), ..self.clone() }
    }

    /// `derivative`, which is of this type but was packed as a more general one.
    pub fn restore<V>(&self, derivative: Option<Derivative<V>>) -> Option<Derivative<V>> {
        match self.liveness {
            Liveness::Never => None,
            Liveness::Always => derivative.map(|derivative| Derivative { live: None, ..derivative }),
            Liveness::Whole | Liveness::ByElement => derivative,
        }
    }

    fn value_type(&self) -> Option<TensorType> {
        let dtype = if self.wide { accumulator(self.primal.dtype) } else { self.primal.dtype };
        (self.liveness != Liveness::Never).then(|| TensorType { dtype, ..self.primal.clone() })
    }

    fn live_type(&self) -> Option<TensorType> {
        match self.liveness {
            Liveness::Never | Liveness::Always => None,
            Liveness::Whole => Some(TensorType::new(DType::Bool, &[])),
            Liveness::ByElement => Some(self.primal.with_dtype(DType::Bool)),
        }
    }
}

/// The types of what [`pack`] gives.
pub(super) fn packed_types(types: &[DerivativeType]) -> Vec<TensorType> {
    types.iter().flat_map(|ty| [ty.value_type(), ty.live_type()]).flatten().collect()
}

/// `derivatives` as the operands or outputs of a subgraph. Each of `types` must be able to hold its derivative.
pub(super) fn pack<S: Stage>(
    stage: &S,
    derivatives: impl IntoIterator<Item = Option<Derivative<S::Value>>>,
    types: &[DerivativeType],
    at: Location,
) -> Vec<S::Value> {
    let mut values = Vec::new();
    for (derivative, ty) in derivatives.into_iter().zip(types) {
        let Some(derivative) = derivative else {
            values.extend([ty.value_type(), ty.live_type()].iter().flatten().map(|ty| stage.zeros(ty, at)));
            continue;
        };
        let scope = Scope::new(stage, at);
        let Derivative { value, live } = derivative.map(|value| scope.val(value));
        values.extend(ty.value_type().map(|ty| scope.get(value.convert(ty.dtype))));
        values.extend(ty.live_type().map(|ty| match live {
            Some(live) => scope.get(live.spread(&ty.shape)),
            None => scope.get(Val::filled(&scope, 1.0, &ty)),
        }));
    }
    values
}

/// Undoes [`pack`], taking only as many `values` as it needs.
pub(super) fn unpack<V>(values: &mut impl Iterator<Item = V>, types: &[DerivativeType]) -> Vec<Option<Derivative<V>>> {
    let mut next = || values.next().expect("the values were packed as these types");
    let take = |ty: &DerivativeType| {
        (ty.liveness != Liveness::Never)
            .then(|| Derivative { value: next(), live: (ty.liveness > Liveness::Always).then(&mut next) })
    };
    types.iter().map(take).collect()
}
