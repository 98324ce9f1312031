//! Exact draws by rejection, with a key for each round.

use super::Key;
use crate::api::while_loop;
use crate::base::DType;
use crate::tensor::Tensor;

/// Every sampler accepts over half of its proposals, so this many rejections in a row never happen. The bound makes
/// that a matter of counting rather than of chance.
const MAX_ROUNDS: usize = 128;

impl Key {
    /// For each element that is `wanted`, the first of its `F64` proposals to be accepted; 0 for the others.
    ///
    /// `propose` makes proposals, and whether each is accepted, from two fresh tensors of uniform numbers. What an
    /// element draws does not depend on the others' parameters, nor on how many rounds they need.
    #[track_caller]
    pub(super) fn first_accepted(
        &self,
        op: &str,
        wanted: &Tensor,
        propose: impl Fn(&Tensor, &Tensor) -> (Tensor, Tensor),
    ) -> Tensor {
        let shape = wanted.shape();
        let unfinished = |(round, waiting, _): &(Tensor, Tensor, Tensor)| waiting.any(..) & round.lt(MAX_ROUNDS);
        let try_again = |(round, waiting, drawn): (Tensor, Tensor, Tensor)| {
            // This is key number `round` of a split.
            let key = Key { state: self.encrypt(&round) };
            let uniforms = key.open_unit(op, &[&[2], shape].concat(), DType::F64);
            let (proposal, is_accepted) = propose(&uniforms.i(0), &uniforms.i(1));
            let is_taken = &waiting & is_accepted;
            (round + 1, waiting ^ &is_taken, is_taken.select(proposal, drawn))
        };
        let start = (Tensor::zeros([], DType::U64), wanted.clone(), Tensor::zeros(shape, DType::F64));
        while_loop(unfinished, try_again, start).2
    }
}
