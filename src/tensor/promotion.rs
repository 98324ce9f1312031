//! Scalar promotion. Small captured values are written into a program, where XLA can fold them, until a graph comes
//! back with another value in the same place. From then on that place is a parameter.

use super::handle::State;
use super::{Recording, Tensor};
use crate::base::Result;
use crate::ir::{Graph, Recent, Stage, refs, replay};
use crate::ops::Constant;

/// The most elements of a value that is written into a program.
const TINY: usize = 16;

/// What has been seen of one function's graphs, by their digests.
#[derive(Default)]
pub(crate) struct Promotions(Recent<[u8; 32], Seen>);

struct Seen {
    /// For each capture, the only value it has had.
    constants: Vec<Option<Constant>>,
    closed: Graph,
}

impl Promotions {
    /// `recording` with the small captures that have never changed as constants.
    pub fn close(&mut self, Recording { graph, captures }: &Recording) -> Recording {
        let (graph, constants) = self.write_in(graph, &refs(captures));
        let parameters = captures.iter().zip(constants).filter(|(_, constant)| constant.is_none());
        Recording { graph, captures: parameters.map(|(capture, _)| capture.clone()).collect() }
    }

    /// `graph` without those of its last inputs, the `captures`, that are constants; and for each capture, its constant.
    pub(super) fn write_in(&mut self, graph: &Graph, captures: &[&Tensor]) -> (Graph, Vec<Option<Constant>>) {
        let mut constants: Vec<Option<Constant>> = captures.iter().copied().map(as_constant).collect();
        let earlier = self.0.remove(graph.digest()).filter(|seen| seen.constants.len() == constants.len());
        for (now, before) in constants.iter_mut().zip(earlier.iter().flat_map(|seen| &seen.constants)) {
            now.take_if(|now| before.as_ref() != Some(now));
        }
        let seen = earlier.filter(|seen| seen.constants == constants).unwrap_or_else(|| {
            match with_constants(graph, &constants) {
                Ok(closed) => Seen { constants, closed },
                // A graph just under the limit on ops has no room for constants.
                Err(_) => Seen { constants: vec![None; captures.len()], closed: graph.clone() },
            }
        });
        let (closed, constants) = (seen.closed.clone(), seen.constants.clone());
        self.0.insert(*graph.digest(), seen, closed.op_count());
        (closed, constants)
    }
}

/// What a compiled program computed is data, however small, and a view could keep much more than itself alive.
fn as_constant(capture: &Tensor) -> Option<Constant> {
    let array = capture.as_host().filter(|array| array.len() <= TINY)?;
    let is_computed = array.storage().is_foreign() || matches!(capture.0.state, State::Pending(_));
    (!is_computed && array.storage().bytes().len() <= TINY * size_of::<f64>()).then(|| Constant(array.clone()))
}

#[track_caller]
fn with_constants(graph: &Graph, constants: &[Option<Constant>]) -> Result<Graph> {
    let types = graph.input_types();
    let at = std::panic::Location::caller();
    let at = graph.nodes().next().map_or(at, |node| node.at);
    let values = std::iter::repeat_n(&None, types.len() - constants.len()).chain(constants);
    Graph::build([], |builder, _| {
        let input = |(ty, value): (_, &Option<Constant>)| match value {
            Some(constant) => Ok(builder.primitive(constant, &[], at)?[0]),
            None => Ok(builder.input(ty)),
        };
        replay(graph, builder, types.into_iter().zip(values).map(input).collect::<Result<Vec<_>>>()?)
    })
}
