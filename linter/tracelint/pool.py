"""The pool of worker processes, for many files and for the stretches of one large trace.

Each worker has a pipe of its own, so its death is seen at once and is pinned on one task.
ProcessPoolExecutor shares one pipe, and waits for ever on a worker that is killed while it sends.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future
    from multiprocessing.connection import Connection
    from tempfile import TemporaryDirectory

CAN_FORK = sys.platform == "linux"
"""Forked workers inherit imports and open files. Other systems do not fork safely."""
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
"""The signals by which a process is asked to end, besides Ctrl-C."""

_PR_SET_PDEATHSIG = 1
_PIPE_BYTES = 4 << 20
_T = TypeVar("_T")


class NoWorkers(Exception):
    """No process can be started, as in a sandbox."""


class WorkerDied(Exception):
    """A worker ended before it gave its result. The message follows a name for the process."""

    def __init__(self, status: int) -> None:
        names = {-each.value: each.name for each in signal.Signals}
        how = f"was ended by {names[status]}" if status in names else f"exited with {status}"
        out_of_memory = names.get(status) == "SIGKILL"
        super().__init__(how + ", perhaps for lack of memory" * out_of_memory)
        self.was_killed = out_of_memory or -status in STOP_SIGNALS
        """Whether the user or the system ended it, and not a fault in its task."""


class _Worker:
    def __init__(self, scratch: str, prepare: Callable[[], None] | None) -> None:
        from multiprocessing import get_context

        if not CAN_FORK:  # A new Python would import a `pickle.py` from the working folder.
            os.environ["PYTHONSAFEPATH"] = "1"
        context: Any = get_context("fork" if CAN_FORK else "spawn")
        self._pipe, theirs = context.Pipe()
        with theirs:
            _widen(theirs)
            arguments = theirs, os.getpid(), scratch, prepare
            self.process = context.Process(target=_serve, args=arguments)
            self.process.start()

    def call(self, task: Callable[[], _T]) -> _T:
        try:
            self._pipe.send(task)
            result: _T
            result, problem = self._pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            raise WorkerDied(self.process.exitcode) from None
        if problem:
            raise problem
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self._pipe.close()


def _widen(pipe: "Connection") -> None:
    """Lets a result be sent at once. A busy parent takes milliseconds to get to each piece."""
    if sys.platform == "linux":
        import socket

        with socket.fromfd(pipe.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as end:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PIPE_BYTES)


class Pool:
    """Runs each task in the next free worker, whose own thread waits for the result."""

    def __init__(self, workers: list[_Worker]) -> None:
        from concurrent.futures import ThreadPoolExecutor
        from threading import local

        self._workers = workers
        self._own, unclaimed = local(), list(workers)
        self._threads = ThreadPoolExecutor(
            len(workers), initializer=lambda: setattr(self._own, "worker", unclaimed.pop())
        )

    def submit(self, task: Callable[..., _T], *arguments: object) -> "Future[_T]":
        """The future raises what the task does, or WorkerDied."""
        return self._threads.submit(lambda: self._own.worker.call(partial(task, *arguments)))

    def stop(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.process.kill()
        self._threads.shutdown()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def worker_pool(size: int, prepare: Callable[[], None] | None = None) -> Iterator[Pool]:
    """Starts processes that each call `prepare` first. Leaving kills them, busy or not."""
    with ExitStack() as cleanup:
        workers = []
        try:
            scratch = cleanup.enter_context(scratch_folder())
            for _ in range(size):
                workers.append(_Worker(scratch, prepare))
                cleanup.callback(workers[-1].close)
        except OSError as problem:
            raise NoWorkers from problem
        pool = Pool(workers)
        cleanup.callback(pool.stop)
        yield pool


def scratch_folder() -> "TemporaryDirectory[str]":
    """Makes a folder for a worker's temporary files, since one that is killed removes none."""
    from tempfile import TemporaryDirectory

    return TemporaryDirectory(prefix="tracelint-", ignore_cleanup_errors=True)


def end_with_parent() -> None:
    """Has Linux kill this process when its parent ends, whatever either is doing then."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _serve(
    pipe: "Connection", parent: int, scratch: str, prepare: Callable[[], None] | None
) -> None:
    import tempfile

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too.
    for number in STOP_SIGNALS:
        if callable(signal.getsignal(number)):  # The parent's handler came with the fork.
            signal.signal(number, signal.SIG_DFL)
    end_with_parent()
    if CAN_FORK and os.getppid() != parent:
        return
    if prepare:
        prepare()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_outcome(pipe.recv()))


def _outcome(task: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return task(), None
    except Exception as problem:
        import traceback

        problem.add_note(traceback.format_exc())  # Pickling drops the traceback.
        return None, problem
    finally:
        sys.stdout.flush()  # What a rule printed would be lost when the worker is killed.
