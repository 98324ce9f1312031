//! Types, attributes and strings, as MLIR spells them.

use std::fmt::{self, Display, Write};

use crate::base::{Array, DType, TensorType};
use crate::kernels;

/// `tensor<2x3xf32>`.
pub(crate) fn tensor_type(ty: &TensorType) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str("tensor<")?;
        ty.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
        let bits = ty.dtype.size() * 8;
        match ty.dtype {
            DType::Bool => write!(f, "i1>"),
            DType::BF16 => write!(f, "bf16>"),
            dtype if dtype.is_complex() => write!(f, "complex<f{}>>", bits / 2),
            dtype if dtype.is_float() => write!(f, "f{bits}>"),
            dtype if dtype.is_signed_integer() => write!(f, "i{bits}>"),
            _ => write!(f, "ui{bits}>"),
        }
    })
}

/// The items, with commas between them.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut text = String::new();
    for (position, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if position == 0 { "" } else { ", " });
    }
    text
}

/// `array<i64: 1, 2>`.
pub(crate) fn integers(values: &[usize]) -> String {
    if values.is_empty() { "array<i64>".into() } else { format!("array<i64: {}>", list(values)) }
}

/// The row-major layout of a tensor of this rank, which lists the axes from the last to the first.
pub(crate) fn row_major(rank: usize) -> String {
    let axes = if rank == 0 { String::new() } else { format!("[{}]", list((0..rank).rev())) };
    format!("dense<{axes}> : tensor<{rank}xindex>")
}

/// A constant's elements and type. Numbers are written as bytes, so that they keep their exact bits.
pub(crate) fn dense(array: &Array) -> String {
    let array = kernels::contiguous(array);
    let elements = match array.dtype() {
        _ if array.len() == 0 => String::new(),
        DType::Bool => nested_booleans(array.bytes(), array.shape()),
        _ => format!("\"0x{}\"", array.bytes().iter().map(|byte| format!("{byte:02X}")).collect::<String>()),
    };
    format!("dense<{elements}> : {}", tensor_type(&array.ty()))
}

/// MLIR versions differ on whether booleans in bytes are packed.
fn nested_booleans(values: &[u8], shape: &[usize]) -> String {
    match shape {
        [] => (values[0] != 0).to_string(),
        [size, rest @ ..] => {
            format!("[{}]", list(values.chunks(values.len() / size).map(|row| nested_booleans(row, rest))))
        }
    }
}

/// A string literal that holds `text`, whatever is in it.
pub(crate) fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\#".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
