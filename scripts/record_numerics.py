"""Record what NumPy and SciPy give, for the tests of complex numbers, Fourier transforms and linear algebra.

Run it from the project's root, with `numpy` and `scipy` installed. Each line of the file is a name and its numbers, of
which a complex one is two.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

DESTINATION = Path("tests/suite/stored/numerics.txt")
FUNCTIONS = "exp expm1 log log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"

Records = Iterator[tuple[str, ArrayLike]]


def sample(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).round(2)


def elementary() -> Records:
    """The points have both sides of every branch cut."""
    sides = [complex(x, y) for x, y in product([-2.5, 0.5, 3.0], [0.0, -0.0])]
    turned = [complex(x, y) for x, y in product([0.0, -0.0], [-2.5, 3.0])]
    z = np.array([*sides, *turned, 0.3 - 0.7j, -1.2 + 0.4j, 30 + 2j, -4 - 25j])
    yield "z", z
    for name in FUNCTIONS.split():
        yield f"z.{name}", getattr(np, name)(z)
    yield "z.pow", z ** (0.7 - 0.2j)
    yield "z.div", z / z[::-1]
    yield "z.abs", abs(z)
    yield "z.angle", np.angle(z)
    yield "z.prod", z.prod()
    yield "z.var", z.var()


def fourier() -> Records:
    x = sample(0, 3, 7)
    z = x + 1j * sample(1, 3, 7)
    yield "signal", z
    yield "fft", np.fft.fft(z)
    yield "ifft.first", np.fft.ifft(z, axis=0)
    yield "fftn", np.fft.fftn(z)
    yield "rfftn", np.fft.rfftn(x)
    yield "irfft.cut", np.fft.irfft(z, 4)
    yield "irfftn.padded", np.fft.irfftn(z, (3, 15), (0, 1))
    yield "fftshift", np.fft.fftshift(x)
    yield "ifftshift", np.fft.ifftshift(x)
    yield "fftfreq", np.concatenate([np.fft.fftfreq(n, 0.1) for n in [1, 4, 5]])
    yield "rfftfreq", np.concatenate([np.fft.rfftfreq(n, 0.1) for n in [1, 4, 5]])
    yield "stft", np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 4, -1)[:, ::2] * x[0, :4])


def algebra(kind: str, a: np.ndarray, b: np.ndarray) -> Records:
    """`a` has five rows of three."""
    square = a[:3]
    deficient = a @ np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0]])
    yield f"{kind}.a", a
    yield f"{kind}.b", b
    yield f"{kind}.svdvals", linalg.svdvals(a)
    yield f"{kind}.eigvalsh", linalg.eigvalsh((square + square.conj().T) / 2)
    yield f"{kind}.lstsq", np.linalg.lstsq(a, b)[0]
    yield f"{kind}.lstsq.wide", np.linalg.lstsq(a.T, b[:3])[0]
    yield f"{kind}.lstsq.deficient", np.linalg.lstsq(deficient, b)[0]
    yield f"{kind}.pinv.deficient", linalg.pinv(deficient)
    yield f"{kind}.solve", linalg.solve(square, b[:3])
    yield f"{kind}.inv", linalg.inv(square)
    yield f"{kind}.det", linalg.det(square)
    yield f"{kind}.sign", np.linalg.slogdet(square).sign
    yield f"{kind}.logdet", np.linalg.slogdet(square).logabsdet
    yield f"{kind}.expm", [linalg.expm(square * scale) for scale in [1e-3, 1, 9]]
    yield f"{kind}.cholesky_solve", linalg.cho_solve(linalg.cho_factor(a.conj().T @ a), b[:3])
    yield f"{kind}.transposed", linalg.solve_triangular(square, b[:3], trans="T", lower=True)
    norms = [linalg.norm(a, "fro"), linalg.norm(a, "nuc"), linalg.norm(a, 2), linalg.norm(a, 1), linalg.norm(a, np.inf)]
    yield f"{kind}.norms", norms


def matrices() -> Records:
    a, b = sample(2, 5, 3), sample(3, 5)
    yield from algebra("real", a, b)
    yield from algebra("complex", a + 1j * sample(4, 5, 3), b + 1j * sample(5, 5))
    yield "real.r", np.linalg.qr(a).R
    yield "real.r.wide", np.linalg.qr(a.T).R


def line(name: str, values: ArrayLike) -> str:
    return " ".join([name, *map(str, np.ravel(values).view(np.float64).tolist())])


def main() -> None:
    lines = [line(name, values) for group in [elementary(), fourier(), matrices()] for name, values in group]
    DESTINATION.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
