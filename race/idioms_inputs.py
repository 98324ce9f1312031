"""Inputs of the everyday ops and idioms. They have data, and no parameters."""

from collections.abc import Callable

import numpy as np
from common import distinct, fill, fill_f64, indices, random_key

IDIOMS: dict[str, Callable[[], list[np.ndarray]]] = {
    # Short axes
    "image-to-float": lambda: [indices(1, 256, 16, 96, 100, 3).astype(np.uint8)],
    "small-products": lambda: [fill(1, 1, 30_000, 3, 3), fill(2, 1, 30_000, 3, 3)],
    "unit-vectors": lambda: [fill(1, 1, 100_000, 3)],
    "grayscale": lambda: [fill(1, 1, 480, 640, 3), fill(2, 1, 3)],
    # Chains
    "select-clip": lambda: [fill(1, 1, 700, 900), fill(7, 1, 700, 900)],
    "tanh-exp-f64": lambda: [fill_f64(1, 2, 300, 500), fill_f64(7, 1, 300, 500)],
    "gate-bf16": lambda: [fill(1, 3, 384, 1376), fill(7, 1, 384, 1376)],
    "hash": lambda: [indices(1, 1 << 30, 500_000).astype(np.uint32)],
    "masked-mean": lambda: [fill(1, 1, 900, 700), fill(7, 1, 900, 700)],
    "binary-loss": lambda: [fill(1, 4, 2000, 150), distinct(2, 2000, 150)],
    # Scalar maths
    "atan2": lambda: [fill(1, 1, 400, 500), fill(7, 1, 400, 500)],
    "lgamma": lambda: [distinct(1, 100_000)],
    "pow": lambda: [distinct(1, 250_000), fill(2, 1, 250_000)],
    "sin-cos": lambda: [fill(1, 10, 512, 600), fill(7, 1, 512, 600)],
    "normal": lambda: [random_key()],
    "dropout": lambda: [fill(1, 1, 512, 768), fill(7, 4, 512, 768), random_key()],
    # Stencils and windows
    "jacobi": lambda: [fill(1, 1, 200, 300)],
    "sobel": lambda: [fill(1, 1, 600, 800)],
    "max-pool": lambda: [fill(1, 1, 8, 32, 56, 56)],
    "avg-pool": lambda: [fill(1, 1, 16, 24, 44, 60)],
    # Indexing
    "vmap-scatter": lambda: [indices(1, 100, 500, 300), fill(2, 1, 500, 300)],
    "segment-sum": lambda: [indices(1, 1000, 20_000), fill(2, 1, 20_000, 24)],
    "searchsorted": lambda: [np.sort(distinct(1, 1000)), distinct(2, 50_000)],
    "histogram": lambda: [distinct(1, 400_000)],
    "embedding": lambda: [fill(1, 1, 10_000, 192), indices(2, 10_000, 32, 100)],
    "take-along-axis": lambda: [fill(1, 1, 1000, 500), indices(2, 500, 1000, 120)],
    "one-hot": lambda: [indices(1, 150, 4000)],
    # Reductions and running sums
    "var-columns": lambda: [fill(1, 1, 3000, 200)],
    "softmax-columns": lambda: [fill(1, 4, 800, 600)],
    "logsumexp": lambda: [fill(1, 4, 500, 1000)],
    "cumsum-rows": lambda: [fill(1, 1, 400, 1000)],
    "cumsum-columns": lambda: [fill(1, 1, 1000, 400)],
    "argmax": lambda: [distinct(1, 600, 1000)],
    "layer-norm": lambda: [fill(1, 1, 8, 100, 768), fill(2, 1, 768), fill(3, 0.1, 768)],
    "cosine": lambda: [fill(1, 1, 2000, 300), fill(7, 1, 2000, 300)],
    "distances": lambda: [fill(1, 1, 500, 10), fill(7, 1, 400, 10)],
    # Moving and ordering
    "transpose": lambda: [fill(1, 1, 900, 700)],
    "concat": lambda: [fill(1, 1, 2000, 200), fill(2, 1, 2000, 7), fill(3, 1, 2000, 64)],
    "roll-flip": lambda: [fill(1, 1, 750, 640)],
    "outer": lambda: [fill(1, 1, 1000), fill(2, 1, 750)],
    "sort": lambda: [distinct(1, 100, 500)],
    "top-k": lambda: [distinct(1, 64, 5000)],
}
