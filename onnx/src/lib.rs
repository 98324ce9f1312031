//! ONNX models as [tracewright] functions.
//!
//! ```no_run
//! use tracewright::prelude::*;
//! use tracewright_onnx::Model;
//!
//! #[trace]
//! fn classify(model: &Model, images: &Tensor) -> tracewright::Result<Tensor> {
//!     Ok(model.forward([("pixel_values", images)])?["logits"].argmax(-1))
//! }
//! let classes = classify(&Model::load("model.onnx")?, &Tensor::zeros([8, 3, 224, 224], DType::F32))?;
//! # Ok::<(), tracewright::Error>(())
//! ```
//!
//! The repository's `docs/onnx.md` is the manual.

mod call;
mod graph;
mod load;
mod model;
mod ops;
mod port;
mod run;

pub use model::Model;
pub use port::{Dimension, Port};

/// An error for what a file should not hold, or an op cannot take.
macro_rules! invalid {
    ($($message:tt)+) => {
        tracewright::Error::new(tracewright::ErrorKind::Data, format_args!($($message)+))
    };
}
use invalid;

/// Returns such an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)+));
        }
    };
}
use ensure;

/// `error`, after the place where it happened.
fn within(place: impl std::fmt::Display, error: &tracewright::Error) -> tracewright::Error {
    tracewright::Error::new(error.kind(), format_args!("{place}: {error}"))
}

/// The manual, so that its code is tested.
#[cfg(doctest)]
#[doc = include_str!("../../docs/onnx.md")]
mod manual {}
