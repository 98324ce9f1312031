"""The inputs of the factorisations, which are float64, and of the Fourier transforms, which are 32 signals of float32."""

from collections.abc import Callable

import numpy as np
from common import distinct, fill, fill_f64


def general(n: int) -> np.ndarray:
    return distinct(1, n, n).astype(np.float64) - 0.5


def definite(n: int) -> np.ndarray:
    return general(n) @ general(n).T + np.eye(n)


def signals(length: int) -> np.ndarray:
    return fill(1, 1, 32, length) + 1j * fill(2, 1, 32, length)


INPUTS: dict[str, Callable[[int], list[np.ndarray]]] = {
    "cholesky": lambda n: [definite(n)],
    "solve": lambda n: [definite(n)[::-1].copy(), fill_f64(2, 1, n)],
    "qr": lambda n: [general(n)],
    "eigh": lambda n: [definite(n)],
    "svd": lambda n: [general(n)],
    "fft": lambda n: [signals(n)],
    "rfft": lambda n: [fill(1, 1, 32, n)],
    "jacobian": lambda n: [fill_f64(1, 1, 3), fill_f64(2, 1, n)],
}


def kind_and_inputs(workload: str) -> tuple[str, list[np.ndarray]]:
    """A workload is named for its kind and its size."""
    kind, size = workload.split("-")
    return kind, INPUTS[kind](int(size))
