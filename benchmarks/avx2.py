"""The headline again with our side held to AVX2, which is all that intelex uses off Intel's processors."""

import os
import platform
import subprocess
import sys
from pathlib import Path

from benchmarks import figures, fits, table
from benchmarks.bench import OURS, Bench, Cases, Results

TITLE = "Held to AVX2"

HASWELL = "64bit avx avx2 bmi bmi2 cmov cx16 f16c fma lzcnt movbe popcnt sse sse2 sse3 sse4.1 sse4.2 ssse3"
ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in HASWELL.split()),
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def measure(bench: Bench) -> None:
    if platform.machine() in (
        "x86_64",
        "AMD64",
    ):  # these settings are read at import: a new process is needed
        command = [sys.executable, "-m", __name__, bench.folder, bench.results_path, *bench.only]
        subprocess.run(command, env=os.environ | ENVIRONMENT, check=True)


def against_stored_peers(cases: Cases, results: Results) -> Cases:
    peers = results.get("table", {})
    return {
        name: {"runs": peers.get(name, {}).get("runs", {}) | case["runs"]}
        for name, case in fits.in_order(cases, table.CASES).items()
    }


def render(cases: Cases, results: Results) -> str:
    speedups = fits.speedups(against_stored_peers(cases, results))
    ours = {name: cases[name]["runs"][OURS] for name in speedups}
    rows = [
        [name, figures.time_of(run), figures.field(run, "violation", ".1e"), speedups[name]]
        for name, run in ours.items()
    ]
    header = ["case", "our seconds", "KKT violation", "against the fastest"]
    return f"{figures.summary(speedups)}\n\n{figures.table(header, rows)}"


if __name__ == "__main__":
    table.measure(Bench("avx2", Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:], ours_only=True))
