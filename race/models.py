"""Racing on published models, for `race.py --models`.

Each round runs every side of every workload, in a process of its own. Times are the medians of the rounds. Ratios are
taken within a round, since a shared machine's speed changes by the minute, and are then the medians too.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

WIDTHS = ["f32", "bf16", "int8", "int4"]
ENCODERS = ["minilm-1x16", "minilm-1x128", "minilm-16x128", "resnet18-1", "resnet18-16"]
IMPORTED = [
    f"onnx-{name}"
    for line in ("minilm1x16 minilm1x128 minilm16x128 distilbert llama", "resnet50 mobilenet convnext vit whisper lstm")
    for name in line.split()
]
# The first peer is the one that a ratio is to. `torch` runs the models of transformers.
PEERS: dict[str, list[str]] = {
    "decode-f32": ["torch"],
    "decode-bf16": ["torch"],
    "decode-int8": [],
    "decode-int4": [],
    "prefill-f32": ["torch"],
    "prefill-bf16": ["torch"],
    "prefill-int8": [],
    "prefill-int4": [],
    **{name: ["onnxruntime", "torch"] for name in ENCODERS},
    **{f"conv-{name}": ["onnxruntime", "torch"] for name in ("stem", "depthwise", "wide", "mobile")},
    **{name: ["onnxruntime"] for name in IMPORTED},
    "attention-forward": ["torch"],
    "attention-backward": ["torch"],
}

Row = dict[str, Any]
# By workload and side.
Round = dict[str, dict[str, Row]]


def run(command: list[str]) -> Row:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nfailed: {' '.join(command)}")
    row: Row = json.loads(done.stdout.splitlines()[-1])
    if "median_us" in row:
        print(f"{row['workload']:19}{row['peer']:12}{row['median_us'] / 1e3:9.2f} ms", file=sys.stderr)
    return row


def measure(names: list[str], ours: str, python: str) -> Round:
    """Our sides of one model run back to back, and otherwise each of ours next to its first peer."""
    script = str(Path(__file__).with_name("models_peers.py"))
    rows: Round = {name: {"traced": run([ours, name])} for name in names if name.split("-")[1] in WIDTHS}
    for name in names:
        for peer in PEERS[name]:
            row = run([python, script, peer, name])
            if name not in rows:
                # The peer has left an imported model in its environment's folder.
                files = [str(Path(python).parents[1] / name)] if name in IMPORTED else []
                rows[name] = {"traced": run([ours, name, *files])}
            rows[name][peer] = row
    return rows


def faults(name: str, sides: dict[str, Row]) -> list[str]:
    ours = sides["traced"]
    if name == "decode-f32" and ours["tokens"] != sides["torch"]["tokens"]:
        return [f"{name}: the tokens {ours['tokens']} are not those of transformers, {sides['torch']['tokens']}"]
    # In bf16, transformers also rounds its sums, its norms and its logits.
    tolerance = 0.1 if name.endswith("bf16") else 1e-4
    checks = {side: row["check"] for side, row in sides.items() if "check" in row}
    agree = all(abs(check / ours["check"] - 1) <= tolerance for check in checks.values())
    return [] if agree else [f"{name}: the checks disagree: {checks}"]


def figures(name: str, rounds: list[Round]) -> dict[str, float]:
    def median(figure: Callable[[Round], float]) -> float:
        return round(statistics.median(map(figure, rounds)), 2)

    def milliseconds(of: Round, side: str = "traced", workload: str = name) -> float:
        return of[workload][side]["median_us"] / 1e3

    def share(of: Round, bandwidth: str) -> float:
        return of[name]["traced"]["bytes"] / milliseconds(of) * 1e3 / of[name]["traced"][bandwidth]

    sides = rounds[0][name]
    found = {f"{side} ms": round(statistics.median(milliseconds(of, side) for of in rounds), 2) for side in sides}
    if PEERS[name]:
        found["ratio"] = median(lambda of: milliseconds(of, PEERS[name][0]) / milliseconds(of))
    full = f"{name.split('-')[0]}-f32"
    if full in rounds[0] and name != full:
        found["of f32's time"] = median(lambda of: milliseconds(of) / milliseconds(of, workload=full))
    if "bandwidth" in sides["traced"]:
        found["sustained GB/s"] = median(lambda of: of[name]["traced"]["bandwidth"] / 1e9)
        found["share of it"] = median(lambda of: share(of, "bandwidth"))
        found["share of the peak"] = median(lambda of: share(of, "peak_bandwidth"))
    if "extra_bytes" in sides["traced"]:
        found["extra MB"] = median(lambda of: of[name]["traced"]["extra_bytes"] / 1e6)
    found["first call ms"] = median(lambda of: of[name]["traced"]["first_ms"])
    return found


def race(names: list[str], rounds: int, text: Path | None, ours: str, python: str) -> None:
    measured = [measure(names, ours, python) for _ in range(rounds)]
    results = {name: figures(name, measured) for name in names}
    for width in WIDTHS if text else []:
        results[f"perplexity-{width}"] = {
            "perplexity": round(run([ours, f"perplexity-{width}", str(text)])["perplexity"], 2)
        }
    for name, found in results.items():
        print(f"{name:19}", ", ".join(f"{label} {value:g}" for label, value in found.items()))
    if found_faults := [fault for name, sides in measured[0].items() for fault in faults(name, sides)]:
        sys.exit("\n".join(found_faults))
    imported = {f"imported {label}": value for label, value in score(results, IMPORTED).items()}
    print(json.dumps(score(results, ENCODERS) | imported | {"figures": results}))


def score(results: dict[str, dict[str, float]], names: list[str]) -> dict[str, float]:
    ratios = [results[name]["ratio"] for name in names if name in results]
    return {"geomean": round(statistics.geometric_mean(ratios), 2), "lowest": min(ratios)} if ratios else {}
