"""What a suite is given: the options, and a place for results that survives an interrupted run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widemargin.runtime.atomic import atomic_path

Record = dict[str, Any]
Cases = dict[str, Record]
Results = dict[str, Cases]

OURS = "widemargin"


def read_results(path: Path) -> Results:
    return json.loads(path.read_text()) if path.exists() else {}


def store(path: Path, suite: str, case: str, record: Record) -> None:
    results = read_results(path)
    results.setdefault(suite, {})[case] = record
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(results, indent=1, default=lambda value: value.item()))


@dataclass(frozen=True)
class Bench:
    suite: str
    folder: Path
    results_path: Path
    only: Sequence[str] = ()
    ours_only: bool = False
    to_the_end: bool = False
    cap: float = 90.0

    def wants(self, case: str) -> bool:
        return not self.only or any(text in case for text in self.only)

    def stored(self, suite: str | None = None) -> Cases:
        """The cases already stored by a suite, by default this one."""
        return read_results(self.results_path).get(suite or self.suite, {})

    def record(self, case: str, record: Record) -> None:
        """Store a case's result at once. With `--ours`, the peers' stored `runs` are kept."""
        if self.ours_only and "runs" in record:
            record = record | {"runs": self.stored().get(case, {}).get("runs", {}) | record["runs"]}
        store(self.results_path, self.suite, case, record)
        print(f"{self.suite}: {case}", flush=True)
