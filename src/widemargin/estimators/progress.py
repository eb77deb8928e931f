"""The bar that verbose=True shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str, shown: bool) -> Iterator[Callable[[float], None] | None]:
    """Yields a function that takes the fraction done, or None if nothing is shown."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda done: bar.update(task, completed=max(done, bar.tasks[0].completed))
        bar.update(task, completed=1.0)
