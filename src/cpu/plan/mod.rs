//! A graph, ready to run: steps in a fixed order, on memory that is laid out beforehand.

mod address;
mod memory;
mod outputs;
mod print;
mod tiled;
mod verify;

use std::ops::Range;
use std::sync::Arc;

use super::band::{self, Band, PlanStep, Stage};
use super::buffers::{Buffers, Home, Operand};
use super::cluster::cluster;
use super::emit::{Code, Emitter};
use super::fuse::{Fused, Unit, fuse};
use super::order::order;
use super::schedule::{Choices, schedule};
use super::steps::{BufferList, Call, Kernel, Placed, Touches, distinct};
use super::{cost, strands};
use crate::base::{ALIGNMENT, Result, TensorType};
use crate::ir::{Form, Graph, Nested, Scan};
pub(super) use address::{AddressTable, Resolved};
use outputs::Overlap;
pub(crate) use print::explain;
pub(super) use tiled::{Compiled, Pointer, Tiled, Work};

/// Up to this many bytes, a copy is not worth sharing among threads.
const SHORT_COPY: usize = 64 << 10;
/// So many are copied in tens of microseconds even by unoptimised code.
const FEW_ELEMENTS: usize = 2048;

pub(crate) struct Plan {
    pub(super) steps: Vec<Runnable>,
    pub(super) buffers: Buffers,
    pub(super) addresses: AddressTable,
    pub(super) code: Code,
    /// The working memory that it needs.
    pub bytes: usize,
    /// Its estimated cycles, unless one of its ops is large enough to be shared among threads.
    pub(super) cycles_on_one_thread: Option<f64>,
    /// For the first outputs, whether each lies where the input at its position does.
    in_place: Vec<bool>,
}

pub(super) enum Runnable {
    /// A nest that runs whole, on the calling thread, with the positions of the addresses that it takes.
    Nest(Compiled, Range<usize>),
    /// A copy of so many adjacent bytes, too few to share among threads, between the addresses at two positions.
    Move {
        call: Call,
        bytes: usize,
        from: usize,
        to: usize,
    },
    Tiled(Tiled),
    Call(Call),
}

impl Plan {
    /// For a `Native` node of an XLA program.
    pub fn new(op: &Nested) -> Result<Self> {
        Self::of_native(op, Overlap::Fixed)
    }

    /// For a `Native` node whose caller allocates its outputs, and may give it the inputs' memory for those `is_in_place`.
    pub fn standalone(op: &Nested) -> Result<Self> {
        Self::of_native(op, Overlap::Optional)
    }

    /// Short copies do not count.
    pub(super) fn calls_kernels(&self) -> bool {
        self.steps.iter().any(|step| match step {
            Runnable::Call(Call { kernel: Kernel::Control(_, bodies), .. }) => bodies.iter().any(Self::calls_kernels),
            Runnable::Call(Call { kernel: Kernel::Copy, types, .. }) => types[0].len() > FEW_ELEMENTS,
            Runnable::Call(_) => true,
            _ => false,
        })
    }

    fn of_native(op: &Nested, overlap: Overlap) -> Result<Self> {
        let Form::Native { in_place } = op.form else { unreachable!("only native nodes have plans") };
        Self::build(&strands::split(op.body())?, vec![true; in_place], overlap)
    }

    pub(super) fn of(graph: &Graph, in_place: Vec<bool>) -> Result<Self> {
        Self::build(graph, in_place, Overlap::Fixed)
    }

    fn build(graph: &Graph, mut in_place: Vec<bool>, overlap: Overlap) -> Result<Self> {
        let Fused { mut buffers, units, outputs } = fuse(graph)?;
        let steps = scheduled(units, &mut buffers);
        let steps = cluster(steps, buffers.len(), |earlier, later, is_dependent| {
            band::merge(earlier, later, is_dependent, &buffers)
        });
        let steps = in_order(steps, &outputs, &in_place, buffers.len());
        let (mut steps, tilings) = tiled::with_subtotals(steps, &mut buffers);
        outputs::give(&mut steps, &mut buffers, outputs, &mut in_place, overlap);

        let owners = |step: &PlanStep| {
            distinct(step.reads().into_iter().chain(step.writes()).map(|buffer| buffers[buffer].owner))
        };
        let touched = Vec::from_iter(steps.iter().map(owners));
        let is_tiled = tiled::within_tiles(&steps, &touched, &buffers);
        let size =
            |buffer: usize| (buffers[buffer].home.is_none() && !is_tiled[buffer]).then(|| buffers[buffer].ty.bytes());
        let (offsets, bytes) = memory::assign(&touched, size);
        offsets.into_iter().for_each(|(buffer, offset)| buffers[buffer].home = Some(Home::Arena(offset)));
        (0..buffers.len()).for_each(|buffer| buffers[buffer].home = buffers[buffers[buffer].owner].home.clone());
        if cfg!(debug_assertions) {
            verify::verify(&steps, &buffers, bytes);
        }

        let mut addresses = AddressTable::new(&buffers);
        let mut emitter = Emitter::default();
        let mut tilings = tilings.into_iter();
        let runnable = |step: PlanStep| match step {
            PlanStep::Band(band) => {
                tiled::compile(band, tilings.next().expect("each band has one"), &buffers, &mut addresses, &mut emitter)
            }
            PlanStep::Call(call) => as_runnable(call, &mut addresses),
        };
        let steps = steps.into_iter().map(runnable).collect();
        let cycles_on_one_thread = cost::on_one_thread(graph);
        Ok(Self { cycles_on_one_thread, steps, code: emitter.finish()?, buffers, addresses, bytes, in_place })
    }

