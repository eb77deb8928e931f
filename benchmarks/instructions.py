"""Equal instructions for everyone. intelex uses only AVX2 on processors that aren't Intel's.

These settings are read when NumPy and Numba are imported, so this module imports neither.
"""

import os
from pathlib import Path

_HASWELL = "64bit avx avx2 bmi bmi2 cmov cx16 f16c fma lzcnt movbe popcnt sse sse2 sse3 sse4.1 sse4.2 ssse3"
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": ",".join(f"+{feature}" for feature in _HASWELL.split()),
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def make_equal() -> None:
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # OpenBLAS must choose its own code
        os.environ.pop(name, None)
    listing = Path("/proc/cpuinfo").read_text()
    if "avx512f" in listing and "GenuineIntel" not in listing:
        os.environ.update(_AVX2)


def are_held() -> bool:
    return _AVX2.items() <= os.environ.items()


def native_environment() -> dict[str, str]:
    """For a process that may use all that the processor has."""
    return {name: value for name, value in os.environ.items() if name not in _AVX2}
