//! A program's code as one plan of the loop compiler, which is called with no XLA executable around it.

use std::time::Instant;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::run::Inputs;
use crate::base::{Array, Output, Result};
use crate::compile::headroom::Headroom;
use crate::compile::{Counters, Event};
use crate::cpu::Plan;
use crate::ir::{Graph, Nested};
use crate::kernels::flushing_subnormals;
use crate::ops::Id;
use crate::runtime::{Data, Input};

pub(super) struct DirectCode {
    native: Nested,
    /// For each of its operands, the position among the program's inputs.
    operands: Vec<usize>,
    /// For each of the program's results, the position among its own.
    results: Vec<usize>,
    plan: OnceCell<Plan>,
}

impl DirectCode {
    /// `graph` is one `Native` node, which takes all of its inputs and gives its outputs. So the inputs are its first values.
    pub fn new(graph: &Graph) -> Self {
        let node = graph.node(0);
        let positions = |values: &[Id], first: usize| values.iter().map(|value| value.index() - first).collect();
        Self {
            native: node.op.nested().expect("the node is native").clone(),
            operands: positions(&node.args, 0),
            results: positions(graph.outputs(), node.result().index()),
            plan: OnceCell::new(),
        }
    }

    #[inline]
    pub fn plan(&self, counters: &Counters) -> Result<&Plan> {
        self.plan.get_or_try_init(|| {
            let started = Instant::now();
            let plan = Plan::standalone(&self.native)?;
            counters.count(Event::Compile);
            counters.spent(Event::Compile, started.elapsed());
            Ok(plan)
        })
    }

    /// With a `headroom`, offered inputs are overwritten only if memory will not run out half-way.
    pub fn launch(
        &self,
        inputs: &mut Inputs,
        headroom: Option<&Headroom>,
        counters: &Counters,
        each_result: &mut dyn FnMut(Data),
    ) -> Result<()> {
        let plan = self.plan(counters)?;
        let most_bytes = || Ok(plan.bytes.saturating_add(plan.scratch_bytes()));
        let may_overwrite = headroom.map_or(Ok(true), |headroom| headroom.is_there(most_bytes))?;
        let body = self.native.body();
        let mut outputs = SmallVec::<[Output; 4]>::new();
        let mut overwritten = SmallVec::<[Option<Array>; 4]>::new();
        for (position, &output) in body.outputs().iter().enumerate() {
            let ty = body.ty(output);
            let spent = match (may_overwrite && plan.is_in_place(position)).then(|| &inputs[self.operands[position]]) {
                Some(Input::Offered(data)) => data.overwritable(),
                _ => None,
            };
            outputs.push(match spent {
                // SAFETY: the input outlives the run, nothing else views its memory, and the plan expects the overlap.
                Some(array) => unsafe { Output::within(array, 0, ty) },
                None => Output::new(ty.dtype, &ty.shape)?,
            });
            overwritten.push(spent.cloned());
        }
        let mut operands = SmallVec::<[&Array; 16]>::new();
        for &position in &self.operands {
            operands.push(inputs[position].data().dense()?);
        }
        counters.count(Event::NativeExecution);
        let outcome = flushing_subnormals(|| plan.run(operands, &mut outputs));
        for (&position, _) in self.operands.iter().zip(&overwritten).filter(|(_, array)| array.is_some()) {
            if let Input::Offered(data) = &mut inputs[position] {
                data.mark_donated();
            }
        }
        outcome?;
        let mut arrays = overwritten;
        for (array, output) in arrays.iter_mut().zip(outputs) {
            array.get_or_insert_with(|| output.finish());
        }
        let mut take = |position: usize| arrays[position].take().expect("the results are distinct");
        self.results.iter().for_each(|&position| each_result(Data::host(take(position))));
        Ok(())
    }
}
