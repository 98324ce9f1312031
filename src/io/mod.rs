//! Checkpoints: any [`TensorGroup`](crate::TensorGroup) to and from a safetensors file. Also functions, to and from
//! StableHLO, with [`export`] and [`Exported`].
//!
//! Tensors are named by their paths in the group, such as `layers.0.weight`. Static parts are not stored. Whatever reads a
//! file also takes the `*.safetensors.index.json` of a model that is split into shards.
//!
//! ```
//! use tracewright::{io, nn::Linear, prelude::*};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let trained = Linear::new(&Key::new(1), 4, 2);
//! io::save(&path, &trained)?;
//! let loaded = io::load_like(&path, &Linear::new(&Key::new(2), 4, 2))?;
//! assert_eq!(loaded.weight.to_vec::<f32>()?, trained.weight.to_vec::<f32>()?);
//! assert_eq!(io::read_safetensors(&path)?["bias"].shape(), [2]);
//! # Ok::<(), tracewright::Error>(())
//! ```

mod checkpoint;
mod export;
mod exported;
mod flatbuffer;
mod float8;
mod foreign;
mod format;
mod jax_envelope;
mod read;
mod tensor_file;
mod write;

pub use export::export;
pub use exported::Exported;
pub use foreign::{Reader, load_with};
pub use read::{load_like, read_metadata, read_safetensors, read_safetensors_where};
pub use write::{save, save_with_metadata};
