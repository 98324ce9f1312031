//! Printing tensors as NumPy does.

use std::fmt;

use crate::base::{Array, DType, ErrorKind, Scalar};
use crate::runtime::Data;
use crate::tensor::Tensor;

/// A tensor with more elements than this shows only the edges of its axes.
const SUMMARY_THRESHOLD: usize = 1000;
const EDGE_ITEMS: usize = 3;
/// With many short axes, the edges alone can be too many; then only the first entries of the leading axes are shown.
const MAX_SHOWN: usize = 10_000;
const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 8;

/// Prints the values as NumPy's `str` does, with only the edges of a tensor of over 1000 elements. A precision, as in
/// `{:.3}`, fixes the digits after the point. A traced tensor, which has no values, prints its type.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.peek().and_then(Data::to_host) {
            // Only a single number takes a width, so that it lines up in a table as a Rust number does.
            Ok(array) if array.rank() == 0 => {
                let text = single(array.get(0), array.dtype(), f.precision());
                f.pad_integral(!text.starts_with('-'), "", text.trim_start_matches('-'))
            }
            Ok(array) => f.write_str(&render(&array, f.precision(), "", 0)),
            Err(_) => fmt::Debug::fmt(self, f),
        }
    }
}

/// Prints the values and then the type, as in `Tensor([1., 2.], f32[2])`.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = match self.peek().and_then(Data::to_host) {
            Ok(array) if array.rank() == 0 => single(array.get(0), array.dtype(), f.precision()),
            Ok(array) => render(&array, f.precision(), ",", "Tensor(".len()),
            Err(error) if error.kind() == ErrorKind::Trace => "<traced>".into(),
            Err(error) => format!("<{error}>"),
        };
        write!(f, "Tensor({values}, {})", self.ty())
    }
}

/// The nested brackets, with `comma` after each entry and later lines indented by `indent`.
fn render(array: &Array, precision: Option<usize>, comma: &str, indent: usize) -> String {
    if array.len() == 0 {
        return "[]".into();
    }
    let shown = shown_entries(array.shape());
    let positions = shown.iter().zip(array.shape()).fold(vec![0], |outer, (entries, size)| {
        outer.iter().flat_map(|position| entries.iter().flatten().map(move |entry| position * size + entry)).collect()
    });
    let values: Vec<_> = positions.into_iter().map(|position| array.get(position)).collect();
    let mut layout = Layout { text: String::new(), cells: cells(&values, array.dtype(), precision).into_iter(), comma };
    layout.block(&shown, indent + 1);
    layout.text
}

/// The entries to show of each axis. `None` stands for those left out.
fn shown_entries(shape: &[usize]) -> Vec<Vec<Option<usize>>> {
    let summarise = shape.iter().product::<usize>() > SUMMARY_THRESHOLD;
    let mut shown = Vec::new();
    let mut count = 1;
    for &size in shape.iter().rev() {
        let entries: Vec<_> = if size > 1 && count * size.min(2 * EDGE_ITEMS) > MAX_SHOWN {
            vec![Some(0), None]
        } else if summarise && size > 2 * EDGE_ITEMS {
            (0..EDGE_ITEMS).map(Some).chain([None]).chain((size - EDGE_ITEMS..size).map(Some)).collect()
        } else {
            (0..size).map(Some).collect()
        };
        count *= entries.iter().flatten().count();
        shown.insert(0, entries);
    }
    shown
}

struct Layout<'a> {
    text: String,
    cells: std::vec::IntoIter<String>,
    comma: &'a str,
}

impl Layout<'_> {
    fn block(&mut self, shown: &[Vec<Option<usize>>], indent: usize) {
        let entries = &shown[0];
        let inner = &shown[1..];
        let mut column = indent;
        self.text.push('[');
        for (position, entry) in entries.iter().enumerate() {
            let cell = match entry {
                None => Some("...".into()),
                Some(_) if inner.is_empty() => self.cells.next(),
                Some(_) => None,
            };
            let width = cell.as_ref().map_or(0, String::len) + self.comma.len() + 1;
            if position > 0 {
                self.text += self.comma;
                if inner.is_empty() && column + width <= LINE_WIDTH {
                    self.text.push(' ');
                } else {
                    self.text += &("\n".repeat(inner.len().max(1)) + &" ".repeat(indent));
                    column = indent;
                }
            }
            column += width;
            match cell {
                Some(cell) => self.text += &cell,
                None => self.block(inner, indent + 1),
            }
        }
        self.text.push(']');
    }
}

