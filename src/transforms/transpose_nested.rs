//! Taking cotangents back through the calls, branches and loops on a tape.
//!
//! Each body is transposed for the cotangents that do arrive, so a result that nothing uses adds no zeros, and no NaN.

use super::derivative::{Derivative, DerivativeType, pack, packed_types, unpack};
use super::transpose::propagate;
use super::{chosen, count, linear_solve, transpose_while};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Scan, Scope, Stage, refs, replay};
use crate::kernels::Reduction;
use crate::ops::{Barrier, Id};

/// One for each of some values. `None` is for one that is never used.
pub(super) type Cotangents<V> = Vec<Option<Derivative<V>>>;

/// The cotangents of the operands of `op` that are not given, from those of its results.
pub(super) fn shares<S: Stage>(
    op: &Nested,
    stage: &S,
    args: Vec<Option<S::Value>>,
    arriving: Cotangents<S::Value>,
    at: Location,
) -> Result<Cotangents<S::Value>> {
    let is_known: Vec<bool> = args.iter().map(Option::is_some).collect();
    let known: Vec<S::Value> = args.into_iter().flatten().collect();
    if let Form::Pullback { batch_axes, .. } = op.form {
        return custom(op.body(), batch_axes, stage, known, arriving, at);
    }
    if let Form::LinearSolve { unknowns } = op.form {
        return custom(&linear_solve::backward_rule(op, unknowns, at)?, 0, stage, known, arriving, at);
    }
    let types = DerivativeType::of(stage, &arriving, op.body().output_types());
    if let Form::TapedWhile { carries } = op.form {
        return transpose_while::shares(op, carries, stage, known, arriving, &types, at);
    }
    if let Form::Scan(scan) = op.form {
        return ReverseScan::new(scan, op.body(), &is_known, &types, at)?.run(stage, known, arriving, at);
    }
    let known_count = known.len();
    let mut args = known;
    args.extend(pack(stage, arriving, &types, at));
    let (results, shares) = match op.form {
        Form::Call => {
            let Backward { graph, shares } = Backward::of(op.body(), &is_known, &types, at)?;
            (stage.nested(&Form::Call.with([graph]), &refs(&args), at)?.into_vec(), shares)
        }
        Form::Checkpoint => {
            let linear = &op.bodies[0];
            let recompute = &op.bodies[1];
            let seeds = is_known.len() - known_count;
            let is_residual: Vec<bool> = (0..linear.inputs().len()).map(|input| input >= seeds).collect();
            let Backward { graph, shares } = Backward::of(linear, &is_residual, &types, at)?;
            // The barrier keeps the recomputation from being merged with the forward pass, or run before it is needed.
            let mut operands = stage.primitive(&Barrier, &refs(&args), at)?.into_vec();
            let cotangents = operands.split_off(known_count);
            let residuals = replay(recompute, stage, operands)?;
            (replay(&graph, stage, residuals.into_iter().chain(cotangents))?, shares)
        }
        Form::Cond => {
            let first = Backward::of(&op.bodies[0], &is_known[1..], &types, at)?;
            let second = Backward::of(&op.bodies[1], &is_known[1..], &types, at)?;
            let shares = DerivativeType::join(&first.shares, &second.shares);
            let branches = [first.giving(&shares, at)?, second.giving(&shares, at)?];
            (stage.nested(&Form::Cond.with(branches), &refs(&args), at)?.into_vec(), shares)
        }
        form => unreachable!("a tape holds no {}", form.name()),
    };
    Ok(unpack(&mut results.into_iter(), &shares))
}

/// The transpose of a linear graph.
#[derive(Clone)]
pub(super) struct Backward {
    /// From the known inputs, and then the outputs' packed cotangents, to those of the other inputs.
    graph: Graph,
    pub shares: Vec<DerivativeType>,
}

