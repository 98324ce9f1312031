//! The values of client options and compiler flags.

use crate::sys::{self, AnyValue, Handle, NamedValue, Span};

/// The value of a client option or of a compiler flag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Value {
    /// The C form, which points into `self` and `name`.
    pub(crate) fn named(&self, name: &str) -> NamedValue {
        let (kind, value, value_size) = match self {
            Self::Bool(value) => (sys::BOOL_VALUE, AnyValue { bool: *value }, 1),
            Self::Int(value) => (sys::INT_VALUE, AnyValue { int: *value }, 1),
            Self::Float(value) => (sys::FLOAT_VALUE, AnyValue { float: *value as f32 }, 1),
            Self::Text(value) => (sys::STRING_VALUE, AnyValue { text: value.as_ptr() }, value.len()),
        };
        let (struct_size, name) = (size_of::<NamedValue>(), Span::of(name.as_bytes()));
        NamedValue { struct_size, extension_start: Handle::default(), name, kind, value, value_size }
    }
}
