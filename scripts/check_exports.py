#!/usr/bin/env python3
"""Check that folders from `tracewright::io::export` serialize as portable artifacts. Needs jax and safetensors.

    check_exports.py FOLDER...

Beside each `module.mlir` it writes the artifact, `module.mlirbc`. A folder that has `arguments.safetensors` is also run
with JAX's compiler, and gets `results.safetensors`.
"""

import sys
from pathlib import Path

from jaxlib.mlir.dialects import stablehlo
from run_exported import run

# The oldest version of StableHLO that has every op of an export.
VERSION = "1.4.0"


def check(folder: Path) -> None:
    try:
        artifact = stablehlo.serialize_portable_artifact_str((folder / "module.mlir").read_text(), VERSION)
    except ValueError as error:
        sys.exit(f"{folder} is not portable: {error}")
    (folder / "module.mlirbc").write_bytes(artifact)
    if (folder / "arguments.safetensors").exists():
        run(folder, folder / "arguments.safetensors", folder / "results.safetensors")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        check(Path(name))
