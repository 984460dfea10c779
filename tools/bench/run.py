#!/usr/bin/env python3
"""Runs shufflefs and its peers on the same jobs, checks the results and prints Markdown tables.

Exits 1 if a command fails or a result is wrong. A missed target shows only in the tables.
"""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

from context import Bench
from process import BenchError
from report import as_json, markdown
from workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--build", type=Path, default="build", metavar="DIR", help="holds shufflefs and gen (build)"
    )
    add("--work", type=Path, metavar="DIR", help="for cached inputs and stores (BUILD/bench-work)")
    add(
        "--engines",
        type=Path,
        default=os.environ.get("SHUFFLEFS_ENGINES") or None,
        metavar="PREFIX",
        help="its bin/python has DuckDB and Polars ($SHUFFLEFS_ENGINES)",
    )
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies the size of the data (1)")
    add("--runs", type=int, default=3, metavar="N", help="times are medians of N runs (3)")
    add("--only-us", action="store_true", help="leave out the peers")
    add("--tenfold", action="store_true", help="memory: only the crowds, at ten times the size")
    add(
        "--row",
        default="",
        metavar="REGEX",
        help="memory and spark: only the rows whose names match",
    )
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (all)")
    args = parser.parse_intermixed_args()
    for name in args.workloads:
        if name not in WORKLOADS:
            parser.error(f"no workload {name}; choose from {', '.join(WORKLOADS)}")
    if not (args.scale > 0 and args.runs > 0):
        parser.error("--scale and --runs must be positive")
    for program in ("shufflefs", "gen"):
        if not os.access(args.build / program, os.X_OK):
            parser.error(f"{args.build / program} is missing; build it or give --build")
    return args


def main() -> int:
    args = parse_arguments()
    # Unwinding unmounts and stops whatever is running.
    for sig in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(sig, lambda number, _: sys.exit(128 + number))
    work = (args.work or args.build / "bench-work").resolve()
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        args.build.resolve(),
        work,
        args.engines,
        args.scale,
        args.runs,
        args.only_us,
        args.tenfold,
        args.row,
    )

    cores = len(os.sched_getaffinity(0))
    print(f"Scale {bench.scale:g}, {cores} cores, runs: {bench.runs}.", end=" ")
    print("Times are medians; memory is the highest resident peak.\n")
    tables: dict[str, object] = {}
    errors: dict[str, str] = {}
    for name in args.workloads or WORKLOADS:
        print(name, file=sys.stderr)
        try:
            table = WORKLOADS[name](bench)
        except (BenchError, OSError) as error:
            errors[name] = str(error)
            print(f"### {name}: failed\n\n```\n{error}\n```\n", flush=True)
        else:
            tables[name] = as_json(table)
            print(markdown(table), flush=True)
    if args.json:
        setup = {"scale": bench.scale, "runs": bench.runs, "cores": cores}
        results = {**setup, "workloads": tables, "errors": errors}
        args.json.write_text(json.dumps(results, indent=2) + "\n")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
