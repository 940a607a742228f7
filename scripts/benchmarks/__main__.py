"""Measure speed and load, and print Markdown. Exits 1 if a target is missed.

At full size it needs about 3 GB of temporary disk, the baseline about 5 GB of memory, and `waiting` and `record` a JVM.
"""

import argparse
import os
import platform

from benchmarks import engine_load, reading, reports, results, tables
from benchmarks.measuring import Bench

PARTS = {
    "files": results.against_baseline,
    "collect": results.against_sdk,
    "growth": results.growth,
    "tables": tables.against_pandas,
    "sentinel": reading.sentinel,
    "poll": reading.poll,
    "report": reports.against_paging,
    "waiting": engine_load.many_waiting,
    "record": engine_load.long_watch,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="measure this table; may be repeated")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each process (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="share of the full size, which the targets are set for")
    options = parser.parse_args()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}. Wall time of whole processes, median of {options.rounds}.")
    bench = Bench(options.scale, options.rounds)
    for name in options.only or PARTS:
        PARTS[name](bench)
    return 0 if bench.all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
