//! Finding a file's decimal mark, from those of its numbers that can be read in only one way.

use super::Csv;
use super::rows::RowReader;
use super::values::{is_number, may_mark_thousands};

/// The search ends after so many such numbers, or so many rows.
const ENOUGH: usize = 1000;
const MOST_ROWS: usize = 100_000;

/// How many numbers surely have each decimal mark.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    pub points: usize,
    pub commas: usize,
}

impl Marks {
    /// Reads the file again, from its start. A pipe cannot be, and so shows nothing.
    pub fn of(options: &Csv) -> Self {
        let mut marks = Self::default();
        let Some(Ok(mut rows)) = options.path.is_file().then(|| RowReader::open(options.clone())) else { return marks };
        let mut rows_left = 0..MOST_ROWS;
        while marks.points + marks.commas < ENOUGH
            && rows_left.next().is_some()
            && let Ok(Some(row)) = rows.next()
        {
            for cell in row.iter().flat_map(|row| row.cells()) {
                let shows = |mark: char| cell.contains(mark) && !may_mark_thousands(mark, cell) && is_number(cell);
                marks.points += usize::from(shows('.'));
                marks.commas += usize::from(shows(','));
            }
        }
        marks
    }
}
