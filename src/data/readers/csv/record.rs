//! One row of a CSV file, and reading values from its cells.

use std::any::type_name;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use self::sealed::Find;
use super::layout::help_for;
use super::sheet::Sheet;
use super::values::{is_number, is_numeric};
use crate::base::{Error, Result};
use crate::data::readers::files::{bad_data, place};

/// One row of a CSV file.
#[derive(Clone)]
pub struct Record {
    pub(super) sheet: Arc<Sheet>,
    pub(super) line: usize,
    /// The cells, end to end.
    text: String,
    ends: Vec<usize>,
}

impl Record {
    /// The value in a column, given by name or position, or `None` if the cell is [missing](crate::data::Csv::missing).
    ///
    /// # Errors
    /// If there is no such column, or the cell does not parse as a `T`. The message names the file, line and column.
    pub fn get<T: FromStr>(&self, column: impl Column) -> Result<Option<T>> {
        let column = self.sheet.find(&column.label())?;
        let Some(text) = self.present(column, is_numeric::<T>) else { return Ok(None) };
        self.sheet.parse(text).map(Some).ok_or_else(|| self.unreadable(column, type_name::<T>()))
    }

    /// The names of the columns. There are none in a file without a header.
    pub fn columns(&self) -> &[String] {
        &self.sheet.names
    }

    /// The text of every cell, missing or not.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len()).map(|column| self.cell(column))
    }

    /// The line of the file on which the row starts, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    pub(super) fn new(sheet: Arc<Sheet>) -> Self {
        Self { sheet, line: 0, text: String::new(), ends: Vec::new() }
    }

    pub(super) fn in_sheet(self, sheet: &Arc<Sheet>) -> Self {
        Self { sheet: sheet.clone(), ..self }
    }

    pub(super) fn set_cells(&mut self, text: &str, ends: &[usize]) {
        text.clone_into(&mut self.text);
        ends.clone_into(&mut self.ends);
    }

    pub(super) fn truncate(&mut self, width: usize) {
        self.ends.truncate(width);
    }

    fn cell(&self, column: usize) -> &str {
        &self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[column]]
    }

    /// The text of a cell that is not missing.
    pub(super) fn present(&self, column: usize, is_numeric: impl FnOnce() -> bool) -> Option<&str> {
        Some(self.cell(column)).filter(|text| !self.sheet.is_missing(text, is_numeric))
    }

    /// The error for a cell that is no value of the type named `wanted`.
    pub(super) fn unreadable(&self, column: usize, wanted: impl Display) -> Error {
        let text = self.cell(column);
        let error = self.cell_error(column, format!("cannot read {} as {wanted}", quoted(text)));
        if let Some(help) = self.layout_help() {
            let words = || text.split_ascii_whitespace();
            let is_a_whole_row = self.sheet.help.is_some() && words().count() > 1 && words().any(is_number);
            return if is_a_whole_row { error.help(help).of_whole_source() } else { error.help(help) };
        } else if !text.contains(|c: char| c.is_ascii_digit()) {
            return error.help("if it marks a missing cell, list it in `Csv::missing`; `Csv::ids` numbers categories");
        }
        let Some(mark) = ['.', ','].into_iter().find(|&mark| self.sheet.doubts(mark, text)) else { return error };
        let error = error.help(format!("if {mark:?} marks decimals and not thousands, set `Csv::decimal({mark:?})`"));
        if is_number(text) && self.sheet.lacks_decimal_mark(mark) { error.of_whole_source() } else { error }
    }

    /// The option that this row or the first one suggests.
    pub(super) fn layout_help(&self) -> Option<String> {
        let of_comment = self.sheet.names.first().filter(|name| name.starts_with("# ")).and(self.sheet.help.clone());
        of_comment.or_else(|| help_for(self.cell(0), self.ends.len()))
    }

    pub(super) fn row_error(&self, why: impl Display) -> Error {
        bad_data(why).context(place(&self.sheet.options.path, "line", self.line))
    }

    pub(super) fn cell_error(&self, column: usize, why: impl Display) -> Error {
        let place = place(&self.sheet.options.path, "line", self.line);
        let column = self.sheet.names.get(column).map_or(format!("{column} (from 0)"), |name| quoted(name));
        bad_data(why).context(format_args!("{place}, column {column}"))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.columns() {
            [] => f.debug_list().entries(self.cells()).finish(),
            names => f.debug_map().entries(names.iter().zip(self.cells())).finish(),
        }
    }
}

/// The start of a text, in quotes, for a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A column's name (`&str`, `String`) or its position from 0 (`usize`).
pub trait Column: Find {}
impl<C: Find> Column for C {}

pub(super) mod sealed {
    use std::borrow::Cow;

    pub trait Find {
        fn label(&self) -> Label<'_>;
    }

    #[derive(Clone, Debug)]
    pub enum Label<'a> {
        Name(Cow<'a, str>),
        Position(usize),
    }

    impl Label<'_> {
        pub fn into_owned(self) -> Label<'static> {
            match self {
                Self::Name(name) => Label::Name(name.into_owned().into()),
                Self::Position(position) => Label::Position(position),
            }
        }
    }

    impl Find for usize {
        fn label(&self) -> Label<'_> {
            Label::Position(*self)
        }
    }

    impl Find for str {
        fn label(&self) -> Label<'_> {
            Label::Name(self.into())
        }
    }

    impl Find for String {
        fn label(&self) -> Label<'_> {
            Label::Name(self.into())
        }
    }

    impl<C: Find + ?Sized> Find for &C {
        fn label(&self) -> Label<'_> {
            C::label(self)
        }
    }
}
