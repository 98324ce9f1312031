#!/usr/bin/env python3
"""Race tracewright against its peers in one run. From the project's root:

    race/race.py [--rounds N] [--peers-only] [--wider] [--candle] [--chart FILE] [WORKLOAD...]

Prints each side's time and the ratio to the fastest peer. Exits 1 if a result is missing or the checks disagree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from chart import draw

HERE = Path(__file__).resolve().parent
ENVS = Path.home() / ".cache" / "tracewright-race"
TENSOR = ["tiny", "chain", "norm", "mlp-small", "mlp", "per-example", "cnn", "transformer", "decode", "rnn"]
WIDER = [
    "product",
    "logistic",
    "adam",
    "options",
    "options-f64",
    "n-body",
    "k-means",
    "heat",
    "pendulum",
    "lstm",
    "llama",
    "resnet",
]
LOOPS = {"rnn", "pendulum", "lstm"}  # torch.compile would unroll their steps
DATA = ["map", "map-batched"]
PACKAGES = {"jax": "jax==0.10.2", "torch": "torch==2.16.0", "tfdata": "tensorflow-cpu==2.22.0"}


def python(peer: str) -> str:
    """The interpreter of this peer's virtual environment, which is made on first use."""
    env = ENVS / peer
    if not (env / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        subprocess.run([env / "bin/pip", "install", "-q", "numpy", PACKAGES[peer]], check=True)
        (env / "ready").touch()
    return str(env / "bin/python")


def benchmark_path(name: str) -> str:
    build = ["cargo", "bench", "--bench", name, "--no-run", "--message-format=json"]
    rows = map(json.loads, subprocess.run(build, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return next(row["executable"] for row in rows if row.get("executable"))


def commands(names: list[str], peers_only: bool, candle: bool) -> list[list[str]]:
    data = [n for n in names if n in DATA]
    ours = ["cargo", "bench", "-q", "--bench", "race", "--"]
    runs = []
    for prefix, known in (("peer", TENSOR), ("wider", WIDER)):
        if tensor := [n for n in names if n in known]:
            runs += [[python(p), str(HERE / f"{prefix}_{p}.py"), *tensor] for p in ("jax", "torch")]
        if compilable := [n for n in tensor if n not in LOOPS]:
            runs.append([python("torch"), str(HERE / f"{prefix}_torch.py"), "--compile", *compilable])
    if data:
        runs.append([python("tfdata"), str(HERE / "peer_tfdata.py"), *data])
    if candle:
        runs.append(["cargo", "run", "-q", "--release", "--manifest-path", str(HERE / "candle/Cargo.toml"), *names])
    if not peers_only:
        runs += [[*ours, *names], [*ours, "--eager", *names]]
    return runs


def measure(runs: list[list[str]], rounds: int) -> dict[str, dict[str, dict]]:
    """workload -> side -> the round with the lowest median. Sides take turns, so noise hits them alike."""
    best: dict[str, dict[str, dict]] = defaultdict(dict)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    for run in runs * rounds:
        done = subprocess.run(run, capture_output=True, text=True, env=env, check=False)
        if done.returncode:
            sys.exit(f"{done.stderr[-2000:]}\nfailed: {' '.join(run)}")
        for row in (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")):
            sides = best[row["workload"]]
            sides[row["peer"]] = min(row, sides.get(row["peer"], row), key=lambda r: r["median_us"])
    return best


def summarize(best: dict[str, dict[str, dict]], peers_only: bool, chart: Path | None) -> None:
    ratios = {}
    for name, sides in best.items():
        checks = [row["check"] for row in sides.values()]
        if not all(abs(c - checks[0]) <= 1e-3 * abs(checks[0]) for c in checks):
            sys.exit(f"{name}: the checks disagree: { {side: row['check'] for side, row in sides.items()} }")
        times = {side: row["median_us"] for side, row in sides.items()}
        line = f"{name:12}" + "".join(f" {side} {us:,.1f}" for side, us in times.items()) + " us"
        if not peers_only:
            if "traced" not in times:
                sys.exit(f"{name}: no traced result")
            ratios[name] = min(us for side, us in times.items() if side not in ("traced", "eager")) / times["traced"]
            line += f"  => {ratios[name]:.2f}x the fastest peer"
        print(line)
    if ratios and chart:
        draw(ratios, chart)
    if ratios:
        print(
            json.dumps(
                {
                    "geomean": round(statistics.geometric_mean(ratios.values()), 2),
                    "ratios": {n: round(r, 2) for n, r in ratios.items()},
                }
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--wider", action="store_true", help="race the wider workloads instead of the ten")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--candle", action="store_true", help="add candle on tiny, mlp and transformer")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    args = parser.parse_args()
    if unknown := set(args.workloads) - {*TENSOR, *WIDER, *DATA}:
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {TENSOR + WIDER + DATA}")
    names = args.workloads or (WIDER if args.wider else TENSOR)
    summarize(measure(commands(names, args.peers_only, args.candle), args.rounds), args.peers_only, args.chart)
