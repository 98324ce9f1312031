//! From a band to what runs it: code for its nests, and where each buffer lies for a tile.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{AddressTable, Runnable, memory};
use crate::base::{Array, TensorType, shape};
use crate::cpu::band::{Band, PlanStep, Stage, Tiling};
use crate::cpu::buffers::Buffers;
use crate::cpu::emit::{Emitter, Entry};
use crate::cpu::schedule::Schedule;
use crate::cpu::steps::{BufferList, Call, Kernel, Touches, distinct};
use crate::loops::Nest;
use crate::ops::Reduce;

pub(in crate::cpu) struct Tiled {
    pub tiling: Tiling,
    pub product: Option<Product>,
    /// Each with the positions of its cut in one unit, and where its buffers are.
    pub stages: Vec<(Work, usize, Vec<Pointer>)>,
    /// What each task starts its subtotals from.
    pub subtotals: Vec<(Pointer, Array)>,
    /// What each thread needs for the buffers of a tile.
    pub scratch_bytes: usize,
}

pub(in crate::cpu) struct Product {
    pub call: Call,
    pub rows_per_unit: usize,
    /// The buffers that the stages go through, with their bytes for each unit, to fetch while it multiplies.
    pub upcoming: Vec<(usize, usize)>,
}

pub(in crate::cpu) enum Work {
    Nest(Compiled),
    /// Its pointers are those of its operands, and then of its results.
    Rows(Call),
}

pub(in crate::cpu) struct Compiled {
    pub entry: Entry,
    pub nest: Arc<Nest>,
    pub schedule: Schedule,
}

/// Where a buffer would start. Of one that is not stored whole, only the part for the tile or block at hand is there.
#[derive(Clone, Copy)]
pub(in crate::cpu) enum Pointer {
    Whole(usize),
    /// Each task has so many bytes of the buffer.
    Subtotal {
        buffer: usize,
        bytes: usize,
    },
    Tile {
        offset: usize,
        unit_bytes: usize,
    },
    /// The product's result.
    Block {
        unit_bytes: usize,
    },
}

/// Gives each task of a band its own subtotals, which a step after the band combines. Also gives the bands' tilings.
pub(super) fn with_subtotals(steps: Vec<PlanStep>, buffers: &mut Buffers) -> (Vec<PlanStep>, Vec<Tiling>) {
    let mut all = Vec::new();
    let mut tilings = Vec::new();
    for mut step in steps {
        let mut totals = Vec::new();
        if let PlanStep::Band(band) = &mut step {
            let tiling = band.tiling(buffers).expect("only bands that can be tiled are made");
            tilings.push(tiling);
            for stage in band.stages.iter_mut().filter(|stage| stage.has_subtotals() && tiling.tasks > 1) {
                let Stage::Nest(nest, _) = stage else { unreachable!("only nests fold") };
                totals.extend(split_folds(Arc::make_mut(nest), tiling.tasks, buffers).into_iter().map(PlanStep::Call));
            }
        }
        all.push(step);
        all.extend(totals);
    }
    (all, tilings)
}

fn split_folds(nest: &mut Nest, tasks: usize, buffers: &mut Buffers) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    for store in &mut nest.stores {
        let Some(kind) = store.fold else { continue };
        let total = store.access.buffer;
        if !calls.iter().any(|call| call.results == [total]) {
            let ty = buffers[total].ty.clone();
            let subtotals = buffers.add(&ty.with_shape(&shape::join(&[&[tasks], &ty.shape])), None);
            let kernel = Kernel::Primitive(Arc::new(Reduce { kind, axes: [0][..].into() }));
            calls.push(Call { kernel, args: vec![buffers.whole(subtotals)], results: vec![total], types: vec![ty] });
        }
        store.access.buffer = calls.iter().find(|call| call.results == [total]).expect("it was added").args[0].buffer;
    }
    calls
}

