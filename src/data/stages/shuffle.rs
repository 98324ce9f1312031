//! Random orders, which depend only on a seed and the epoch.

use crate::base::{Error, ErrorKind, Result, misuse, raise};
use crate::data::Dataset;
use crate::data::outline::{ENDLESS, require_positive};
use crate::data::piece::Piece;
use crate::data::random::Random;
use crate::data::stream::deferred;

impl<T: Send + 'static> Dataset<T> {
    /// The same elements in a random order, which is new in each epoch.
    ///
    /// After `from_slices` or `range`, and stages that map or select their elements by index, this permutes indices.
    /// Otherwise it holds a whole pass in memory; [`shuffle_buffer`](Self::shuffle_buffer) does not.
    ///
    /// # Panics
    /// If the dataset is endless.
    #[track_caller]
    pub fn shuffle(&self, seed: u64) -> Self {
        if self.outline.len == Some(ENDLESS) {
            raise(misuse!("shuffle: the dataset is endless").help("shuffle before `repeat`, or use `shuffle_buffer`"));
        }
        let mut outline = self.outline.then(&format!("shuffle({seed})"));
        let indexed_len = outline.indexed_len();
        outline.annotate(if indexed_len.is_some() { "permutes indices" } else { "holds a whole pass in memory" });
        match indexed_len {
            Some(len) => self.stage(outline, move |input, pass| {
                let input = input.clone();
                deferred(move || {
                    let mut order = indices(len)?;
                    Random::new(seed, pass.order()).shuffle(&mut order);
                    let picks = pass.picks(len).map(|index| order[index]);
                    Ok(input.open(pass.picking(picks)))
                })
            }),
            None => self.stage(outline, move |input, pass| {
                let mut random = Random::new(seed, pass.order());
                let mut input = input.open(pass);
                deferred(move || {
                    let mut elements = std::iter::from_fn(|| input.one().transpose()).collect::<Result<Vec<_>>>()?;
                    random.shuffle(&mut elements);
                    let mut elements = elements.into_iter();
                    Ok(move |_| Ok(elements.next().map(Piece::from)))
                })
            }),
        }
    }

    /// Shuffles a stream in bounded memory: each element is drawn at random from the next `size`. The order is new in
    /// each epoch. A failed element comes out as soon as it is read.
    ///
    /// # Panics
    /// If `size` is 0.
    #[track_caller]
    pub fn shuffle_buffer(&self, size: usize, seed: u64) -> Self {
        require_positive("shuffle_buffer", "size", size);
        let outline = self.outline.then_streaming(&format!("shuffle_buffer({size}, {seed})"), self.outline.len);
        self.stage(outline, move |input, pass| {
            let mut random = Random::new(seed, pass.order());
            let mut input = input.open(pass);
            let mut buffer = Vec::new();
            move |_| {
                while buffer.len() < size {
                    match input.one()? {
                        Some(Ok(element)) => buffer.push(element),
                        Some(Err(error)) => return Ok(Some(Piece::Failed(error))),
                        None => break,
                    }
                }
                Ok((!buffer.is_empty()).then(|| Piece::One(buffer.swap_remove(random.below(buffer.len())))))
            }
        })
    }
}

fn indices(len: usize) -> Result<Vec<usize>> {
    let mut indices = Vec::new();
    indices.try_reserve_exact(len).map_err(|_| {
        Error::new(ErrorKind::OutOfMemory, format!("shuffle: no memory for the order of {len} elements"))
            .help("use `shuffle_buffer`")
    })?;
    indices.extend(0..len);
    Ok(indices)
}
