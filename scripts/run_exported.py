#!/usr/bin/env python3
"""Run a function that `tracewright::io::export` wrote, with JAX's compiler. Needs jax and safetensors.

    run_exported.py FOLDER ARGUMENTS.safetensors RESULTS.safetensors

The tensors in both files are named 0, 1 and so on.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from safetensors.numpy import load_file, save_file


def in_order(path: str | Path) -> list[np.ndarray]:
    tensors = load_file(path)
    return [tensors[str(position)] for position in range(len(tensors))]


def run(folder: Path, arguments: Path, results: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    backend = get_backend()
    text = (folder / "module.mlir").read_text()
    options = get_compile_options(num_replicas=1, num_partitions=1)
    executable = backend.compile_and_load(text, backend.local_devices()[:1], options)
    inputs = in_order(arguments) + in_order(folder / "weights.safetensors")
    outputs = executable.execute([jax.device_put(tensor) for tensor in inputs])
    save_file({str(position): np.asarray(tensor) for position, tensor in enumerate(outputs)}, results)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    run(*map(Path, sys.argv[1:]))
