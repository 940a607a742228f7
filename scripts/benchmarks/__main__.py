"""Measure speed and load, and print Markdown. Exits 1 if a target is missed.

At full size it needs about 10 GB of temporary disk, and 6 GB of memory for the sandbox. `rivals` installs two packages,
and `flows`, `waiting` and `record` need a JVM.
"""

import argparse
import os
import platform

from benchmarks import engine_load, interfaces, jobs, pacing, reading, reports, results, tables
from benchmarks.measuring import Bench

PARTS = {
    "jobs": jobs.against_parsing,
    "rivals": jobs.against_rivals,
    "files": results.against_baseline,
    "shapes": results.other_shapes,
    "collect": results.against_sdk,
    "submit": jobs.refused_submission,
    "sentinel": reading.sentinel,
    "poll": reading.poll,
    "interfaces": interfaces.compare,
}
# Each of these takes minutes, and runs only if it is named.
LONG_PARTS = {
    "pacing": pacing.under_an_unknown_limit,
    "tables": tables.against_pandas,
    "report": reports.against_paging,
    "flows": engine_load.sending,
    "waiting": engine_load.many_waiting,
    "record": engine_load.long_watch,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parts = PARTS | LONG_PARTS
    usual = f"all but {', '.join(LONG_PARTS)}"
    parser.add_argument("--only", choices=parts, action="append", help=f"a table; may be repeated (default {usual})")
    parser.add_argument("--case", action="append", default=[], help="only the rows with these words; may be repeated")
    parser.add_argument(
        "--rounds", type=int, help="runs of each process (default 3, and 1 for most rows beside the main ones)"
    )
    parser.add_argument("--scale", type=float, default=1, help="share of the full size, which the targets are set for")
    options = parser.parse_args()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}. CPU time of whole processes.")
    bench = Bench(options.scale, options.rounds, options.case)
    for name in options.only or PARTS:
        parts[name](bench)
    return 0 if bench.all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
