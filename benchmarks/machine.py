"""What the results were measured on."""

import platform
import re
import timeit
from importlib import metadata
from pathlib import Path

import joblib
import llvmlite.binding
import numpy as np

from benchmarks import instructions
from benchmarks.bench import Record

PACKAGES = ("numpy", "numba", "scikit-learn", "scikit-learn-intelex", "libsvm-official")


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{found[1] if found else platform.machine()} ({llvmlite.binding.get_host_cpu_name()})"


def gemm_rate(size: int = 2048) -> float:
    """Floating-point operations a second in a large float32 matrix product, on all cores."""
    matrix, other, product = np.ones((3, size, size), np.float32)
    return 2 * size**3 / min(timeit.repeat(lambda: np.matmul(matrix, other, out=product), number=1, repeat=4))


def describe() -> Record:
    installed = {package.name.replace("_", "-"): package.version for package in metadata.distributions()}
    return {
        "processor": processor(),
        "is_held_to_avx2": instructions.are_held(),
        "cores": joblib.cpu_count(),
        "versions": {name: installed.get(name, "missing") for name in PACKAGES},
    }
