//! Keeping a pass in memory.

use std::sync::{Arc, OnceLock};

use crate::data::Dataset;
use crate::data::piece::Piece;

impl<T: Clone + Send + Sync + 'static> Dataset<T> {
    /// Keeps the elements in memory once an iterator has read them all, for later passes and for clones of the dataset.
    /// Shuffles and random keys before the cache are those of epoch 0 in every pass, so put them after it.
    #[track_caller]
    pub fn cache(&self) -> Self {
        let kept: Arc<OnceLock<Vec<Piece<T>>>> = Arc::default();
        self.stage(self.outline.then_streaming("cache", self.outline.len), move |input, pass| {
            let kept = kept.clone();
            let mut input = kept.get().is_none().then(|| input.open(pass.in_first_order().with_first_keys()));
            let mut read = Vec::new();
            let mut replayed = 0;
            move |wanted| {
                let Some(input) = &mut input else {
                    replayed += 1;
                    return Ok(kept.get().and_then(|pieces| pieces.get(replayed - 1)).cloned());
                };
                let piece = input.next(wanted)?;
                match &piece {
                    Some(piece) => read.push(piece.clone()),
                    None => _ = kept.set(std::mem::take(&mut read)),
                }
                Ok(piece)
            }
        })
    }
}