impl Backward {
    fn of(linear: &Graph, is_known: &[bool], arriving: &[DerivativeType], at: Location) -> Result<Self> {
        linear.derived(arriving.to_vec(), || {
            let builder = Builder::default();
            let types = linear.input_types();
            let inputs: Vec<Option<Id>> =
                types.iter().zip(is_known).map(|(ty, known)| known.then(|| builder.input(ty.clone()))).collect();
            let cotangents = unpack(&mut builder.inputs(packed_types(arriving)).into_iter(), arriving);
            let found = propagate(linear, &builder, inputs.into_iter(), cotangents, at)?;
            let is_seed: Vec<bool> = is_known.iter().map(|known| !known).collect();
            let shares = DerivativeType::of(&builder, &found, chosen(&types, &is_seed));
            Ok(Self { graph: builder.finish(pack(&builder, found, &shares, at)).pruned(), shares })
        })
    }

    /// For a loop's body. The types of the `carried` cotangents are widened to hold what any step gives, since a carry may
    /// be used after some steps and not after others.
    pub fn of_step(
        body: &Graph,
        is_known: &[bool],
        carried: &mut Vec<DerivativeType>,
        entries: &[DerivativeType],
        at: Location,
    ) -> Result<Self> {
        loop {
            let step = Self::of(body, is_known, &[carried, entries].concat(), at)?;
            let joined = DerivativeType::join(carried, &step.shares);
            if joined == *carried {
                return Ok(step);
            }
            *carried = joined;
        }
    }

    pub fn run(&self, builder: &Builder, inputs: Vec<Id>) -> Result<Cotangents<Id>> {
        Ok(unpack(&mut replay(&self.graph, builder, inputs)?.into_iter(), &self.shares))
    }

    /// The graph, with its shares packed as `types`.
    fn giving(&self, types: &[DerivativeType], at: Location) -> Result<Graph> {
        Graph::build(self.graph.input_types(), |builder, inputs| {
            Ok(pack(builder, self.run(builder, inputs.to_vec())?, types, at))
        })
    }
}

/// The transpose of a linear scan: one that runs the other way.
struct ReverseScan {
    scan: Scan,
    step: Backward,
    /// How many of the known operands are sequences. The rest are constants.
    known_sequences: usize,
    /// The cotangents of the carries, as they go from step to step.
    carried: Vec<DerivativeType>,
    /// Those of the constants, summed over the steps, which are carried too.
    totals: Vec<DerivativeType>,
    /// Those of one entry of each stacked result.
    arriving_entries: Vec<DerivativeType>,
    /// Those of one entry of each sequence.
    leaving_entries: Vec<DerivativeType>,
}

impl ReverseScan {
    fn new(scan: Scan, body: &Graph, is_known: &[bool], arriving: &[DerivativeType], at: Location) -> Result<Self> {
        let (last, entries) = arriving.split_at(scan.carries);
        let mut carried = last.to_vec();
        let step = Backward::of_step(body, is_known, &mut carried, entries, at)?;
        let known_sequences = count(&is_known[scan.carries..scan.constants()]);
        let (sequences, constants) = step.shares[scan.carries..].split_at(scan.sequences - known_sequences);
        let narrow = |ty: &DerivativeType| DerivativeType { wide: false, ..ty.clone() };
        Ok(Self {
            scan,
            known_sequences,
            carried,
            totals: constants.iter().map(DerivativeType::summed).collect(),
            arriving_entries: entries.to_vec(),
            leaving_entries: sequences.iter().map(narrow).collect(),
            step,
        })
    }

