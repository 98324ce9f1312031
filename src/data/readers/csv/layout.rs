//! What a file's text shows of its layout, and the options that a misreading of it would need.

use std::path::Path;

use super::values::is_number;
use crate::base::Result;
use crate::data::readers::files::bad_data;

pub(super) const TITLE_HELP: &str = "if a title stands above the table, pass over it with `Csv::skip_lines`";
pub(super) const HEADER_HELP: &str = "set `Csv::header(false)`, or `Csv::header(true)` if the row names the columns";
pub(super) const QUOTING_HELP: &str = "if quotes are part of the text, set `Csv::quoting(false)`";
pub(super) const ALIGNED_HELP: &str = "if runs of spaces separate the columns, set `Csv::aligned(true)`";

/// The option for a row that starts with this cell, if it looks like a comment or like several cells.
pub(super) fn help_for(first_cell: &str, width: usize) -> Option<String> {
    let mut words = first_cell.split_ascii_whitespace();
    match first_cell.chars().next()? {
        '#' if first_cell != "#N/A" => {
            let rest = if width == 1 { format!("; {ALIGNED_HELP}") } else { String::new() };
            Some(format!("if lines that start with '#' are comments, set `Csv::comment('#')`{rest}"))
        }
        _ if words.clone().nth(1).is_none() => None,
        _ if words.all(is_number) => Some(ALIGNED_HELP.into()),
        _ => (width == 1).then(|| format!("{ALIGNED_HELP}; {TITLE_HELP}")),
    }
}

/// The delimiter that the first row shows beyond doubt.
pub(super) fn evident_delimiter(line: &[u8], path: &Path) -> Result<u8> {
    let unquoted = line.trim_ascii().split(|&byte| byte == b'"').step_by(2);
    let mut held =
        [b';', b'\t', b',', b'|'].into_iter().filter(|mark| unquoted.clone().any(|part| part.contains(mark)));
    let named_tsv = path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".tsv");
    match (held.next(), held.next()) {
        (None, _) => Ok(if named_tsv { b'\t' } else { b',' }),
        (Some(b'\t'), _) | (_, Some(b'\t')) if named_tsv => Ok(b'\t'),
        (Some(only), None | Some(b'|')) => Ok(only),
        // Counting would not settle it, since commas may be decimal marks.
        (Some(first), Some(second)) => {
            let (first, second) = (char::from(first), char::from(second));
            let error = bad_data(format!("cells may be separated by {first:?} or by {second:?}"));
            Err(error.help(format!("set `Csv::delimiter({first:?})` or `Csv::delimiter({second:?})`")))
        }
    }
}
