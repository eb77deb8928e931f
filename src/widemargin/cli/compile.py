"""`widemargin compile`: compile every path now, so that no later process waits."""

from widemargin.cli.console import plain_errors, progress, say


def compile() -> None:
    """Compile all of widemargin for this processor, as in a Dockerfile.

    Later processes only read the result, which may then lie on a read-only file system.
    """
    from widemargin.cli.warm_up import STAGES
    from widemargin.runtime.code_cache import CodeCache, folders

    with plain_errors(), progress() as show:
        for name, run in STAGES.items():
            show(f"Compiling {name}")
            run()
        if CodeCache.unsaved:
            raise OSError(
                f"the compiled code can't be written to {' or '.join(map(str, folders()))}. "
                "Set NUMBA_CACHE_DIR to a folder that can be, both now and where the models run."
            )
    say(f"Compiled. The code is in {' and '.join(str(folder) for folder in folders() if folder.exists())}.")
