//! CSV and TSV files: the options, and the datasets that they lead to.

mod cells;
mod layout;
mod marks;
mod record;
mod rows;
mod scanner;
mod sheet;
mod tensors;
mod values;

use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use self::record::sealed::{Find, Label};
pub use self::record::{Column, Record};
use self::rows::RowReader;
use super::files::file_outline;
use crate::base::{DType, misuse, raise};
use crate::data::outline::Outline;
use crate::data::pass::Pass;
use crate::data::piece::Piece;
use crate::data::stream::deferred;
use crate::data::{Dataset, Vocabulary};
use crate::{Result, Tensor};

/// The rows of a CSV file with a header, plain or gzipped. It is short for `Csv::new(path).records()`: see [`Csv`].
pub fn csv(path: impl AsRef<Path>) -> Dataset<Record> {
    Csv::new(path).records()
}

/// How to read a CSV or TSV file, plain or gzipped.
///
/// Byte-order marks, any line endings, blank lines and spaces around cells are passed over. A row of nothing but delimiters
/// has missing cells, unless no other row follows. Where a file could mean two things, the error names the option that
/// settles it, and `skip_errors` does not hide that. A row may hold up to 64 MiB and a million cells.
///
/// ```no_run
/// use tracewright::data::Csv;
/// use tracewright::prelude::*;
///
/// let file = Csv::new("penguins.csv").decimal(',');
/// let species = file.vocabulary("species")?;
/// let features = file.tensors(["bill_length_mm", "body_mass_g"], DType::F32);
/// let labels = file.ids("species", &species).tensors(["species"], DType::I32);
/// let batches = features.zip(&labels).skip_errors().batch(32);
/// # tracewright::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Csv {
    path: Arc<Path>,
    delimiter: Option<u8>,
    aligned: Option<bool>,
    quoting: Option<bool>,
    comment: Option<char>,
    header: Option<bool>,
    row_names: Option<bool>,
    skip_lines: usize,
    missing: Vec<String>,
    decimal: Option<char>,
    encoding: &'static Encoding,
    fill: Option<f64>,
    ids: Vec<(Label<'static>, Vocabulary)>,
    /// A position of format version 1 counts no empty rows, and takes as failed what that version could not read.
    counts_as_version_1: bool,
}

