//! Conditions on the values of arguments, which fail in every mode.

use crate::ops::Complaint;
use crate::tensor::Tensor;

impl Tensor {
    /// Fails unless this `Bool` tensor is all true, saying for how many elements `argument` is `fault`.
    #[track_caller]
    pub(crate) fn expect_all(&self, op: &str, argument: &Tensor, fault: &str, help: &str) {
        (!self).sum(..).checked(0..=0, || Complaint::Value {
            before: format!("{op}: {} is {fault} at ", argument.ty()),
            after: " of its elements".into(),
            help: help.into(),
        });
    }

    /// Fails unless each element of this vector, which is not empty, is at least the one before it.
    #[track_caller]
    pub(super) fn expect_ascending(&self, op: &str, help: &str) {
        let steps = self.size() - 1;
        self.narrowed(0, 1, steps).ge(self.narrowed(0, 0, steps)).expect_all(op, self, "out of ascending order", help);
    }
}
