"""The command line of the benchmark."""

import argparse
import time
from pathlib import Path

from benchmarks import SUITES, instructions, suite

HERE = Path(__file__).parent


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Race widemargin against its peers.")
    parser.add_argument("folder", nargs="?", type=Path, help="the folder of .npz data sets")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES, help="default: all")
    parser.add_argument("--only", nargs="+", default=[], metavar="TEXT", help="cases whose name holds TEXT")
    parser.add_argument("--ours", action="store_true", help="time widemargin alone; keep the peers' times")
    parser.add_argument("--to-the-end", action="store_true", help="run every peer, and stop none early")
    parser.add_argument("--cap", type=float, default=90, help="seconds that a peer may take (default: 90)")
    parser.add_argument("--results", type=Path, default=HERE / "results.json", help="where results are kept")
    parser.add_argument("--render", action="store_true", help="write the results into docs/benchmarks.md")
    arguments = parser.parse_args()
    if arguments.folder is None and not arguments.render:
        parser.error("give the folder of data sets, or --render")
    if arguments.folder is not None and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    return arguments


def main() -> None:
    arguments = _arguments()
    instructions.make_equal()
    from benchmarks import bench, machine, page

    for name in arguments.suite if arguments.folder else []:
        started = time.perf_counter()
        options = (arguments.only, arguments.ours, arguments.to_the_end, arguments.cap)
        suite(name).measure(bench.Bench(name, arguments.folder, arguments.results, *options))
        results = bench.read_results(arguments.results)
        if name in results:
            print(f"\n{page.section(name, results)}\n\n({time.perf_counter() - started:.0f} s)\n", flush=True)
    if arguments.folder:
        bench.store(arguments.results, "machine", "this", machine.describe())
    if arguments.render:
        page.write(bench.read_results(arguments.results), HERE.parent / "docs")


if __name__ == "__main__":
    main()
