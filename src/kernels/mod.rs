//! Native CPU kernels, for eager ops and for calls out of compiled programs.
//!
//! Callers have checked shapes and dtypes. Inputs may be any strided view, and every element of an output is written.
//! How work is split never changes the order of arithmetic, so results are the same bits on any number of threads.

pub(crate) mod elementwise;
mod layout;
pub(crate) mod math;
mod movement;
mod number;
pub(crate) mod parallel;
mod scratch;
mod simd;
mod transfer;
mod window;

pub(crate) use elementwise::{Kernel, convert_kernel, kernel, map, select_kernel};
pub(crate) use movement::{concat, contiguous, copy, iota, pad, reverse, update_slice};
pub(crate) use window::Window;
