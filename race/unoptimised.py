#!/usr/bin/env python3
"""How many times as long an unoptimised build takes as a release build: race/unoptimised.py [WORKLOAD...]."""

import json
import statistics
import subprocess
import sys

from suites import SUITES

from race import benchmark_path


def microseconds(executable: str, arguments: list[str]) -> float:
    lines = subprocess.run([executable, *arguments], check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return float(json.loads(lines[-1])["median_us"])


def main() -> None:
    names = sys.argv[1:] or [*SUITES["ten"].workloads, *SUITES["wider"].workloads]
    builds = [benchmark_path("race", profile) for profile in ("dev", "bench")]
    for mode in ("traced", "lazy"):
        ratios = {}
        for name in names:
            unoptimised, release = (microseconds(build, [f"--{mode}", name]) for build in builds)
            ratios[name] = unoptimised / release
            print(f"{mode:7}{name:14}{unoptimised:12.1f} us{release:12.1f} us{ratios[name]:8.2f}", flush=True)
        print(f"{mode}: {statistics.geometric_mean(ratios.values()):.2f} by geometric mean")


if __name__ == "__main__":
    main()
