//! Checking the values of a tensor, in any mode.

use std::ops::RangeInclusive;
use std::panic::Location;

use super::{Mode, Tensor, bind};
use crate::base::raise;
use crate::ops::{Check, Complaint};

impl Tensor {
    /// These class labels, on condition that none is past the last class. Negative ones mark padding.
    #[track_caller]
    pub(crate) fn checked_labels(&self, op: &str, classes: usize) -> Self {
        self.checked(i128::MIN..=classes as i128 - 1, || Complaint::Value {
            before: format!("{op}: label "),
            after: format!(" is out of range for {classes} classes"),
            help: format!("use labels in 0..{classes}, and a negative one for padding"),
        })
    }

    /// This tensor of integers or bools, on condition that all its elements are `allowed`.
    #[track_caller]
    pub(crate) fn checked(&self, allowed: RangeInclusive<i128>, complaint: impl FnOnce() -> Complaint) -> Self {
        let offender = self.as_host().map(|array| Check::offender(&allowed, array));
        if offender == Some(None) {
            return self.clone();
        }
        let check = Check { allowed, complaint: complaint().into(), at: Location::caller() };
        match offender.flatten() {
            // What is being recorded may be a branch that is never taken.
            Some(offender) if !Mode::current().recording => raise(check.error(offender)),
            _ => bind(&check, &[self]),
        }
    }
}