    pub fn is_in_place(&self, output: usize) -> bool {
        self.in_place.get(output) == Some(&true)
    }

    /// The working memory of plans that take turns.
    pub(super) fn bytes_for_all(plans: &[Self]) -> usize {
        plans.iter().map(|plan| plan.bytes).max().unwrap_or(0).next_multiple_of(ALIGNMENT)
    }

    /// At least as much as any step allocates besides the working memory. A kernel may copy its operands and results, to
    /// make them dense or wider.
    pub fn scratch_bytes(&self) -> usize {
        let of_call = |call: &Call| match &call.kernel {
            Kernel::Copy => 0,
            Kernel::Control(Form::Scan(Scan { carries: 0, .. }), bodies)
                if bodies[0].cycles_on_one_thread.is_some() =>
            {
                (bodies[0].bytes + bodies[0].scratch_bytes()).saturating_mul(crate::kernels::parallel::threads())
            }
            Kernel::Control(_, bodies) => bodies.iter().map(Self::scratch_bytes).max().unwrap_or(0),
            _ => {
                let lengths =
                    call.args.iter().map(|arg| arg.layout.len()).chain(call.types.iter().map(TensorType::len));
                lengths.fold(0, usize::saturating_add).saturating_mul(size_of::<f64>())
            }
        };
        let of_step = |step: &Runnable| match step {
            Runnable::Nest(..) | Runnable::Move { .. } => 0,
            Runnable::Tiled(tiled) => {
                let tiles = tiled.scratch_bytes * crate::kernels::parallel::threads();
                tiled.product.iter().map(|product| of_call(&product.call)).fold(tiles, usize::saturating_add)
            }
            Runnable::Call(call) => of_call(call),
        };
        self.steps.iter().map(of_step).max().unwrap_or(0)
    }
}

fn as_runnable(call: Call, addresses: &mut AddressTable) -> Runnable {
    match call.kernel {
        Kernel::Copy if call.types[0].bytes() <= SHORT_COPY && call.args[0].layout.is_contiguous() => {
            let from = addresses.start_of(&call.args[0]);
            Runnable::Move { bytes: call.types[0].bytes(), from, to: call.results[0], call }
        }
        _ => Runnable::Call(call),
    }
}

/// Each nest as a band of its own, after the copies that it needs.
fn scheduled(units: Vec<Placed<Unit>>, buffers: &mut Buffers) -> Vec<Placed<PlanStep>> {
    let mut steps = Vec::new();
    let mut choices = Choices::default();
    for Placed { place, step } in units {
        match step {
            Unit::Call(call) => steps.push(Placed { place, step: PlanStep::Call(call) }),
            Unit::Nest(nest) => {
                let (copies, nest, schedule) = schedule(nest, buffers, &mut choices);
                let band = Band { product: None, stages: vec![Stage::Nest(Arc::new(nest), schedule)] };
                steps.extend(
                    copies
                        .into_iter()
                        .map(PlanStep::Call)
                        .chain([PlanStep::Band(band)])
                        .map(|step| Placed { place, step }),
                );
            }
        }
    }
    steps
}

/// Each step belongs at its first op. But one that gives an output `in_place` of an input, or updates a buffer,
/// belongs after the other readers of that.
fn in_order(steps: Vec<Placed<PlanStep>>, outputs: &[Operand], in_place: &[bool], buffers: usize) -> Vec<PlanStep> {
    let reads: Vec<BufferList> = steps.iter().map(|placed| placed.step.reads()).collect();
    let mut places = Vec::from_iter(steps.iter().map(|placed| 2 * placed.place));
    let mut writers = vec![None; buffers];
    let mut last_reads = vec![0; buffers];
    for (position, placed) in steps.iter().enumerate() {
        placed.step.writes().into_iter().for_each(|buffer| writers[buffer] = Some(position));
        reads[position].iter().for_each(|&buffer| last_reads[buffer] = last_reads[buffer].max(places[position]));
    }
    let in_place = (0..in_place.len()).filter(|&input| in_place[input]).map(|input| [input, outputs[input].buffer]);
    for [old, new] in steps.iter().flat_map(|placed| placed.step.updates()).chain(in_place) {
        writers[new].into_iter().for_each(|writer| places[writer] = places[writer].max(last_reads[old] + 1));
    }
    let needs = |position: usize| {
        Vec::from_iter(
            reads[position].iter().filter_map(|&buffer| writers[buffer]).filter(|&writer| writer != position),
        )
    };
    let order = order(&places, (0..steps.len()).map(needs));
    let mut steps = Vec::from_iter(steps.into_iter().map(|placed| Some(placed.step)));
    order.into_iter().filter_map(|position| steps[position].take()).collect()
}
