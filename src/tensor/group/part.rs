//! What a visit of a group sees.

use std::fmt;

use super::{Opaque, Path};
use crate::base::DType;
use crate::tensor::Tensor;

/// Receives each part of a group, with its path.
pub type Visit<'a, 'f> = dyn FnMut(&Path<'_>, Part<'a>) + 'f;

/// Receives each tensor of a group.
pub type VisitMut<'a, 'f> = dyn FnMut(&'a mut Tensor) + 'f;

/// A tensor, a piece of layout, or a static value.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// A tensor.
    Tensor(&'a Tensor),
    /// The length of the list or map whose entries follow.
    Length(usize),
    /// The variant whose fields follow.
    Variant(&'static str),
    /// The key of the map entry that follows.
    Key(Opaque<'a>),
    /// A `bool`.
    Bool(bool),
    /// A signed integer.
    Signed(i128),
    /// An unsigned integer.
    Unsigned(u128),
    /// An `f32`, or a narrower float.
    Single(f32),
    /// An `f64`.
    Double(f64),
    /// A `char`.
    Char(char),
    /// A string.
    Text(&'a str),
    /// A dtype.
    DType(DType),
    /// A `Jit`, by a number that no other has had.
    Function(u64),
    /// A `#[group(static)]` field.
    Opaque(Opaque<'a>),
}

impl Part<'_> {
    /// The variant of an `Option`.
    pub(crate) fn option<T>(option: &Option<T>) -> Self {
        Self::Variant(if option.is_some() { "Some" } else { "None" })
    }

    /// Whether this says where the tensors are, as opposed to being a static value.
    pub(crate) fn is_layout(&self) -> bool {
        matches!(self, Self::Tensor(_) | Self::Length(_) | Self::Variant(_) | Self::Key(_))
    }

    /// Equality of static parts, with floats compared by their bits. Any two tensors are the same.
    pub(crate) fn same(&self, other: &Part<'_>) -> bool {
        match (*self, *other) {
            (Self::Tensor(_), Part::Tensor(_)) => true,
            (Self::Length(a), Part::Length(b)) => a == b,
            (Self::Variant(a), Part::Variant(b)) => a == b,
            (Self::Key(a), Part::Key(b)) | (Self::Opaque(a), Part::Opaque(b)) => a.same(b),
            (Self::Bool(a), Part::Bool(b)) => a == b,
            (Self::Signed(a), Part::Signed(b)) => a == b,
            (Self::Unsigned(a), Part::Unsigned(b)) => a == b,
            (Self::Single(a), Part::Single(b)) => a.to_bits() == b.to_bits(),
            (Self::Double(a), Part::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Char(a), Part::Char(b)) => a == b,
            (Self::Text(a), Part::Text(b)) => a == b,
            (Self::DType(a), Part::DType(b)) => a == b,
            (Self::Function(a), Part::Function(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => write!(f, "{}", tensor.ty()),
            Self::Length(len) => write!(f, "length {len}"),
            Self::Variant(name) => write!(f, "{name}"),
            Self::Key(key) => write!(f, "key {key}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Char(value) => write!(f, "{value:?}"),
            Self::Text(value) => write!(f, "{value:?}"),
            Self::DType(dtype) => write!(f, "{dtype}"),
            Self::Function(id) => write!(f, "Jit #{id}"),
            Self::Opaque(value) => write!(f, "{value}"),
        }
    }
}
