"""Checks many files, in worker processes once there is enough work to repay starting them."""

import gc
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from tracelint.api import check_source
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.model.results import FileResult, Problem
from tracelint.pool import NoWorkers, WorkerDied, worker_pool
from tracelint.source.compression import SUFFIX
from tracelint.source.walking import Input

Show = Callable[[str, float | None], None]

_LARGE_BYTES = 4 << 20
_GZIP_RATIO = 12
_DOMINANT_SHARE = 0.75
_SAMPLE_SECONDS = 0.15
_LONG_SECONDS = 0.5

_linters = cache(Linters)


def check_inputs(
    inputs: Sequence[Input], linters: Linters, jobs: int, show: Show, use_baseline: bool = True
) -> list[FileResult]:
    """Returns one result for each input, in their order, however the work was shared out.

    The ranks among them have yet to be judged as jobs.
    """
    done: dict[Input, FileResult] = {}
    total = sum(map(_weight, inputs))
    large = [entry for entry in inputs if _weight(entry) >= _LARGE_BYTES]

    def check_here(entry: Input, cores: int) -> None:
        doing = f"{entry.name} ({len(done) + 1} of {len(inputs)})" if inputs[1:] else entry.name
        show(doing, len(done) / len(inputs))
        progress = partial(show, doing)
        if done:
            _free_last_profile()
        done[entry] = check_source(
            entry.name,
            entry.open,
            entry.path,
            linters,
            progress,
            cores,
            use_baseline=use_baseline,
            among_others=len(inputs) > 1,
        )[0]

    for entry in inputs:
        # A file that holds most of the work is better off with all the cores to itself.
        if entry in large and _weight(entry) >= _DOMINANT_SHARE * total:
            check_here(entry, jobs)
        elif entry.size is None:
            check_here(entry, 1)
    rest = [entry for entry in inputs if entry not in done]
    heavy = sum(entry not in done for entry in large) > 1
    # Small files range from nothing to a slow table, so the clock tells. A first profile pays for
    # the imports, so the slowest file is left out of the estimate.
    spent = slowest = 0.0
    for position, entry in enumerate(rest):
        left, sample = len(rest) - position, spent - slowest
        long = sample > _SAMPLE_SECONDS and sample / position * left > _LONG_SECONDS
        if jobs > 1 and left > 1 and (heavy or long):
            task = partial(_check, linters.settings, use_baseline)
            for finished, result in _in_workers(rest[position:], task, jobs):
                if finished and result:
                    done[finished] = result
                show(f"{len(done)} of {len(inputs)} files", len(done) / len(inputs))
            break
        started = time.monotonic()
        check_here(entry, 1)
        taken = time.monotonic() - started
        spent, slowest = spent + taken, max(slowest, taken)
    return [done[entry] for entry in inputs]


def is_one_large_file(inputs: Sequence[Input]) -> bool:
    return len(inputs) == 1 and inputs[0].size is not None and _weight(inputs[0]) >= _LARGE_BYTES


def _weight(entry: Input) -> int:
    if entry.size is None:
        return _LARGE_BYTES
    return entry.size * (_GZIP_RATIO if re.search(f"{SUFFIX}$", entry.name) else 1)


def _in_workers(
    inputs: Sequence[Input], task: Callable[[Input], FileResult], jobs: int
) -> Iterator[tuple[Input, FileResult] | tuple[None, None]]:
    """Yields results as they come, and Nones meanwhile so that progress can be shown.

    A file that crashes its worker fails alone. A worker that is killed ends the run.
    """
    from concurrent.futures import FIRST_EXCEPTION, wait

    left = dict.fromkeys(sorted(inputs, key=_weight, reverse=True))
    while left:
        try:
            with worker_pool(min(jobs, len(left))) as pool:
                running = {pool.submit(task, entry): entry for entry in left}
                while running:
                    finished = wait(running, 0.2, FIRST_EXCEPTION).done
                    # A dead worker fails its later tasks too, so the earliest failure is the one.
                    in_order = [future for future in running if future in finished]
                    for future in sorted(in_order, key=lambda f: f.exception() is not None):
                        del left[entry := running.pop(future)]
                        yield entry, future.result()
                    yield None, None
        except NoWorkers:
            yield from ((entry, task(entry)) for entry in left)
            return
        except WorkerDied as death:
            yield entry, _unchecked(entry, f"its process {death}")
            if death.was_killed:
                reason = "the run stopped when a worker was killed"
                yield from ((other, _unchecked(other, reason)) for other in left)
                return


def _check(settings: Settings, use_baseline: bool, entry: Input) -> FileResult:
    linters = _linters(settings)
    _free_last_profile()
    return check_source(
        entry.name, entry.open, entry.path, linters, use_baseline=use_baseline, among_others=True
    )[0]


def _free_last_profile() -> None:
    """It and its analyses refer to each other. A full collection would visit every result too."""
    gc.collect(1)


def _unchecked(entry: Input, reason: str) -> FileResult:
    message = f"{entry.name} was not checked: {reason}."
    return FileResult(path=entry.name, status="unreadable", errors=[Problem("crashed", message)])
