"""The factorisations and Fourier transforms in eager PyTorch: python numerics_torch.py [WORKLOAD...]"""

from collections.abc import Callable
from typing import Any

import torch
from common import chosen, on_data
from numerics_inputs import kind_and_inputs
from peer_torch import race
from suites import SUITES

KINDS: dict[str, Callable[..., Any]] = {
    "cholesky": torch.linalg.cholesky,
    "solve": torch.linalg.solve,
    "qr": torch.linalg.qr,
    "eigh": torch.linalg.eigh,
    "svd": lambda a: torch.linalg.svd(a, full_matrices=False),
    "fft": torch.fft.fft,
    "rfft": torch.fft.rfft,
    "jacobian": torch.func.jacfwd(lambda p, t: p[0] * torch.exp(-p[1] * t) + p[2]),
}


if __name__ == "__main__":
    for name in chosen(SUITES["numerics"].workloads):
        kind, data = kind_and_inputs(name)
        race(name, on_data(KINDS[kind]), ([], data))
