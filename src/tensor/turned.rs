//! Large operands that are transposed views, as weights in another library's layout are. A program takes row-major
//! inputs, so it is given what they are views of, and transposes that itself. It would otherwise keep a copy of each.

use smallvec::SmallVec;

use super::{Argument, Tensor};
use crate::base::{Array, Placement, Result, config, shape};
use crate::compile::Donation;
use crate::ir::{Graph, Stage, replay};
use crate::ops::Transpose;

/// The copy of a smaller operand does no harm.
const LEAST_BYTES: usize = 32 << 10;

/// A tensor's elements in the order of its memory.
pub(super) struct Unturned {
    pub tensor: Tensor,
    /// Gives the view back.
    pub transpose: Transpose,
}

/// The operands of a program that its first caller had as such views, by their positions.
pub(super) struct TurnedOperands(Vec<(usize, Transpose)>);

impl Tensor {
    /// What this tensor is a transpose of, if it is large and that is row-major. It is made once, so that a program's
    /// buffer over it is too.
    #[inline]
    pub(super) fn unturned(&self) -> Option<&Unturned> {
        if let Some(unturned) = self.0.unturned.get() {
            return Some(unturned);
        }
        let view = self
            .as_host()
            .filter(|view| view.rank() > 1 && self.ty().bytes() >= LEAST_BYTES && !view.is_contiguous())?;
        let order = view.memory_order();
        let stored = Some(view.permute(&order)).filter(Array::is_contiguous)?;
        let make =
            || Box::new(Unturned { tensor: Self::from_array(stored), transpose: Transpose(shape::invert(&order)) });
        Some(self.0.unturned.get_or_init(make))
    }
}

impl TurnedOperands {
    /// Of the `operands` that `graph` takes, those that the caller keeps and that it does not return. One that is replaced
    /// would come back row-major.
    pub fn among<'t>(
        graph: &Graph,
        operands: impl Iterator<Item = (usize, &'t Tensor)>,
        donations: &[Donation],
    ) -> Option<Self> {
        // XLA's own products are slower on a transposed operand.
        let is_on_host = graph.inputs().iter().all(|&input| graph.ty(input).placement == Placement::Host);
        config().ok().filter(|config| config.native && config.kernels && is_on_host)?;
        let turned = |(position, operand): (usize, &Tensor)| {
            let is_kept = matches!(donations.get(position), None | Some(Donation::Never | Donation::Possible));
            let transpose = operand.unturned().filter(|_| is_kept)?.transpose.clone();
            (!graph.outputs().contains(&graph.inputs()[position])).then_some((position, transpose))
        };
        Some(Self(operands.filter_map(turned).collect())).filter(|turned| !turned.0.is_empty())
    }

    /// `graph` and its `donations`, for the tensors that these operands are views of.
    pub fn rewrite(&self, graph: &Graph, donations: &[Donation]) -> Result<(Graph, Vec<Donation>)> {
        let at = graph.nodes().next().map_or(std::panic::Location::caller(), |node| node.at);
        let mut types = graph.input_types();
        let mut donations = donations.to_vec();
        for (position, Transpose(order)) in &self.0 {
            types[*position].shape = shape::pick(&types[*position].shape, &shape::invert(order));
            donations.get_mut(*position).into_iter().for_each(|donation| *donation = Donation::Never);
        }
        let graph = Graph::build(types, |builder, inputs| {
            let mut views = inputs.to_vec();
            for (position, transpose) in &self.0 {
                views[*position] = builder.primitive(transpose, &[&inputs[*position]], at)?[0];
            }
            replay(graph, builder, views)
        });
        Ok((graph?, donations))
    }

    /// Whether a caller has the same views. The captures never change.
    pub fn are_among(&self, args: &[Argument]) -> bool {
        self.0.iter().all(|(position, transpose)| {
            args.get(*position).is_none_or(|arg| arg.tensor().unturned().is_some_and(|own| own.transpose == *transpose))
        })
    }

    /// The operands of the rewritten graph, if these views `are_among` the arguments.
    pub fn unturn<'a>(&self, args: &'a mut [Argument], captures: &'a [Tensor]) -> SmallVec<[Argument<'a>; 16]> {
        let mut positions = self.0.iter().map(|&(position, _)| position).peekable();
        let operands = args.iter_mut().map(Argument::reborrow).chain(captures.iter().map(Argument::Shared));
        let unturn = |(position, operand): (usize, Argument<'a>)| {
            if positions.next_if_eq(&position).is_none() {
                return operand;
            }
            let view: &Tensor = match operand {
                Argument::Shared(tensor) => tensor,
                Argument::Donatable(tensor) => tensor,
            };
            Argument::Shared(&view.unturned().expect("it is such a view").tensor)
        };
        operands.enumerate().map(unturn).collect()
    }
}
