"""Inputs of the wider workloads: other shapes, ranks and ways of writing than the race's ten."""

from collections.abc import Callable

import numpy as np
from common import Inputs, dense, fill, fill_f64, labels


def tokens(rows: int, columns: int, vocabulary: int) -> np.ndarray:
    return (np.arange(rows * columns) * 37 % vocabulary).astype(np.int32).reshape(rows, columns)


WIDER: dict[str, Callable[[], Inputs]] = {
    "product": lambda: ([], [fill(1, 1, 700, 900), fill(2, 1, 900, 500)]),
    "logistic": lambda: ([fill(3, 0.05, 300)], [fill(1, 1, 5000, 300), fill(2, 1, 5000)]),
    "adam": lambda: ([], [fill(tag, 1, 600, 1000) for tag in range(1, 5)]),
    "options": lambda: ([], [fill(tag, 1, 200_000) for tag in range(1, 4)]),
    "options-f64": lambda: ([], [fill_f64(tag, 1, 200_000) for tag in range(1, 4)]),
    "n-body": lambda: ([], [fill(1, 1, 512, 3), fill(2, 1, 512)]),
    "k-means": lambda: ([], [fill(1, 1, 4000, 24), fill(2, 1, 20, 24)]),
    "heat": lambda: ([], [fill(1, 1, 256, 256)]),
    "pendulum": lambda: ([fill(3, 1, 2)], [fill(1, 1, 1000)]),
    "lstm": lambda: (dense([144, 384]), [fill(1, 1, 50, 16, 48)]),
    "llama": lambda: (
        [fill(3, 1, 500, 96), fill(4, 0.1, 3, 96, 6, 16), fill(5, 0.1, 6, 16, 96)]
        + [fill(6, 0.1, 96, 256), fill(7, 0.1, 96, 256), fill(8, 0.06, 256, 96)],
        [tokens(8, 81, 500)],
    ),
    "resnet": lambda: (
        [fill(3, 0.2, 24, 3, 3, 3), fill(4, 0.07, 24, 24, 3, 3), fill(5, 0.07, 48, 24, 3, 3), *dense([48, 10])],
        [fill(1, 1, 16, 3, 32, 32), labels(16)],
    ),
}
