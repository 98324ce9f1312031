//! Where `eval` puts its results: in new memory, or in memory that a compiled program gave.

use smallvec::SmallVec;

use crate::base::{Array, Output, Result, TensorType};
use crate::kernels;

/// Takes an op's results, in order.
pub(crate) struct Results<'a> {
    types: &'a [TensorType],
    given: Option<&'a mut [Output]>,
    made: SmallVec<[Array; 1]>,
}

impl<'a> Results<'a> {
    pub fn new(types: &'a [TensorType]) -> Self {
        Self { types, given: None, made: SmallVec::new() }
    }

    pub fn over(types: &'a [TensorType], outputs: &'a mut [Output]) -> Self {
        Self { types, given: Some(outputs), made: SmallVec::new() }
    }

    /// The type of the next result.
    pub fn ty(&self) -> &'a TensorType {
        &self.types[0]
    }

    /// The next result is what `fill` writes.
    #[inline]
    pub fn write(&mut self, fill: impl FnOnce(&mut Output)) -> Result<()> {
        if self.given.is_some() {
            return self.write_several(|[out]| fill(out));
        }
        let mut out = Output::new(self.ty().dtype, &self.ty().shape)?;
        fill(&mut out);
        self.view(out.finish())
    }

    /// The next `N` results are what `fill` writes.
    pub fn write_several<const N: usize>(&mut self, fill: impl FnOnce(&mut [Output; N])) -> Result<()> {
        let types = self.types.split_off(..N).expect("the shape rule gave these results");
        if let Some(given) = &mut self.given {
            fill(given.split_off_mut(..N).and_then(|outputs| outputs.first_chunk_mut()).expect("one for each type"));
            return Ok(());
        }
        let mut outputs = SmallVec::<[Output; N]>::new();
        for ty in types {
            outputs.push(Output::new(ty.dtype, &ty.shape)?);
        }
        fill(outputs.first_chunk_mut().expect("one for each type"));
        self.made.extend(outputs.into_iter().map(Output::finish));
        Ok(())
    }

    /// The next result is this array.
    #[inline]
    pub fn view(&mut self, array: Array) -> Result<()> {
        if self.given.is_some() {
            return self.write(|out| kernels::copy(&array, out));
        }
        self.types = &self.types[1..];
        self.made.push(array);
        Ok(())
    }

    /// The remaining results have no elements.
    #[cfg(feature = "linalg")]
    pub fn all_empty(&mut self) -> Result<()> {
        (0..self.types.len()).try_for_each(|_| self.write(|_| {}))
    }

    /// The results that were not written into given memory.
    #[inline]
    pub fn finish(&mut self) -> smallvec::Drain<'_, [Array; 1]> {
        self.made.drain(..)
    }
}
