//! What all rows of a file share: its columns, and how it writes values.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::Csv;
use super::record::quoted;
use super::record::sealed::Label;
use crate::base::Result;
use crate::data::readers::input::bad_data;

pub(super) const TITLE_HELP: &str = "if a title stands above the table, pass over it with `Csv::skip_lines`";
pub(super) const HEADER_HELP: &str = "set `Csv::header(false)`, or `Csv::header(true)` if the row names the columns";

pub(super) struct Sheet {
    /// The options, with the delimiter that was found.
    pub options: Csv,
    pub width: usize,
    pub names: Vec<String>,
    /// `None` for a name that several columns have.
    positions: FxHashMap<String, Option<usize>>,
    /// Whether the names may be the first row of data. Asking for a column by name shows that they are not.
    doubtful_header: bool,
}

impl Sheet {
    pub fn new(options: Csv, names: Vec<String>, width: usize) -> Self {
        let mut positions = FxHashMap::default();
        for (position, name) in names.iter().enumerate() {
            positions.entry(name.clone()).and_modify(|first| *first = None).or_insert(Some(position));
        }
        let doubtful_header = options.header.is_none() && names.iter().any(|name| is_number(name));
        Self { options, width, names, positions, doubtful_header }
    }

    pub fn find(&self, column: &Label) -> Result<usize> {
        let error = match column {
            Label::Position(_) if self.doubtful_header => {
                bad_data("the first row holds numbers, so the file may have no header").help(HEADER_HELP)
            }
            Label::Position(position) if *position < self.width => return Ok(*position),
            Label::Position(position) => {
                bad_data(format!("there is no column {position} (from 0) among {}", self.width)).help(TITLE_HELP)
            }
            Label::Name(name) => match self.positions.get(&**name) {
                Some(Some(position)) => return Ok(*position),
                Some(None) => bad_data(format!("several columns are named {name:?}")).help("give its position"),
                None if self.names.is_empty() => {
                    bad_data(format!("there is no header to find {name:?} in")).help("give the column's position")
                }
                None => {
                    let names: Vec<_> = self.names.iter().take(30).map(|name| quoted(name)).collect();
                    let more = if names.len() < self.width { ", ..." } else { "" };
                    let error = bad_data(format!("there is no column {name:?} among {}{more}", names.join(", ")));
                    if self.width <= 2 { error.help(TITLE_HELP) } else { error }
                }
            },
        };
        Err(error.context(self.options.path.display()))
    }

    /// Reads a cell as Rust would, but with the file's decimal mark, and with `TRUE` and `FALSE` as spreadsheets write
    /// them.
    pub fn parse<T: FromStr>(&self, text: &str) -> Option<T> {
        // A type that takes any text, as `String` does, is given the cell as it is.
        let is_decimal = || "0.5".parse::<T>().is_ok() && "0,5".parse::<T>().is_err();
        if self.doubts('.', text) && is_decimal() {
            return None;
        }
        if self.options.decimal == Some(',') && is_decimal() {
            return text.replace(',', ".").parse().ok();
        }
        let boolean = || ["true", "false"].iter().find(|word| word.eq_ignore_ascii_case(text))?.parse().ok();
        text.parse().ok().or_else(boolean)
    }

    /// Whether a number holds a `mark` that may separate thousands in this file.
    pub fn doubts(&self, mark: char, number: &str) -> bool {
        match self.options.decimal {
            // Semicolons come from places where 1.234 is a thousand and more, but 1.23 and 0.123 cannot be.
            None if mark == '.' && self.options.delimiter == Some(b';') => {
                number.trim_start_matches(['-', '+']).split_once('.').is_some_and(|(whole, rest)| {
                    (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
                })
            }
            decimal => decimal.unwrap_or('.') != mark && number.contains(mark),
        }
    }
}

/// Whether a cell is a number, with either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
}
