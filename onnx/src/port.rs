//! What a model declares of its inputs and outputs.

use std::fmt;

use tracewright::{DType, Error, ErrorKind, Result, Tensor};

/// An input or an output. It prints as `name: f32[batch, 3]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the file.
    pub name: String,
    /// Its dtype, if the file gives one.
    pub dtype: Option<DType>,
    /// Its axes, if the file gives their number.
    pub shape: Option<Vec<Dimension>>,
}

/// The declared size of an axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Only this one.
    Fixed(usize),
    /// Any, under a name that may be empty.
    Dynamic(String),
}

impl Port {
    pub(crate) fn check(&self, given: &Tensor) -> Result<()> {
        let fits =
            |(declared, &size): (&Dimension, &usize)| !matches!(*declared, Dimension::Fixed(fixed) if fixed != size);
        let has_shape =
            |shape: &Vec<Dimension>| shape.len() == given.rank() && shape.iter().zip(given.shape()).all(fits);
        if self.dtype.is_none_or(|dtype| dtype == given.dtype()) && self.shape.as_ref().is_none_or(has_shape) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Misuse,
            format_args!("the model takes {self}, but was given {}{:?}", given.dtype(), given.shape()),
        ))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.dtype.map_or("?".into(), |dtype| dtype.to_string()))?;
        let Some(shape) = &self.shape else { return f.write_str("[..]") };
        write!(f, "[{}]", Vec::from_iter(shape.iter().map(Dimension::to_string)).join(", "))
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Dynamic(name) => f.write_str(if name.is_empty() { "?" } else { name }),
        }
    }
}
