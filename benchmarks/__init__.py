"""Races against other SVM software: `python -m benchmarks DATA_FOLDER`.

A suite is a module of this package, named in `SUITES`, that has:

- `TITLE`, its heading on the page;
- `measure(bench)`, which times its cases and stores each with `bench.record`;
- `render(cases, results)`, which turns its stored cases into Markdown (`results` holds every suite's).

`table.py` is the shortest example. `racing.race` times any functions against each other.
"""

from importlib import import_module
from types import ModuleType

SUITES = [
    "table",
    "further",
    "wide",
    "large",
    "classes",
    "unseen",
    "native",
    "predict",
    "search",
    "grid",
    "linear",
    "linear_scale",
    "linear_classes",
    "linear_wide",
    "tiny",
    "cores",
    "cluster",
    "commands",
    "table_commands",
    "startup",
    "memory",
]


def suite(name: str) -> ModuleType:
    return import_module(f"benchmarks.{name}")
