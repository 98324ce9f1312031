//! Traced functions that read values. A read ends a `piece` of the trace, which is run, and the `splitter` lets the trace
//! go on with the answer. A later call passes the same forks for as long as it reads the same values.

mod piece;
mod progress;
mod splitter;

pub(crate) use piece::{Cut, Piece, PieceMaker};
pub(crate) use progress::{Fork, Progress};
pub(super) use splitter::Splitter;
pub(crate) use splitter::{Course, SplitTrace, record_in_pieces, record_whole, splits_so_far};
