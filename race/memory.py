#!/usr/bin/env python3
"""Each side's peak resident memory, whole process: race/memory.py [WORKLOAD...]"""

import os
import subprocess
import sys

from race import HERE, benchmark_path, python


def peak_megabytes(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    for name in sys.argv[1:] or ["transformer", "decode"]:
        ours = peak_megabytes([benchmark_path("race"), name])
        jax = peak_megabytes([python("jax"), "-B", str(HERE / "peer_jax.py"), name])
        print(f"{name:12} tracewright {ours:.0f} MB, JAX {jax:.0f} MB")
