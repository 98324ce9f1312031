//! Compiling a module that was read from a file, and saying why when XLA will not.

use std::sync::Arc;

use xla_shim::{Program, Shape};

use super::backend::{client, default_device, dtype_of};
use super::{Executable, Flag, Module, host_calls};
use crate::base::{Error, ErrorKind, Placement, Result, TensorType};

/// XLA goes on to quote the op at fault, which may be a constant of any size.
const LONGEST_COMPLAINT: usize = 400;

/// The plugin's name for its hardware, such as `cpu` or `cuda`.
pub(crate) fn platform() -> Result<&'static str> {
    Ok(client()?.platform())
}

impl Executable {
    /// `code` is StableHLO as text or bytecode. It runs on the default device, and is refused if it has a host call.
    pub fn compile_foreign(code: &[u8], overrides: Vec<(&'static str, Flag)>) -> Result<Self> {
        let client = client()?;
        let compile = |code: &[u8]| {
            let mut program = Program::new(code, Vec::new());
            program.devices = vec![default_device().unwrap_or(0)];
            program.flags.extend(overrides.iter().cloned());
            client.compile_foreign(&program, &[host_calls::TARGET])
        };
        let inner = compile(code).or_else(|error| match error.to_string().contains("operation 'vhlo.composite_v2'") {
            true => with_older_composites(code).and_then(|older| compile(&older).ok()).ok_or(error),
            false => Err(error),
        });
        let inner = inner.map_err(explained)?;
        let inputs =
            inner.parameters().iter().map(|parameter| type_of(&parameter.shape)).collect::<Result<Vec<_>>>()?;
        let outputs = inner.results().iter().map(type_of).collect::<Result<_>>()?;
        // The text is left out, as it is in no cache and is never compiled again.
        let module = Module {
            text: String::new(),
            digest: [0; 32],
            aliased: vec![false; inputs.len()],
            inputs,
            outputs,
            site: Placement::Host,
            overrides,
        };
        Self::new(inner, &Arc::new(module))
    }

    pub fn inputs(&self) -> &[TensorType] {
        &self.module.inputs
    }

    pub fn outputs(&self) -> &[TensorType] {
        &self.module.outputs
    }
}

fn type_of(shape: &Shape) -> Result<TensorType> {
    let unknown = || Error::new(ErrorKind::Data, format!("no dtype has the elements of {shape}"));
    let ty = TensorType::new(dtype_of(shape.element()).ok_or_else(unknown)?, shape.dims());
    ty.check_limits("an argument or a result").map(|()| ty)
}

/// JAX writes `erf`, `top_k` and others as a version of `composite` that the CPU plugin predates. That version only adds
/// regions, so without any it is encoded as the first is, and with any XLA refuses the renamed op. Bytecode names each
/// op once, in its table of strings.
fn with_older_composites(bytecode: &[u8]) -> Option<Vec<u8>> {
    const NEWER: &[u8] = b"\0composite_v2\0";
    const OLDER: &[u8] = b"\0composite_v1\0";
    let start = bytecode.windows(NEWER.len()).rposition(|window| window == NEWER)?;
    Some([&bytecode[..start], OLDER, &bytecode[start + NEWER.len()..]].concat())
}

fn explained(error: xla_shim::Error) -> Error {
    let whole = error.to_string();
    let complaint: String = whole.lines().next().unwrap_or_default().chars().take(LONGEST_COMPLAINT).collect();
    let refused = |cause: &str| Error::new(ErrorKind::Compile, &complaint).context(cause);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    match error.kind() {
        xla_shim::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, &complaint).context("out of memory"),
        _ if says(&["lapack_"]) => refused("it calls LAPACK, which is part of jaxlib and not of the plugin")
            .help("leave that factorisation out of the export, and do it with the tensor's own method"),
        _ if says(&["No FFI handler registered", "No registered implementation"]) => {
            refused("it has a custom call that the plugin lacks")
                .help("export it for this platform and one device, without callbacks or kernels of its own")
        }
        _ if says(&["Unbounded dynamism"]) || (says(&["can't be translated"]) && whole.contains('?')) => {
            refused("it has dynamic shapes").help("export it with a number for each size")
        }
        _ if says(&["unregistered operation 'vhlo."]) => {
            refused("it has an op that is newer than the plugin, or is damaged")
                .help("save the text of `exported.mlir_module()` instead")
        }
        xla_shim::ErrorKind::InvalidArgument => Error::new(ErrorKind::Compile, &complaint),
        _ => refused("it is not a whole StableHLO module that XLA accepts"),
    }
}
