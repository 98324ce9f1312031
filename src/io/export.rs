//! A traced function as files that other StableHLO compilers can run.

use std::fs;
use std::path::Path;

use super::save;
use crate::base::misuse;
use crate::{Lowered, Result};

pub(super) const MODULE_FILE: &str = "module.mlir";
pub(super) const WEIGHTS_FILE: &str = "weights.safetensors";

/// Writes a function to `folder`, which is made if need be, for JAX, IREE or any other consumer of StableHLO.
///
/// `module.mlir` holds the function `main`. It takes the tensors of the arguments, and then those that the function
/// captured, such as a model's weights. Those are in `weights.safetensors`, named `0`, `1` and so on, in that order.
/// [`Exported`](super::Exported) loads the folder again.
pub fn export(folder: impl AsRef<Path>, function: &Lowered) -> Result<()> {
    let folder = folder.as_ref();
    if function.has_effects() {
        return Err(misuse!("export: the function prints or calls a Rust closure, which cannot be exported"));
    }
    let write = || fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(MODULE_FILE), function.stablehlo()));
    write()
        .map_err(|error| crate::Error::from(error).context(format_args!("cannot export to {}", folder.display())))?;
    save(folder.join(WEIGHTS_FILE), &function.captures().to_vec())
}
