//! Lazy tensors. Each thread's ops wait in a `queue`, as a path through the `trie` of the series that it has recorded
//! before. A read finds its `readout` at the end of that path, so a step that repeats builds and hashes no graph.

mod checks;
mod cuts;
mod queue;
mod readout;
mod small;
mod trie;
mod windows;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use super::Tensor;
use super::bind::AnyOp;
use super::handle::State;
use super::turned::Unturned;
use crate::base::{Array, Location, Result, TensorType, lock};
use crate::ir::{Values, refs};
use crate::ops::{Id, Primitive};
pub(super) use checks::hold_check;
pub(crate) use checks::holding_checks;
use queue::{Operand, Queue};
pub(super) use small::is_too_small;
pub(super) use windows::{defer_slice, is_worth_deferring};

type SharedQueue = Arc<Mutex<Queue>>;

thread_local! {
    static QUEUE: SharedQueue = Arc::default();
}

/// A tensor's place in a queue. `id` and `value` change only under that queue's lock.
pub(super) struct Pending {
    /// Let go once there is a value.
    queue: Mutex<Option<SharedQueue>>,
    /// The address of the queue, which names it for as long as there is no value.
    queue_address: usize,
    id: AtomicU32,
    pub value: OnceLock<Tensor>,
}

impl Pending {
    fn tensor(ty: TensorType, queue: &SharedQueue, id: Id) -> Tensor {
        let pending = Self {
            queue: Mutex::new(Some(queue.clone())),
            queue_address: Arc::as_ptr(queue).addr(),
            id: id.0.into(),
            value: OnceLock::new(),
        };
        Tensor::new(ty, State::Pending(pending))
    }

    #[inline]
    fn is_in(&self, queue: &SharedQueue) -> bool {
        self.queue_address == Arc::as_ptr(queue).addr()
    }

    #[inline]
    fn id(&self) -> Id {
        Id(self.id.load(Relaxed))
    }

    fn queue(&self) -> Option<SharedQueue> {
        lock(&self.queue).clone()
    }

    fn fulfil(&self, value: Tensor) {
        // A value that programs only pass on must not grow a chain of wrappers.
        let settled = if let State::Pending(inner) = &value.0.state { inner.value.get().cloned() } else { None };
        drop(self.value.set(settled.unwrap_or(value)));
        lock(&self.queue).take();
    }
}

/// The last tensor of a queue to go unread takes the queue's inputs with it.
impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        // The queue's thread may have the other reference. Whoever has the lock is using the queue, and will empty it.
        if let Ok(Some(queue)) = self.queue.get_mut()
            && Arc::strong_count(queue) <= 2
            && let Ok(mut queue) = queue.try_lock()
        {
            queue.clear_if_abandoned();
        }
    }
}

impl Tensor {
    #[inline]
    pub(super) fn waiting(&self) -> Option<&Pending> {
        match &self.0.state {
            State::Pending(pending) if pending.value.get().is_none() => Some(pending),
            _ => None,
        }
    }
}

/// Records `op` to be run later.
pub(super) fn defer(op: AnyOp, args: &[&Tensor], at: Location) -> Result<Values<Tensor>> {
    if args.iter().any(|arg| arg.unturned().is_some()) {
        let transposed = |&arg: &&Tensor| match arg.unturned() {
            Some(Unturned { tensor, transpose }) => defer_one(transpose, &[tensor], at),
            None => Ok(arg.clone()),
        };
        return defer(op, &refs(&args.iter().map(transposed).collect::<Result<Values<Tensor>>>()?), at);
    }
    QUEUE.with(|shared| {
        for arg in args {
            arg.check_open()?;
            // No queue waits for another, so no thread ever needs two locks.
            if arg.waiting().is_some_and(|pending| !pending.is_in(shared)) {
                compute(&[arg])?;
            }
        }
        let mut queue = lock(shared);
        let waiting = || args.iter().filter_map(|arg| arg.waiting()).map(Pending::id);
        if queue.should_cut() {
            // Another tensor's failure is not this op's.
            queue.compute_together(&Vec::from_iter(waiting()))?;
        }
        let operand =
            |&arg| Tensor::waiting(arg).map_or(Operand::Computed(arg), |pending| Operand::Waiting(pending.id()));
        let mut results = Values::new();
        queue.push(op, args.iter().map(operand), at, |ty, id| {
            let tensor = Pending::tensor(ty.clone(), shared, id);
            let handle = Arc::downgrade(&tensor.0);
            results.push(tensor);
            handle
        })?;
        Ok(results)
    })
}

/// As `defer`, for a primitive with one result.
pub(super) fn defer_one(op: &dyn Primitive, args: &[&Tensor], at: Location) -> Result<Tensor> {
    Ok(defer(AnyOp::Primitive(op), args, at)?.swap_remove(0))
}

/// The elements of `tensor`, if they are on the host, or a few steps that give no floats away from it. It stays pending.
pub(super) fn preview(tensor: &Tensor) -> Option<Array> {
    let queue = tensor.waiting().and_then(Pending::queue);
    let queue = queue.as_deref().map(lock);
    match queue.zip(tensor.waiting()) {
        Some((queue, pending)) => queue.preview(pending.id()),
        None => tensor.as_host().cloned(),
    }
}

/// Computes those of `tensors` that are pending, in one program for each thread that made any.
pub(super) fn compute(tensors: &[&Tensor]) -> Result<()> {
    for_each_queue(tensors, Queue::compute)
}

/// Computes the results of a call that ran lazily. All else that waits goes into the same program, unless that makes it
/// fail: a derivative will need it.
pub(crate) fn compute_results(results: &[&Tensor]) -> Result<()> {
    for_each_queue(&Vec::from_iter(results.iter().map(|result| result.primal())), Queue::compute_together)
}

/// Computes every pending tensor that this thread made and that something still holds.
pub(crate) fn compute_live() -> Result<()> {
    QUEUE.with(|queue| lock(queue).compute_all())
}

fn for_each_queue(tensors: &[&Tensor], compute: fn(&mut Queue, &[Id]) -> Result<()>) -> Result<()> {
    for shared in tensors.iter().filter_map(|tensor| tensor.waiting()?.queue()) {
        let mut queue = lock(&shared);
        let waiting = tensors.iter().filter_map(|tensor| tensor.waiting().filter(|pending| pending.is_in(&shared)));
        let wanted: SmallVec<[Id; 4]> = waiting.map(Pending::id).collect();
        // Another thread may have got there first.
        if !wanted.is_empty() {
            compute(&mut queue, &wanted)?;
        }
    }
    Ok(())
}
