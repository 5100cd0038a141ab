"""The command line: the only place that exits."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # No linear algebra is done, and starting BLAS threads is a good part of importing NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and decoding make many objects and few cycles, so collecting rarely is much faster.
    gc.set_threshold(700_000)
    finished: list[int] = []
    atexit.register(_skip_teardown, finished)  # Registered first, so it runs after all others.
    from tracelint.cli.commands import run

    finished.append(run(sys.argv[1:]))
    sys.exit(finished[0])


def _skip_teardown(finished: list[int]) -> None:
    """Freeing every module takes about as long as running the rules on a table."""
    if finished:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(finished[0])
