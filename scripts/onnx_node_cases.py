#!/usr/bin/env python3
"""Write the node tests of the `onnx` package, for the conformance tests: onnx_node_cases.py FOLDER

Each case whose inputs and outputs are tensors of NumPy's own dtypes gets a folder, with `model.onnx`, `inputs.safetensors` and
`outputs.safetensors`.
"""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from safetensors.numpy import save_file


def named(ports: Iterable[Any], values: Iterable[Any]) -> dict[str, np.ndarray] | None:
    tensors = {}
    for port, value in zip(ports, values):
        array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        if (
            not isinstance(array, np.ndarray | np.generic)
            or array.dtype.kind not in "biuf"
            or array.dtype.isbuiltin != 1
        ):
            return None
        tensors[port.name] = np.array(array, order="C")
    return tensors


def main(destination: str) -> None:
    warnings.simplefilter("ignore")
    for case in load_model_tests(kind="node"):
        assert case.data_sets and case.model, f"{case.name} is not loaded"
        given, expected = case.data_sets[0]
        inputs, outputs = named(case.model.graph.input, given), named(case.model.graph.output, expected)
        if inputs is not None and outputs is not None:
            folder = Path(destination) / case.name
            folder.mkdir(parents=True)
            onnx.save(case.model, folder / "model.onnx")
            save_file(inputs, folder / "inputs.safetensors")
            save_file(outputs, folder / "outputs.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
