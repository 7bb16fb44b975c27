"""`python -m benchmarks`. Markdown goes to stdout, and progress to stderr."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from app.demo.shop import write_shop
from benchmarks.results import SIZES, STORAGES, Results
from benchmarks.run import CASES, measure
from benchmarks.tables import compare_with_targets, describe


def parse_arguments() -> argparse.Namespace:
    sizes = "; ".join(f"{name}: {size.events:,} events, {size.items:,} items" for name, size in SIZES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time Nextbuy's routes and commands."
    )
    parser.add_argument(
        "--size", nargs="+", choices=SIZES, default=["small"], help=f"Default: small. {sizes}"
    )
    parser.add_argument("--storage", nargs="+", choices=STORAGES, default=[*STORAGES], help="Default: both.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="Default: all.")
    parser.add_argument("--skip", nargs="+", choices=CASES, default=(), help="Cases to leave out.")
    parser.add_argument(
        "--seconds", type=float, default=0.7, help="Of each load on each route. Default: 0.7."
    )
    parser.add_argument(
        "--models", type=Path, help="Keep each size's model here, for runs that skip `train`."
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = {*arguments.cases} - {*arguments.skip}
    models = arguments.models.resolve() if arguments.models else None
    memory = psutil.virtual_memory().total / 2**30
    machine = f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB"
    print(f"{machine}, Python {platform.python_version()}. Each load lasts {arguments.seconds:g} s.")
    print("One worker, with the load generator and the storage on the same machine.")
    runs = []
    for size in arguments.size:
        with TemporaryDirectory(prefix="nextbuy-bench-") as scratch:
            files = write_shop(Path(scratch), SIZES[size])
            for storage in arguments.storage:
                print(f"{size}, {storage}", file=sys.stderr)
                results = Results(size, storage)
                try:
                    with TemporaryDirectory(dir=scratch) as folder:
                        measure(
                            results,
                            files,
                            Path(folder),
                            (models or Path(scratch)) / size,
                            cases,
                            arguments.seconds,
                        )
                except pytest.skip.Exception as missing:
                    print(f"\n{STORAGES[storage]}: not measured, as it {missing.msg}.")
                    continue
                finally:
                    if results.commands:  # a long run that fails late keeps what it had measured
                        print(f"\n{describe(results)}", flush=True)
                runs.append(results)
    print(f"\n{compare_with_targets(runs)}")
    if any(results.failures for results in runs):
        sys.exit("Some requests failed: see the tables.")


main()
