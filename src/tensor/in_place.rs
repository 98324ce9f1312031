//! Updating a part of a tensor that its owner is about to replace. Compiled programs do that in place by donation; this
//! does it for eager code.

use smallvec::SmallVec;

use super::{Mode, Tensor, bind};
use crate::base::{Array, OrRaise, Output};
use crate::ops::{Primitive, Results, Structure};

impl Tensor {
    /// Replaces this tensor with the result of an update of it, whose other operands are `rest`.
    #[track_caller]
    pub(crate) fn update(&mut self, op: &dyn Primitive, rest: &[&Self]) {
        debug_assert!(matches!(op.structure(), Structure::Update));
        let operands = rest.iter().map(|operand| operand.as_host()).collect::<Option<SmallVec<[&Array; 2]>>>();
        let (Some(operands), Some(own)) = (operands, self.overwritable()) else {
            *self = bind(op, &[&[&*self], rest].concat());
            return;
        };
        let types = op.infer(&Vec::from_iter([&*self].iter().chain(rest).map(|operand| operand.ty()))).or_raise();
        // SAFETY: nothing else views the memory, and an update expects that its result may be its first operand.
        let mut outputs = [unsafe { Output::within(&own, 0, self.ty()) }];
        op.eval(&[&[&own], &operands[..]].concat(), &mut Results::over(&types, &mut outputs)).or_raise();
        // A new handle has no copy of the old elements on a device.
        *self = Self::from_array(own);
    }

    /// The memory, if ops run at once and nothing else can see it.
    fn overwritable(&mut self) -> Option<Array> {
        let mode = Mode::current();
        let is_eager = mode.depth == 0 && !mode.lazy && !mode.check_nans;
        self.unshared().filter(|_| is_eager)?.overwritable().cloned()
    }
}
