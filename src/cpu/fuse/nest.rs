//! The nest that stores one value.

use super::element::{Elements, Obstacle, Place};
use super::stored::{SHORT_FOLD, Stored, structure, terms};
use crate::base::{Dims, shape};
use crate::cpu::schedule::LONGEST_BODY;
use crate::loops::{Access, Affine, Axes, Builder, Nest, Store};
use crate::ops::{Id, Structure};

/// Where an operand's index is not affine in the nest's axes, it splits one of those or stores the operand, and starts again.
pub(super) fn storing(stored: &mut Stored, value: Id) -> Nest {
    let graph = stored.graph;
    let node = graph.producer(value).expect("inputs are stored already");
    let (source, fold, folded) = match structure(graph, node) {
        Structure::Fold(fold, axes) if terms(graph, node) > SHORT_FOLD => (node.args[0], Some(fold), axes),
        _ => (stored.before_reshapes(value), None, &[][..]),
    };
    let shape = &graph.ty(source).shape;
    // For each axis of the nest, the axis of `source` that it is a part of, and its size.
    let unsplit = Vec::from_iter(shape.iter().copied().enumerate().filter(|&(_, size)| size > 1));
    let mut axes = unsplit.clone();
    let mut may_split = true;
    loop {
        let sizes: Dims = axes.iter().map(|axis| axis.1).collect();
        let coordinate = |of: usize| {
            let parts: Dims = (0..axes.len()).filter(|&axis| axes[axis].0 == of).collect();
            Affine::flatten(&Vec::from_iter(parts.iter().copied().map(Affine::axis)), &shape::pick(&sizes, &parts))
        };
        let kept = shape::others(shape.len(), folded);
        let at = Affine::flatten(&Vec::from_iter(kept.iter().copied().map(coordinate)), &shape::pick(shape, &kept));
        let place = Place::Coordinates((0..shape.len()).map(coordinate).collect());
        let builder = Builder::default();
        let mut elements = Elements::new(stored, &builder, value, &sizes, may_split);
        let outcome = elements.element(source, &place).map(|lane| lane.stored());
        let guarded = elements.guarded;
        match outcome {
            Ok(result) => {
                let access = Access { buffer: stored.buffer(value), dtype: graph.ty(value).dtype, at };
                let reduced: Axes = (0..axes.len()).filter(|&axis| folded.contains(&axes[axis].0)).collect();
                let nest = builder.finish(sizes, reduced, vec![Store { access, value: result, fold }]);
                if guarded.is_empty() || nest.code_size() <= LONGEST_BODY {
                    return nest;
                }
                guarded.into_iter().for_each(|joined| stored.store(joined));
            }
            Err(Obstacle::Split { axis, inner }) => {
                axes[axis].1 /= inner;
                axes.insert(axis + 1, (axes[axis].0, inner));
            }
            // Its own coordinates are a single axis each, as long as none is split.
            Err(Obstacle::Store(needed)) if needed == value => {
                assert!(std::mem::take(&mut may_split), "a value can be computed at its own coordinates");
                axes.clone_from(&unsplit);
            }
            Err(Obstacle::Store(needed)) => stored.store(needed),
        }
    }
}
