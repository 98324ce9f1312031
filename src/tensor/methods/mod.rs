//! The array library: `Tensor`'s methods and operators, composed from the primitives in `raw`.
//!
//! Each method checks its arguments under its own name before it calls another, so that an error names what the user
//! called. Ops are called from loops rather than closures, which would lose the user's line.

mod activations;
mod arguments;
mod arithmetic;
mod arrange;
mod bins;
pub(crate) mod check;
mod complex;
mod conditions;
mod convolution;
mod covariance;
mod create;
mod display;
mod einsum;
mod elementwise;
#[cfg(feature = "fft")]
mod fourier;
mod index;
mod interpolate;
mod iterators;
mod join;
mod matrix;
#[cfg(feature = "ndarray")]
mod ndarrays;
pub(crate) mod operand;
mod operators;
mod pad;
mod product;
mod quantile;
mod reduce;
mod resize;
mod scaling;
mod sort;
mod unique;
mod window_options;

pub use arguments::{Axes, Axis, Keep, NewShape, Shape, TensorList, keep};
pub use index::{At, Ellipsis, NewAxis, Step, Subscript, Subscripts};
pub use operand::Operand;
pub use pad::PadMode;
pub use resize::ResizeMode;
pub use unique::Unique;
pub use window_options::{ConvOptions, Padding, PerAxis, PoolOptions};
