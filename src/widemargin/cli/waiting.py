"""Tell the user why the first run is slow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

NOTICE = "Compiling for this processor. This takes a few seconds, and the result is kept for later runs."


@contextmanager
def explaining_compilation(tell: Callable[[str], None] | None = None) -> Iterator[None]:
    """Say so once, by default on standard error, if Numba compiles within the block. Its cache is silent."""
    from numba.core import event

    class Announcer(event.Listener):
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                (tell or _to_standard_error)(NOTICE)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _to_standard_error(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