/// For each buffer, whether only the stages of one band touch it, each within its own share, so that a tile is enough.
pub(super) fn within_tiles(steps: &[PlanStep], touched: &[BufferList], buffers: &Buffers) -> Vec<bool> {
    let mut counts = vec![0; buffers.len()];
    touched.iter().flatten().for_each(|&buffer| counts[buffer] += 1);
    let mut is_tiled = vec![false; buffers.len()];
    for step in steps {
        let PlanStep::Band(band) = step else { continue };
        for buffer in band.writes().into_iter().filter(|&buffer| counts[buffer] == 1 && buffers[buffer].home.is_none())
        {
            is_tiled[buffer] =
                band.stages.iter().all(|stage| !stage.touches(buffer) || stage.keeps_to_its_share(buffer, buffers));
        }
    }
    is_tiled
}

pub(super) fn compile(
    band: Band,
    tiling: Tiling,
    buffers: &Buffers,
    addresses: &mut AddressTable,
    emitter: &mut Emitter,
) -> Runnable {
    let Tiling { units, tile, tasks, .. } = tiling;
    if let ([Stage::Nest(nest, schedule)], None) = (&band.stages[..], &band.product)
        && tile == units
    {
        let (entry, buffers) = emitter.add(nest, schedule, None);
        return Runnable::Nest(
            Compiled { entry, nest: nest.clone(), schedule: schedule.clone() },
            addresses.list(&buffers),
        );
    }
    let unit_bytes = |buffer: usize| buffers[buffer].ty.bytes() / units;
    let of_product = band.product.as_ref().map(|(call, _)| call.results[0]);
    let touched =
        Vec::from_iter(band.stages.iter().map(|stage| distinct(stage.reads().into_iter().chain(stage.writes()))));
    let size = |buffer: usize| {
        (buffers[buffer].home.is_none() && Some(buffer) != of_product).then(|| tile * unit_bytes(buffer))
    };
    let (offsets, scratch_bytes) = memory::assign(&touched, size);
    let identities: FxHashMap<usize, Array> = band
        .subtotals()
        .map(|(access, fold)| (access.buffer, Array::scalar(fold.identity(access.dtype), access.dtype)))
        .collect();
    let pointer = |buffer: usize| match (&buffers[buffer].home, offsets.get(&buffer)) {
        (Some(_), _) if identities.contains_key(&buffer) => {
            Pointer::Subtotal { buffer, bytes: buffers[buffer].ty.bytes() / tasks }
        }
        (Some(_), _) => Pointer::Whole(buffer),
        (None, Some(&offset)) => Pointer::Tile { offset, unit_bytes: unit_bytes(buffer) },
        (None, None) => Pointer::Block { unit_bytes: unit_bytes(buffer) },
    };
    let streamed = band.stages.iter().zip(&touched).flat_map(|(stage, touched)| {
        touched
            .iter()
            .copied()
            .filter(|&buffer| matches!(pointer(buffer), Pointer::Whole(_)) && stage.keeps_to_its_share(buffer, buffers))
    });
    let upcoming = distinct(streamed).into_iter().map(|buffer| (buffer, unit_bytes(buffer))).collect();
    let compiled = |stage: &Stage| {
        let (work, own) = match stage {
            Stage::Nest(nest, schedule) => {
                let (entry, own) = emitter.add(nest, schedule, schedule.cut);
                (Work::Nest(Compiled { entry, nest: nest.clone(), schedule: schedule.clone() }), own)
            }
            Stage::Rows(call) => (
                Work::Rows(call.clone()),
                call.args.iter().map(|arg| arg.buffer).chain(call.results.iter().copied()).collect(),
            ),
        };
        (work, stage.extent() / units, own.into_iter().map(pointer).collect())
    };
    let stages = band.stages.iter().map(compiled).collect();
    let subtotals = identities.iter().map(|(&buffer, identity)| (pointer(buffer), identity.clone())).collect();
    let rows = |ty: &TensorType| ty.len() / ty.shape[ty.rank() - 1];
    let product = band.product.map(|(call, _)| Product { rows_per_unit: rows(&call.types[0]) / units, call, upcoming });
    Runnable::Tiled(Tiled { tiling, product, stages, subtotals, scratch_bytes })
}