impl Csv {
    /// The default options for a file. It is opened when a dataset is iterated.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().into(),
            delimiter: None,
            aligned: None,
            quoting: None,
            comment: None,
            header: None,
            row_names: None,
            skip_lines: 0,
            missing: ["", "NA", "N/A", "#N/A", "NULL", "null"].map(String::from).into(),
            decimal: None,
            encoding: UTF_8,
            fill: None,
            ids: Vec::new(),
            counts_as_version_1: false,
        }
    }

    /// What separates cells. By default it is what a first line of `sep=` names, or the comma, semicolon, tab or bar that
    /// the first row holds. A choice between them is an error, unless the file is named `.tsv`.
    ///
    /// # Panics
    /// If it is not ASCII, or is a quote or a line ending.
    #[track_caller]
    pub fn delimiter(self, delimiter: char) -> Self {
        if !delimiter.is_ascii() || "\"\r\n".contains(delimiter) {
            raise(misuse!("delimiter: {delimiter:?} cannot separate cells"));
        }
        Self { delimiter: Some(delimiter as u8), ..self }
    }

    /// Whether any run of spaces and tabs separates two cells, as in a table whose columns line up. With `false` and
    /// `delimiter(' ')`, two spaces in a row have an empty cell between them; by default that is an error.
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned: Some(aligned), ..self }
    }

    /// Whether a cell that starts with `"` is in quotes. By default it is, but with tabs as delimiters it is an error if
    /// the quote looks like part of the text.
    pub fn quoting(self, quoting: bool) -> Self {
        Self { quoting: Some(quoting), ..self }
    }

    /// Passes over the lines that start with `mark`, such as `'#'`.
    pub fn comment(self, mark: char) -> Self {
        Self { comment: Some(mark), ..self }
    }

    /// Whether the first row names the columns. By default it does, but it is an error if it holds only numbers, or
    /// if it holds any and a column is asked for by position.
    pub fn header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// Whether each row starts with a name for which the header has no cell, as R writes them. That is then column 0, whose
    /// name is empty.
    ///
    /// By default it is so if the first rows have one cell more than the header, and their first cells all differ. Those may be
    /// numbers only if they are whole, and the header is in quotes or the delimiter is no comma.
    pub fn row_names(self, row_names: bool) -> Self {
        Self { row_names: Some(row_names), ..self }
    }

    /// Passes over `n` lines, such as a title, at the start of the file.
    pub fn skip_lines(self, n: usize) -> Self {
        Self { skip_lines: n, ..self }
    }

    /// More texts that mean a missing number or boolean. These always do, in any case: the empty text, `NA`, `N/A`,
    /// `#N/A`, `<NA>`, `NaN`, `None` and `null`.
    ///
    /// Where a cell is read as text, any of those may be meant as it stands, so only the given ones are missing. By default
    /// they are the empty text, `NA`, `N/A`, `#N/A`, `NULL` and `null`.
    pub fn missing(self, texts: &[&str]) -> Self {
        Self { missing: texts.iter().map(ToString::to_string).collect(), ..self }
    }

    /// The decimal mark of numbers. By default it is `'.'`, but in a file with semicolons a number such as `1.234` is an
    /// error unless the file's other numbers have decimal points, since it may mean 1234.
    ///
    /// # Panics
    /// Unless it is `'.'` or `','`.
    #[track_caller]
    pub fn decimal(self, mark: char) -> Self {
        if !".,".contains(mark) {
            raise(misuse!("decimal: the mark must be '.' or ',', not {mark:?}"));
        }
        Self { decimal: Some(mark), ..self }
    }

    /// The encoding of a file without a byte-order mark, such as `"windows-1252"`. By default it is UTF-8.
    ///
    /// # Panics
    /// If the WHATWG Encoding Standard has no such label.
    #[track_caller]
    pub fn encoding(self, label: &str) -> Self {
        let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
            raise(
                misuse!("encoding: {label:?} is not known")
                    .help("use a label such as \"windows-1252\" or \"utf-16le\""),
            );
        };
        Self { encoding, ..self }
    }

    /// The value that [`tensors`](Self::tensors) gives a missing cell. By default its row fails.
    pub fn fill_missing(self, value: f64) -> Self {
        Self { fill: Some(value), ..self }
    }

    /// Makes [`tensors`](Self::tensors) read a column of strings as their ids. A row with any other string fails.
    pub fn ids(mut self, column: impl Column, vocabulary: &Vocabulary) -> Self {
        self.ids.push((column.label().into_owned(), vocabulary.clone()));
        self
    }

    /// The rows.
    pub fn records(&self) -> Dataset<Record> {
        let options = self.clone();
        Dataset::new(self.outline("records"), move |pass| {
            let options = options.for_pass(&pass);
            deferred(move || {
                let mut rows = RowReader::open(options)?;
                Ok(move |_| Ok(rows.next()?.map(|row| Piece::from(row.cloned()))))
            })
        })
    }

    /// The chosen columns of each row, as a vector of `dtype`. Columns are names or positions: `["a", "b"]`, `0..64`.
    pub fn tensors(&self, columns: impl IntoIterator<Item: Column>, dtype: DType) -> Dataset<Tensor> {
        let (options, columns): (_, Vec<_>) =
            (self.clone(), columns.into_iter().map(|column| column.label().into_owned()).collect());
        Dataset::new(self.outline(&format!("rows as {dtype}[{}]", columns.len())), move |pass| {
            let (options, columns) = (options.for_pass(&pass), columns.clone());
            deferred(move || tensors::cursor(RowReader::open(options)?, &columns, dtype, pass.batch))
        })
    }

    /// Reads the file, and numbers the distinct strings of a column in sorted order. Missing cells are left out.
    pub fn vocabulary(&self, column: impl Column) -> Result<Vocabulary> {
        let mut tokens = std::collections::BTreeSet::new();
        for record in self.records() {
            tokens.extend(record?.get::<String>(&column)?);
        }
        Ok(tokens.into_iter().collect())
    }

    fn for_pass(&self, pass: &Pass) -> Self {
        Self { counts_as_version_1: !pass.branches, ..self.clone() }
    }

    fn outline(&self, what: &str) -> Outline {
        let mut outline = file_outline("csv", &self.path, None);
        outline.identity +=
            &format!(" {what} from line {}", self.skip_lines.saturating_add(usize::from(self.header != Some(false))));
        outline.identity.extend(self.comment.map(|mark| format!(" without {mark:?}")));
        outline.annotate(what);
        outline
    }
}
