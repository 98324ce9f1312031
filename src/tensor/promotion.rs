//! Scalar promotion. Small captured values are written into a program, where XLA can fold them, until a graph comes
//! back with another value in the same place. From then on that place is a parameter.

use super::{Recording, Tensor};
use crate::base::Result;
use crate::ir::{Graph, Recent, Stage, replay};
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
        let mut constants: Vec<Option<Constant>> = captures.iter().map(as_constant).collect();
        let earlier = self.0.remove(graph.digest()).filter(|seen| seen.constants.len() == constants.len());
        for (now, before) in constants.iter_mut().zip(earlier.iter().flat_map(|seen| &seen.constants)) {
            now.take_if(|now| before.as_ref() != Some(now));
        }
        let seen =
            earlier.filter(|seen| seen.constants == constants).unwrap_or_else(|| match write_in(graph, &constants) {
                Ok(closed) => Seen { constants, closed },
                // A graph just under the limit on ops has no room for constants.
                Err(_) => Seen { constants: vec![None; captures.len()], closed: graph.clone() },
            });
        let parameters = captures.iter().zip(&seen.constants).filter(|(_, constant)| constant.is_none());
        let closed = Recording {
            graph: seen.closed.clone(),
            captures: parameters.map(|(capture, _)| capture.clone()).collect(),
        };
        self.0.insert(*graph.digest(), seen, closed.graph.op_count());
        closed
    }
}

/// What a compiled program computed is data, however small, and a view could keep much more than itself alive.
fn as_constant(capture: &Tensor) -> Option<Constant> {
    let array = capture.as_host().filter(|array| array.len() <= TINY && !array.storage().is_foreign())?;
    (array.storage().bytes().len() <= TINY * size_of::<f64>()).then(|| Constant(array.clone()))
}

#[track_caller]
fn write_in(graph: &Graph, constants: &[Option<Constant>]) -> Result<Graph> {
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
