//! Factorisations and Fourier transforms on plain slices. This crate is a part of tracewright, and has no stable API.
//!
//! The libraries behind it are generic, and take minutes to optimise. Nothing here is generic over them, so they are compiled
//! once, and not with every change to tracewright or its features.

#[cfg(feature = "fft")]
pub mod fft;
#[cfg(feature = "linalg")]
pub mod linalg;