/// A rank-0 value, as Rust's `Debug` prints its element type.
fn single(value: Scalar, dtype: DType, precision: Option<usize>) -> String {
    match (value, precision) {
        (Scalar::Int(flag), _) if dtype == DType::Bool => (flag != 0).to_string(),
        (Scalar::Int(value), _) => value.to_string(),
        (Scalar::Float(value), Some(precision)) => format!("{value:.precision$}"),
        (Scalar::Float(value), None) => format!("{:?}", shortest(value, dtype)),
        (Scalar::Complex(real, imag), _) => {
            let [real, height] = [real, imag.abs()].map(|part| single(Scalar::Float(part), dtype.real(), precision));
            format!("{real}{}{height}i", sign(imag))
        }
    }
}

fn sign(value: f64) -> char {
    if value.is_sign_negative() && !value.is_nan() { '-' } else { '+' }
}

/// The real parts in line, and after them the imaginary ones.
fn complex_cells(values: &[Scalar], dtype: DType, precision: Option<usize>) -> Vec<String> {
    let parts = |part: fn(Scalar) -> f64| {
        cells(&Vec::from_iter(values.iter().map(|&value| Scalar::Float(part(value)))), dtype.real(), precision)
    };
    let cell = |((value, real), height): ((&Scalar, String), String)| {
        let digits = height.trim();
        let [before, after] = [height.len() - height.trim_start().len(), height.len() - height.trim_end().len()];
        format!("{real}{:before$}{}{digits}i{:after$}", "", sign(value.imag()), "")
    };
    values.iter().zip(parts(Scalar::to_f64)).zip(parts(|value| value.imag().abs())).map(cell).collect()
}

/// The values as text of one width, with their decimal points in line.
fn cells(values: &[Scalar], dtype: DType, precision: Option<usize>) -> Vec<String> {
    let texts: Vec<_> = match precision {
        _ if dtype.is_complex() => complex_cells(values, dtype, precision),
        None if dtype.is_float() => {
            floats(&values.iter().map(|value| shortest(value.to_f64(), dtype)).collect::<Vec<_>>())
        }
        _ => values.iter().map(|&value| single(value, dtype, precision)).collect(),
    };
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    texts.iter().map(|text| format!("{text:>width$}")).collect()
}

/// Positional notation, or scientific when the magnitudes are extreme or far apart, with no more digits than needed.
fn floats(values: &[f64]) -> Vec<String> {
    let magnitudes = values.iter().map(|value| value.abs()).filter(|&value| value.is_finite() && value != 0.0);
    let (least, most) =
        magnitudes.fold((f64::INFINITY, 0f64), |(least, most), value| (least.min(value), most.max(value)));
    let scientific = most >= 1e8 || least < 1e-4 || most / least > 1e3;
    let parts = |value: f64| {
        let (exact, rounded) = if scientific {
            (format!("{value:e}"), format!("{value:.DEFAULT_PRECISION$e}"))
        } else {
            (format!("{value}"), format!("{value:.DEFAULT_PRECISION$}"))
        };
        let text = if exact.len() <= rounded.len() { exact } else { rounded };
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        (whole.to_owned(), fraction.trim_end_matches('0').to_owned(), exponent.parse::<i32>().unwrap_or(0))
    };
    let digits = values.iter().map(|&value| parts(value).1.len()).max().unwrap_or(0);
    let text = |&value: &f64| match parts(value) {
        (name, ..) if !value.is_finite() => name,
        (whole, fraction, exponent) if scientific => format!("{whole}.{fraction:0<digits$}e{exponent:+03}"),
        (whole, fraction, _) => format!("{whole}.{fraction:<digits$}"),
    };
    values.iter().map(text).collect()
}

/// The number with the fewest digits that rounds to `value` in `dtype`.
fn shortest(value: f64, dtype: DType) -> f64 {
    let mut rounded = (0..9).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
    rounded.find(|&short| Array::scalar(Scalar::Float(short), dtype).get(0).to_f64() == value).unwrap_or(value)
}
