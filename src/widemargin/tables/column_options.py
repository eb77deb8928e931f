"""What the user said about the columns. The rest is decided from their cells."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from widemargin.preprocessing.spelling import MISSING
from widemargin.tables.columns import Kind
from widemargin.tables.targets import Task


@dataclass(frozen=True)
class ColumnOptions:
    target: str | None = None
    task: Task | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    missing: tuple[str, ...] = MISSING
