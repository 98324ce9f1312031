//! What all rows of a file share: its columns, and how it writes values.

use std::str::FromStr;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::Csv;
use super::layout::{HEADER_HELP, TITLE_HELP, help_for};
use super::marks::Marks;
use super::record::quoted;
use super::record::sealed::Label;
use super::values::{boolean, is_decimal, is_missing_number, is_number, may_mark_thousands};
use crate::base::Result;
use crate::data::readers::files::bad_data;

pub(super) struct Sheet {
    /// The options, with the delimiter that was found.
    pub options: Csv,
    pub width: usize,
    pub names: Vec<String>,
    /// `None` for a name that several columns have.
    positions: FxHashMap<String, Option<usize>>,
    /// Whether the names may be the first row of data. Asking for a column by name shows that they are not.
    doubtful_header: bool,
    /// The option that the first row suggests, for when the file turns out not to fit.
    pub help: Option<String>,
    /// Found when a number first needs them.
    marks: OnceLock<Marks>,
}

impl Sheet {
    pub fn new(options: Csv, names: Vec<String>, width: usize, first_cell: &str) -> Self {
        let mut positions = FxHashMap::default();
        for (position, name) in names.iter().enumerate() {
            positions.entry(name.clone()).and_modify(|first| *first = None).or_insert(Some(position));
        }
        let doubtful_header = options.header.is_none() && names.iter().any(|name| is_number(name));
        Self {
            options,
            width,
            names,
            positions,
            doubtful_header,
            help: help_for(first_cell, width),
            marks: OnceLock::new(),
        }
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
        let error = self.help.iter().fold(error, |error, help| error.help(help));
        Err(error.context(self.options.path.display()).of_whole_source())
    }

    /// Whether a cell says that there is no value, where it is read as a number or a boolean if `is_numeric` says so.
    pub fn is_missing(&self, text: &str, is_numeric: impl FnOnce() -> bool) -> bool {
        self.options.missing.iter().any(|missing| missing == text)
            || (is_missing_number(text) && !self.options.counts_as_version_1 && is_numeric())
    }

    /// Reads a cell as Rust would, but with the file's decimal mark, and with booleans as people write them.
    pub fn parse<T: FromStr>(&self, text: &str) -> Option<T> {
        if self.doubts('.', text) && is_decimal::<T>() {
            return None;
        }
        if self.options.decimal == Some(',') && is_decimal::<T>() && text.contains(',') {
            return text.replace(',', ".").parse().ok();
        }
        text.parse().ok().or_else(|| boolean(text).filter(|_| text.len() > 1 || !self.options.counts_as_version_1))
    }

    /// Whether a number holds a `mark` that may separate thousands in this file.
    pub fn doubts(&self, mark: char, number: &str) -> bool {
        match self.options.decimal {
            // Semicolons come from places where 1.234 is a thousand and more.
            None if mark == '.' && self.options.delimiter == Some(b';') => {
                may_mark_thousands(mark, number)
                    && (self.options.counts_as_version_1 || self.marks().points == 0 || self.marks().commas > 0)
            }
            None if mark == '.' && self.options.delimiter != Some(b',') && !self.options.counts_as_version_1 => {
                may_mark_thousands(mark, number) && self.marks().points == 0 && self.marks().commas > 0
            }
            decimal => decimal.unwrap_or('.') != mark && number.contains(mark),
        }
    }

    /// Whether a number whose `mark` is in doubt speaks of the whole file, and is no slip among numbers of another kind.
    pub fn lacks_decimal_mark(&self, mark: char) -> bool {
        let is_open = self.options.decimal.is_none() && !self.options.counts_as_version_1;
        is_open && (mark == '.' || self.marks().points <= self.marks().commas)
    }

    fn marks(&self) -> Marks {
        *self.marks.get_or_init(|| Marks::of(&self.options))
    }
}
