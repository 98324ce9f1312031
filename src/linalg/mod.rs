//! Linear algebra, as `Tensor` methods. Matrices are the last two axes, and 16-bit floats are computed in `F32`.

mod determinant;
mod exponential;
#[cfg(feature = "linalg")]
mod factors;
#[cfg(feature = "linalg")]
mod least_squares;
#[cfg(feature = "linalg")]
mod norms;
mod solve;
mod system;

#[cfg(feature = "linalg")]
pub use norms::MatrixNorm;
