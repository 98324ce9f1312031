//! Feeding a fused program: whole stacks of one size where it can, and single elements otherwise.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Fused;
use super::loose::Loose;
use super::program::{Randomness, Transform};
use crate::base::{Error, ErrorKind, Result, config};
use crate::data::pass::Pass;
use crate::data::piece::{Piece, Rows, stack_len};
use crate::data::stream::{Cursor, Pulled, Stream};
use crate::data::table::{Table, join};
use crate::random::Key;
use crate::tensor::Tensor;

pub(super) struct Traced {
    fused: Arc<Fused>,
    input: Stream<Loose>,
    pass: Pass,
    /// How many elements a call takes, once the first has shown their size. At 1 they are not stacked.
    size: Option<usize>,
    /// Input elements that have been run or skipped.
    done: usize,
    /// For each transform, how many elements it has dropped.
    dropped: Vec<i64>,
    /// For each random transform, its key for this pass.
    keys: Option<Vec<Option<Key>>>,
    ready: VecDeque<Piece<Loose>>,
    /// What ended the input, to be reported after the elements before it.
    broken: Option<Error>,
}

impl Traced {
    pub fn new(fused: Arc<Fused>, pass: Pass) -> Self {
        Self {
            input: fused.input.open(pass.clone()),
            size: (fused.input.outline.batched || config().is_ok_and(|config| config.eager)).then_some(1),
            done: 0,
            dropped: vec![0; fused.program.transforms().len()],
            keys: None,
            ready: VecDeque::new(),
            broken: None,
            fused,
            pass,
        }
    }

    /// The input for one call, with its failed elements among it.
    fn read(&mut self) -> Vec<Piece<Loose>> {
        let mut pieces = Vec::new();
        let mut len = 0;
        while len < self.size.unwrap_or(1)
            && let Ok(Some(mut piece)) = self.input.next(self.pass.batch).map_err(|error| self.broken = Some(error))
        {
            self.size = self.size.or_else(|| self.size_for(&piece));
            self.input.put_back(piece.split_off(self.size.unwrap_or(1) - len));
            len += piece.len();
            pieces.push(piece);
        }
        pieces
    }

    fn size_for(&self, piece: &Piece<Loose>) -> Option<usize> {
        let bytes = match piece {
            Piece::One(element) => element.bytes(),
            Piece::Stack(stack) => stack.row(0).bytes(),
            Piece::Failed(_) => return None,
        };
        Some(stack_len(self.pass.batch, bytes).min(self.fused.input.outline.len.unwrap_or(usize::MAX)).max(1))
    }

    /// Runs the good elements of `pieces` in one call. On failure nothing has changed.
    fn run_stacked(&mut self, pieces: &[Piece<Loose>], size: usize) -> Result<()> {
        let mut indices = Vec::with_capacity(size);
        let mut failures = Vec::new();
        let mut done = self.done;
        for piece in pieces {
            match piece {
                Piece::Failed(error) => failures.push((indices.len(), error.clone())),
                _ => indices.extend((done..done + piece.len()).map(|n| self.pass.index(n) as i64)),
            }
            done += piece.len();
        }
        let len = indices.len();
        let transforms = self.dropped.len();
        let mut values = join(pieces.iter().filter(|piece| !matches!(piece, Piece::Failed(_))))?;
        if len < size {
            // Repeating the last element keeps to one compiled size, and shows the closure only values that exist.
            values = Table::new(values, len)?.gather((0..size).map(|row| row.min(len - 1)))?.rows(0..size);
            indices.resize(size, indices[len - 1]);
        }
        let randomness = self.randomness(|| Tensor::from_vec(indices, [size]));
        let response = self.fused.program.call(values, true, 0..transforms, randomness)?;

        let (mut rows, mut dropped): (Vec<usize>, _) = ((0..len).collect(), self.dropped.clone());
        for (dropped, mask) in dropped.iter_mut().zip(&response.kept) {
            if let Some(mask) = mask {
                let mask = mask.to_vec::<bool>()?;
                let before = rows.len();
                rows.retain(|&row| mask[row]);
                *dropped += (before - rows.len()) as i64;
            }
        }
        let table = Table::new(response.values, size)?;
        let stack = if rows.len() == len { table } else { table.gather(rows.iter().copied())? }.into_stack();
        (self.done, self.dropped) = (done, dropped);
        let mut start = 0;
        for (row, failure) in failures.into_iter().map(|(row, error)| (row, Some(error))).chain([(len, None)]) {
            let end = rows.partition_point(|&kept| kept < row);
            self.ready.extend((start < end).then(|| Piece::Stack(stack.narrow(start..end))));
            self.ready.extend(failure.map(Piece::Failed));
            start = end;
        }
        Ok(())
    }

