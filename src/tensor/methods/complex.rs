//! Making complex numbers, and taking them apart.

use super::check::{self, Kind};
use super::operand::{Operand, widened_pair};
use crate::ops::{Complex, Part};
use crate::tensor::{Tensor, bind};

impl Tensor {
    /// Complex numbers from their parts, which broadcast: `C128` from `F64`, and `C64` from other floats.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let z = Tensor::complex(Tensor::from([3f32, 0.0]), 4);
    /// assert_eq!(z.abs().to_vec::<f32>()?, [5.0, 4.0]);
    /// assert_eq!((Complex::I * z.i(1)).item::<Complex<f32>>()?, Complex::new(-4.0, 0.0));
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn complex(real: impl Operand, imag: impl Operand) -> Tensor {
        let (real, imag) = widened_pair("complex", Kind::Float, real.value(), imag.value());
        Kind::Float.expect("complex", &real);
        bind(&Complex, &[&real, &imag])
    }

    /// The real part. A real tensor is its own.
    #[doc(alias = "re")]
    #[track_caller]
    pub fn real(&self) -> Tensor {
        if self.dtype().is_complex() { bind(&Part::Real, &[self]) } else { self.clone() }
    }

    /// The imaginary part: zeros, for a real tensor.
    #[doc(alias = "im")]
    #[track_caller]
    pub fn imag(&self) -> Tensor {
        if self.dtype().is_complex() { bind(&Part::Imaginary, &[self]) } else { self.zeros_like() }
    }

    /// The complex conjugate. A real tensor is its own.
    #[doc(alias = "conjugate")]
    #[track_caller]
    pub fn conj(&self) -> Tensor {
        if self.dtype().is_complex() { bind(&Complex, &[&self.real(), &-self.imag()]) } else { self.clone() }
    }

    /// The angle from the positive real axis, from -π to π.
    #[doc(alias = "arg")]
    #[track_caller]
    pub fn angle(&self) -> Tensor {
        Kind::Inexact.expect("angle", self);
        self.imag().atan2(self.real())
    }

    /// The conjugate transpose of the last two axes.
    #[doc(alias = "mH")]
    #[track_caller]
    pub fn adjoint(&self) -> Tensor {
        check::least_rank("adjoint", self, 2);
        self.conj().matrix_transpose()
    }

    /// The product with real `factors`, which broadcast.
    #[track_caller]
    pub(crate) fn scaled(&self, factors: &Tensor) -> Tensor {
        if self.dtype().is_complex() {
            Tensor::complex(self.real() * factors, self.imag() * factors)
        } else {
            self * factors
        }
    }

    /// `abs(x)²`, which is smooth at 0.
    #[track_caller]
    pub(crate) fn squared_magnitude(&self) -> Tensor {
        if self.dtype().is_complex() { self.real().square() + self.imag().square() } else { self.square() }
    }

    /// From `abs(x)` to √2 times that, without a root.
    #[track_caller]
    pub(crate) fn rough_magnitude(&self) -> Tensor {
        if self.dtype().is_complex() { self.real().abs() + self.imag().abs() } else { self.abs() }
    }
}
