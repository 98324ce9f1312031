"""Record what NumPy and SciPy give, for the tests of statistics, distribution functions and draws.

Run it from the project's root, with `numpy` and `scipy` installed. Each line of the file is a name and its numbers.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

DESTINATION = Path("tests/suite/stored/statistics.txt")
LEVELS = [0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995]

Records = Iterator[tuple[str, ArrayLike]]


def summaries() -> Records:
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).round(2)
    yield "sample", x
    yield "median.last", np.median(x, -1)
    yield "median.middle", np.median(x, 1)
    yield "median.all", np.median(x)
    yield "quantile.outer", np.quantile(x, 0.3, (0, 2))
    yield "quantile.many", np.quantile(x, [0, 0.1, 0.75, 1], 1)
    yield "cov", [np.cov(matrix) for matrix in x]
    yield "cov.vector", np.cov(x.ravel())
    yield "corrcoef", [np.corrcoef(matrix) for matrix in x]
    yield "interp", np.interp(x, [-1, 0, 0, 0.5, 1], [3, -1, 2, 2.5, 0])
    counts, edges = np.histogram(x, 5)
    yield "histogram.counts", counts
    yield "histogram.edges", edges
    yield "histogram.weighted", np.histogram(x, [-1, 0, 0.1, 1.3], weights=x * x)[0]


def normal() -> Records:
    x = [-np.inf, -1e150, -1e4, -37, -20.5, -19.5, -8, -1, -1e-9, 0, 0.5, 3, 9, 30, np.inf, np.nan]
    yield "normal.x", x
    yield "ndtr", special.ndtr(x)
    yield "log_ndtr", special.log_ndtr(x)
    p = [-1e-30, 0, 1e-300, 1e-50, 1e-9, 0.0199, 0.0201, 0.3, 0.5, 0.5 + 1e-12, 0.99, 1 - 1e-15, 1, 1.5, np.nan]
    yield "normal.p", p
    yield "ndtri", special.ndtri(p)


def incomplete_gamma() -> Records:
    points = list(product([1e-8, 0.02, 0.7, 1.1, 9.5, 40], [1e-30, 0.3, 1, 1.05, 8, 300]))
    # Beyond 4.5 standard deviations, SciPy loses digits at these concentrations.
    points += [(a, a + z * a**0.5) for a, z in product([1e3, 1e8], [-4, -0.5, 0, 4])]
    points += product([-1, 0, 2, np.inf, np.nan], [-1, 0, 2, np.inf, np.nan])
    a, x = np.transpose(points)
    yield "gamma.a", a
    yield "gamma.x", x
    yield "gammainc", special.gammainc(a, x)
    yield "gammaincc", special.gammaincc(a, x)


def incomplete_beta() -> Records:
    points = list(product([1e-8, 0.6, 3, 70], [1e-8, 1, 2.5, 200], [1e-3, 0.45, 0.999]))
    points += [(1e8, 1e8, 0.4999), (1e8, 3e8, 0.25002), (2.5, 1e8, 3e-8), (1e8, 1e-8, 1 - 1e-9), (0.5, 1e8, 1e-99)]
    points += product([0, 2, np.inf], [0, 2, np.inf], [0, 0.5, 1])
    points += [(-1, 1, 0.5), (1, -1, 0.5), (1, 1, -0.1), (1, 1, 1.1), (np.nan, 1, 0), (1, np.nan, 1), (1, 1, np.nan)]
    a, b, x = np.transpose(points)
    yield "beta.a", a
    yield "beta.b", b
    yield "beta.x", x
    yield "betainc", special.betainc(a, b, x)


def distributions() -> Records:
    """For each, some points and then the probability of a draw that is at most each."""
    laws = {f"loggamma({a:g})": stats.loggamma(a) for a in [1e-8, 1e-3]}
    laws |= {f"gamma({a:g})": stats.gamma(a) for a in [0.3, 1, 4.5, 1e6]}
    laws |= {f"beta({a:g},{b:g})": stats.beta(a, b) for a, b in [(0.5, 0.5), (2, 5), (1e6, 3)]}
    laws |= {f"t({df:g})": stats.t(df) for df in [0.5, 4, 1e6]}
    laws |= {f"poisson({rate:g})": stats.poisson(rate) for rate in [1e-3, 2.5, 9.9, 10, 70, 1e9]}
    trials = [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.8), (1e9, 2e-9), (1e9, 3e-8), (1e9, 0.5), (1e9, 1 - 2e-9)]
    laws |= {f"binomial({n:g},{p:.10g})": stats.binom(int(n), p) for n, p in trials}
    laws["normal"] = stats.norm()
    for name, law in laws.items():
        points = np.unique(law.ppf(LEVELS))
        points = points[law.cdf(points) < 1]
        yield name, [points, law.cdf(points)]
    # Most of these draws round to an end.
    for a, b in [(1e-3, 2e-3), (1e-5, 3e-5)]:
        points = np.array([1e-300, 1e-30, 0.5, 1 - 1e-12])
        yield f"beta({a:g},{b:g})", [points, special.betainc(a, b, points)]


def main() -> None:
    groups = [summaries(), normal(), incomplete_gamma(), incomplete_beta(), distributions()]
    lines = [" ".join([name, *map(str, np.ravel(values).tolist())]) for group in groups for name, values in group]
    DESTINATION.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