    /// Gives whether the program failed on any element.
    fn run_singly(&mut self, pieces: Vec<Piece<Loose>>) -> Result<bool> {
        let mut any_failed = false;
        for mut rest in pieces.into_iter().map(Some) {
            while let Some(mut piece) = rest {
                rest = piece.split_off(1);
                let result = match piece.into_first() {
                    Ok(element) => match self.run_one(element) {
                        Err(error) if ends_the_pass(&error) => return Err(error),
                        result => result.inspect_err(|_| any_failed = true),
                    },
                    Err(error) => Err(error),
                };
                self.ready.extend(result.transpose().map(Piece::from));
                self.done += 1;
            }
        }
        Ok(any_failed)
    }

    /// Stops at each filter, since the transforms after it may not suit the shape of an element that it drops.
    fn run_one(&mut self, mut values: Loose) -> Result<Option<Loose>> {
        let fused = self.fused.clone();
        let mut start = 0;
        let mut index = self.pass.index(self.done) as i64;
        for segment in fused.program.transforms().split_inclusive(|transform| matches!(transform, Transform::Filter(_)))
        {
            let last = start + segment.len() - 1;
            let response =
                fused.program.call(values, false, start..last + 1, self.randomness(|| Tensor::from(index)))?;
            if let Some(mask) = &response.kept[last]
                && !mask.item::<bool>()?
            {
                self.dropped[last] += 1;
                return Ok(None);
            }
            (values, start, index) = (response.values, last + 1, index - self.dropped[last]);
        }
        Ok(Some(values))
    }

    /// `None` if no transform is random.
    fn randomness(&mut self, indices: impl FnOnce() -> Tensor) -> Option<Randomness> {
        let key = |transform: &Transform| match transform {
            Transform::Random(seed, _) => Some(Key::new(*seed).fold_in(self.pass.keys(self.fused.input.outline.part))),
            _ => None,
        };
        let keys = self.keys.get_or_insert_with(|| self.fused.program.transforms().iter().map(key).collect());
        keys.iter().any(Option::is_some).then(|| Randomness {
            keys: keys.clone(),
            indices: indices(),
            dropped: Tensor::from_vec(self.dropped.clone(), [self.dropped.len()]),
        })
    }
}

/// Whether an error would strike every later element too, whatever it held.
fn ends_the_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Plugin | ErrorKind::Compile | ErrorKind::OutOfMemory | ErrorKind::Config)
}

impl Cursor<Loose> for Traced {
    fn next(&mut self, _wanted: usize) -> Pulled<Loose> {
        while self.ready.is_empty() {
            let pieces = self.read();
            if pieces.is_empty() {
                return self.broken.take().map_or(Ok(None), Err);
            }
            let any_good = pieces.iter().any(|piece| !matches!(piece, Piece::Failed(_)));
            let Some(size) = self.size.filter(|&size| size > 1 && any_good) else {
                self.run_singly(pieces)?;
                continue;
            };
            match self.run_stacked(&pieces, size) {
                Ok(()) => {}
                Err(error) if ends_the_pass(&error) => return Err(error),
                // One at a time, each meets its own fate. If none fails, it is stacking that does not suit them.
                Err(_) => self.size = if self.run_singly(pieces)? { self.size } else { Some(1) },
            }
        }
        Ok(self.ready.pop_front())
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        let filters = self.fused.program.transforms().iter().any(|transform| matches!(transform, Transform::Filter(_)));
        if filters || !self.ready.is_empty() || self.broken.is_some() {
            return Ok(None);
        }
        let skipped = self.input.skip(count, clean)?;
        self.done += skipped;
        Ok(Some(skipped))
    }
}