    fn run<S: Stage>(
        &self,
        stage: &S,
        mut known: Vec<S::Value>,
        mut arriving: Cotangents<S::Value>,
        at: Location,
    ) -> Result<Cotangents<S::Value>> {
        let stacks = arriving.split_off(self.scan.carries);
        if self.scan.length == 0 {
            arriving.resize(self.step.shares.len(), None);
            return Ok(arriving);
        }
        let spread = |value: &S::Value, ty: &TensorType| {
            stage.compute(&[value], at, |_, x| x[0].spread(&self.scan.stacked(ty).shape))
        };
        let mut args = pack(stage, arriving, &self.carried, at);
        args.extend(pack(stage, vec![None; self.totals.len()], &self.totals, at));
        let carries = args.len();
        let constants = known.split_off(self.known_sequences);
        args.extend(known);
        for (stack, ty) in stacks.into_iter().zip(&self.arriving_entries) {
            // One bool for a whole stack is repeated for each step.
            let values = stack.into_iter().flat_map(|stack| [Some(stack.value), stack.live]).flatten();
            args.extend(values.zip(packed_types(std::slice::from_ref(ty))).map(|(value, ty)| spread(&value, &ty)));
        }
        let reversed = Scan { carries, sequences: args.len() - carries, reverse: !self.scan.reverse, ..self.scan };
        args.extend(constants);

        let mut results = stage.nested(&Form::Scan(reversed).with([self.body(at)?]), &refs(&args), at)?.into_iter();
        // The first carries get what a step gives them, of which more may be known than of what is carried.
        let firsts = unpack(&mut results, &self.carried).into_iter().zip(&self.step.shares);
        let mut shares: Cotangents<_> = firsts.map(|(share, ty)| ty.restore(share)).collect();
        let totals = unpack(&mut results, &self.totals);
        let sequences = unpack(&mut results, &self.leaving_entries);
        shares.extend(sequences.into_iter().map(|share| Some(share?.stacked(stage, at))));
        shares.extend(totals);
        Ok(shares)
    }

    fn body(&self, at: Location) -> Result<Graph> {
        let builder = Builder::default();
        let packed = |types: &[DerivativeType]| builder.inputs(packed_types(types));
        let mut known_types = self.step.graph.input_types();
        known_types
            .truncate(known_types.len() - packed_types(&[&self.carried[..], &self.arriving_entries].concat()).len());

        let carried = packed(&self.carried);
        let totals = unpack(&mut packed(&self.totals).into_iter(), &self.totals);
        let entries = builder.inputs(known_types.drain(..self.known_sequences));
        let arriving = packed(&self.arriving_entries);
        let constants = builder.inputs(known_types);

        let mut shares = self.step.run(&builder, [entries, constants, carried, arriving].concat())?;
        let terms = shares.split_off(self.carried.len() + self.leaving_entries.len());
        let leaving = shares.split_off(self.carried.len());
        let add = |(total, term): (Option<Derivative<Id>>, Option<_>)| Some(total?.plus(term?, &builder, at));
        let outputs = [
            pack(&builder, shares, &self.carried, at),
            pack(&builder, totals.into_iter().zip(terms).map(add), &self.totals, at),
            pack(&builder, leaving, &self.leaving_entries, at),
        ];
        Ok(builder.finish(outputs.concat()))
    }
}

/// Runs the user's `rule`, which takes zeros for what is unused. All that is known of it is that it treats the entries
/// of the first `batch_axes` axes apart, so its results are live for an entry if any cotangent is.
fn custom<S: Stage>(
    rule: &Graph,
    batch_axes: usize,
    stage: &S,
    mut args: Vec<S::Value>,
    arriving: Cotangents<S::Value>,
    at: Location,
) -> Result<Cotangents<S::Value>> {
    let lives: Option<Vec<S::Value>> = arriving.iter().flatten().map(|cotangent| cotangent.live.clone()).collect();
    let types = rule.types(&rule.inputs()[args.len()..]);
    args.extend(arriving.into_iter().zip(&types).map(|(cotangent, ty)| match cotangent {
        Some(cotangent) => cotangent.rounded(ty.dtype, stage, at).value,
        None => stage.zeros(ty, at),
    }));
    let shares = replay(rule, stage, args)?.into_iter();
    let Some(lives) = lives else { return Ok(shares.map(Derivative::certain).map(Some).collect()) };

    let scope = Scope::new(stage, at);
    let batch = &types[0].shape[..batch_axes];
    let by_entry = |live| {
        let live = scope.val(live);
        live.reduce(Reduction::Max, &Vec::from_iter(batch_axes..live.rank())).spread(batch)
    };
    let live = lives.into_iter().map(by_entry).reduce(|any, live| any | live).expect("a cotangent arrived");
    let masked = |share| {
        let share = scope.val(share);
        let live = if batch_axes == 0 { live } else { live.spread(&share.shape()) };
        Some(Derivative { value: live.choose(share, 0.0), live: Some(live) }.map(|value| scope.get(value)))
    };
    Ok(shares.map(masked).collect())
}
