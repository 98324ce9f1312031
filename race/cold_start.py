#!/usr/bin/env python3
"""From the start of a process to its first mlp result, with a warm disk cache, beside JAX: race/cold_start.py"""

import os
import subprocess
import sys
import tempfile
import time

from race import HERE, benchmark_path, python

JAX = """
import jax
from peer_jax import INPUTS, WORKLOADS
params, data = INPUTS["mlp"]()
print(jax.jit(WORKLOADS["mlp"])(params, *data)[0])
"""


def seconds(command: list[str], env: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | env, cwd=HERE)
    return time.perf_counter() - start


def main() -> None:
    commands = [[benchmark_path("latency"), "start"], [python("jax"), "-B", "-c", JAX]]
    with tempfile.TemporaryDirectory() as folder:
        env = {"TRACEWRIGHT_CACHE_DIR": f"{folder}/ours", "JAX_COMPILATION_CACHE_DIR": f"{folder}/jax"}
        env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        # The first run of each fills its cache.
        ours, jax = (min([seconds(command, env) for _ in range(6)][1:]) for command in commands)
    sys.stdout.write(f"tracewright {ours * 1e3:.0f} ms, JAX {jax * 1e3:.0f} ms: {jax / ours:.1f}x\n")


if __name__ == "__main__":
    main()
