//! Loading a group from a file that has other names, layouts or dtypes.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::read::reading;
use crate::{DType, Error, ErrorKind, Result, Tensor, TensorGroup, catch};

/// Reads a group like `like` from a file that another library wrote. For the path and the present value of each tensor,
/// `make` gives the new one: it may rename, transpose or join tensors of the file, or keep what is there.
///
/// Each result must have the shape of the tensor that it replaces. Floats are converted to its dtype, and all go to its
/// device. The error lists every tensor that could not be made or does not fit. What `make` does not ask for is not read.
///
/// ```
/// use tracewright::{io, nn::Linear, prelude::*};
///
/// #[derive(Clone, TensorGroup)]
/// struct Classifier { head: Linear }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// # let theirs = Linear { weight: Tensor::ones([2, 4], DType::BF16), bias: Some(Tensor::ones([2], DType::BF16)) };
/// # io::save(&path, &std::collections::BTreeMap::from([("fc".to_owned(), theirs)]))?;
/// // The file has PyTorch's `fc.weight: bf16[2, 4]` and `fc.bias: bf16[2]`.
/// let like = Classifier { head: Linear::new(&Key::new(0), 4, 2) };
/// let model = io::load_with(&path, &like, |name, _, file| {
///     let tensor = file.read(&name.replace("head.", "fc."))?;
///     Ok(if name == "head.weight" { tensor.transpose() } else { tensor })
/// })?;
/// assert_eq!(model.head.weight.to_vec::<f32>()?, [1.0; 8]);
/// # Ok::<(), tracewright::Error>(())
/// ```
pub fn load_with<G: TensorGroup>(
    path: impl AsRef<Path>,
    like: &G,
    mut make: impl FnMut(&str, &Tensor, &Reader) -> Result<Tensor>,
) -> Result<G> {
    reading(path.as_ref(), |checkpoint| {
        let reader = Reader { checkpoint, sources: RefCell::default() };
        let mut tensors = Vec::new();
        let mut faults = Vec::new();
        for (name, like) in like.named_tensors() {
            let made = catch(|| make(&name, &like, &reader).and_then(|tensor| fitted(tensor, &like))).flatten();
            let sources = reader.sources.take();
            let origin = if sources.is_empty() { String::new() } else { format!(", from {}", sources.join(" and ")) };
            match made {
                Ok(tensor) => tensors.push(tensor),
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Misuse) => {
                    faults.push(format!("`{name}`{origin}: {}", error.message()));
                }
                Err(error) => return Err(error.context(format_args!("`{name}`{origin}"))),
            }
        }
        if faults.is_empty() {
            return Ok(like.with_tensors(tensors));
        }
        Err(Error::new(ErrorKind::Data, format_args!("its tensors do not make the group:\n  {}", faults.join("\n  "))))
    })
}

/// The file, or the shards, that [`load_with`] has open.
pub struct Reader {
    checkpoint: Checkpoint,
    /// What was read for the tensor being made, for its error.
    sources: RefCell<Vec<String>>,
}

impl Reader {
    /// Reads the tensor of this name, as it is stored.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        let tensor = self.checkpoint.tensor(name).ok_or_else(|| self.missing(name))??;
        self.sources.borrow_mut().push(format!("`{name}`"));
        Ok(tensor)
    }

    /// Files of one architecture often differ by a prefix, such as `model.`, so the error points to such a name.
    fn missing(&self, name: &str) -> Error {
        let extends = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|prefix| prefix.ends_with('.'));
        let similar = self.checkpoint.names().find(|stored| extends(stored, name) || extends(name, stored));
        let hint = similar.map(|stored| format!(", but has `{stored}`")).unwrap_or_default();
        Error::new(ErrorKind::Data, format_args!("the file has no `{name}`{hint}"))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.checkpoint.names()).finish()
    }
}

fn fitted(tensor: Tensor, like: &Tensor) -> Result<Tensor> {
    let both = |is_of_kind: fn(DType) -> bool| is_of_kind(tensor.dtype()) && is_of_kind(like.dtype());
    let converts = tensor.dtype() == like.dtype() || both(DType::is_float) || both(DType::is_complex);
    if converts && tensor.shape() == like.shape() {
        return Ok(tensor.cast(like.dtype()).placed(&like.ty().placement));
    }
    let is_transpose = converts && tensor.shape().iter().rev().eq(like.shape());
    let hint = if is_transpose { "; its transpose would fit" } else { "" };
    Err(Error::new(ErrorKind::Data, format_args!("it is {}, not {}{hint}", tensor.ty(), like.ty())))
}
