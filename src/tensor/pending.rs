//! Lazy tensors: a reference-counted DAG of ops that have not run. It becomes a graph when a value is needed.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, Weak};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::handle::{Inner, State};
use super::{Promotions, Recording, Tensor, backlog, execute};
use crate::base::{Array, Location, Result, TensorType, lock};
use crate::compile::Counters;
use crate::ir::{Builder, Interpreter, Op, Stage, Values, refs};
use crate::ops::{Id, Ids};

/// The step that makes a tensor, until the tensor is computed.
pub(super) struct Pending(Mutex<Option<Arc<PendingStep>>>);

struct PendingStep {
    /// Steps are numbered in the order they were made, which is an order they can run in.
    serial: u64,
    op: Op,
    args: SmallVec<[Tensor; 2]>,
    results: SmallVec<[Weak<Inner>; 1]>,
    at: Location,
}

impl Pending {
    fn step(&self) -> MutexGuard<'_, Option<Arc<PendingStep>>> {
        lock(&self.0)
    }
}

impl Tensor {
    fn step(&self) -> Option<Arc<PendingStep>> {
        if let State::Pending(pending, _) = &self.0.state { pending.step().clone() } else { None }
    }

    /// The computed tensor itself, so that a value that programs only pass on does not grow a chain of wrappers.
    fn settled(self) -> Self {
        match &self.0.state {
            State::Pending(_, value) => value.get().cloned().unwrap_or(self),
            _ => self,
        }
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// With a list, since a long chain would overflow the stack.
impl Drop for PendingStep {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.args);
        while let Some(tensor) = orphans.pop() {
            if let Some(Inner { state: State::Pending(pending, _), .. }) = Arc::into_inner(tensor.0)
                && let Some(mut step) = pending.step().take().and_then(Arc::into_inner)
            {
                orphans.append(&mut step.args);
            }
        }
    }
}

/// Records `op` to be run later.
pub(super) fn defer(op: Op, args: &[&Tensor], at: Location) -> Result<Values<Tensor>> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let arg_types: SmallVec<[&TensorType; 4]> = args.iter().map(|arg| arg.ty()).collect();
    let types = op.infer(&arg_types)?;
    let signature = FxBuildHasher.hash_one((op.name(), &types[..], at.line(), at.column()));
    let weight = op.nested().map_or(1, |op| op.bodies.iter().map(|body| body.op_count()).sum());
    if backlog::should_cut(signature, weight) {
        compute_live()?;
    }
    let waiting = |ty| Tensor::new(ty, State::Pending(Pending(Mutex::new(None)), OnceLock::new()));
    let tensors: Values<Tensor> = types.into_iter().map(waiting).collect();
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    let results = tensors.iter().map(|tensor| Arc::downgrade(&tensor.0)).collect();
    let step = Arc::new(PendingStep { serial, op, args: args.iter().copied().cloned().collect(), results, at });
    for tensor in &tensors {
        let State::Pending(pending, _) = &tensor.0.state else { unreachable!("made above") };
        *pending.step() = Some(step.clone());
    }
    backlog::add(&step.results, weight);
    Ok(tensors)
}

/// The elements of `tensor`, if they are on the host, or a few steps that give no floats away from it. It stays pending.
pub(super) fn preview(tensor: &Tensor) -> Option<Array> {
    const MOST_STEPS: usize = 32;
    fn within(tensor: &Tensor, steps_left: &mut usize) -> Option<Array> {
        let Some(step) = tensor.step() else { return tensor.as_host().cloned() };
        *steps_left = steps_left.checked_sub(1)?;
        let is_light = step.op.nested().is_none() && step.results.len() == 1 && !tensor.dtype().is_float();
        if !is_light {
            return None;
        }
        let args = step.args.iter().map(|arg| within(arg, steps_left)).collect::<Option<Vec<Array>>>()?;
        Interpreter::default().apply(&step.op, &refs(&args), step.at).ok()?.pop()
    }
    within(tensor, &mut { MOST_STEPS })
}

/// Computes those of `tensors` that are pending, in one program.
pub(super) fn compute(tensors: &[&Tensor]) -> Result<()> {
    flush(tensors.iter().filter(|tensor| tensor.is_pending()).map(|&tensor| tensor.clone()).collect())
}

/// Computes every pending tensor that this thread made and that something still holds.
pub(crate) fn compute_live() -> Result<()> {
    flush(backlog::tensors()).inspect(|()| backlog::forget_computed())
}

/// Runs the steps that `roots` need, and keeps each value on the way that anything but those steps holds.
fn flush(roots: Vec<Tensor>) -> Result<()> {
    static PROMOTIONS: LazyLock<Mutex<Promotions>> = LazyLock::new(Mutex::default);
    static COUNTERS: LazyLock<Arc<Counters>> = LazyLock::new(|| Counters::named("lazy"));
    let (recording, live) = gather(roots)?;
    if live.is_empty() {
        return Ok(());
    }
    let Recording { graph, captures } = lock(&PROMOTIONS).close(&recording);
    for (tensor, result) in live.iter().zip(execute::graph(&graph, &captures, &COUNTERS)?) {
        let State::Pending(pending, value) = &tensor.0.state else { unreachable!("only pending tensors are outputs") };
        // Another thread may have got there first, with an equal value.
        drop(value.set(result.settled()));
        let step = pending.step().take();
        drop(step);
    }
    backlog::forget_computed();
    Ok(())
}

/// The graph of the steps behind `roots`, and the tensors that are its outputs.
fn gather(mut unvisited: Vec<Tensor>) -> Result<(Recording, Vec<Tensor>)> {
    let mut steps: IndexMap<u64, Arc<PendingStep>, FxBuildHasher> = IndexMap::default();
    let mut uses: FxHashMap<usize, usize> = FxHashMap::default();
    while let Some(tensor) = unvisited.pop() {
        if let Some(step) = tensor.step().filter(|step| !steps.contains_key(&step.serial)) {
            step.args.iter().for_each(|arg| *uses.entry(arg.address()).or_default() += 1);
            unvisited.extend(step.args.iter().cloned());
            steps.insert(step.serial, step);
        }
    }
    steps.sort_unstable_keys();
    let (builder, mut ids) = (Builder::default(), FxHashMap::<usize, Id>::default());
    let mut captures = Vec::new();
    let mut outputs = Vec::new();
    let mut live = Vec::new();
    for step in steps.values() {
        let mut value = |arg: &Tensor| {
            *ids.entry(arg.address()).or_insert_with(|| {
                captures.push(arg.clone());
                builder.input(arg.ty().clone())
            })
        };
        let args: Ids = step.args.iter().map(&mut value).collect();
        for (result, id) in step.results.iter().zip(builder.push(step.op.clone(), args, step.at)?) {
            let address = result.as_ptr().addr();
            ids.insert(address, id);
            if result.strong_count() > uses.get(&address).copied().unwrap_or(0)
                && let Some(tensor) = result.upgrade().map(Tensor).filter(Tensor::is_pending)
            {
                outputs.push(id);
                live.push(tensor);
            }
        }
    }
    Ok((Recording { graph: builder.finish(outputs), captures }, live))
}
