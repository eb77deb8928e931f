"""The RBF fits again, with our side free to use AVX-512."""

import subprocess
import sys
from pathlib import Path

from benchmarks import figures, fits, instructions, table
from benchmarks.bench import Bench, Cases, Results

TITLE = "With AVX-512"


def measure(bench: Bench) -> None:
    if instructions.are_held():
        command = [sys.executable, "-m", __name__, bench.folder, bench.results_path, *bench.only]
        subprocess.run(command, env=instructions.native_environment(), check=True)


def render(cases: Cases, results: Results) -> str:
    peers = results.get("table", {})
    races = {
        name: {"runs": peers.get(name, {}).get("runs", {}) | case["runs"]} for name, case in cases.items()
    }
    summary = figures.summary(fits.speedups(races))
    return f"The [RBF fits](#rbf-fits) as a user of this processor gets them. {summary}"


if __name__ == "__main__":
    table.measure(Bench("native", Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:], ours_only=True))
