"""Several cores give exactly what one does."""

import gzip
import os
import sys
import time
from functools import partialmethod

import numpy as np
import pytest

from tracelint import pool
from tracelint.formats.chrome import blocks, parallel
from tracelint.formats.registry import read_profiles
from tracelint.model.damage import DamageLog
from tracelint.source import buffer
from tracelint.source.errors import OverLimit, Unreadable
from tracelint.source.opening import open_path
from traces import document, event

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")

# Nested objects that look like events, so that some guessed boundaries are wrong.
DECOY = [{"ph": "X", "name": "decoy"}] * 30
EVENTS = [
    event(
        f"aten::op{n % 50}",
        n * 10,
        5,
        tid=n % 3,
        **{"Input Dims": [[n % 7]]},
        x=DECOY * (n % 40 == 0),
    )
    for n in range(4000)
]
CLEAN = document(EVENTS, after=1)
CASES = {
    "clean": CLEAN,
    "faulty": CLEAN.replace(b'"aten::op7"', b'"say "hi""').replace(b'"aten::op9",', b"{]"),
    "cut": CLEAN[:-3000],
    "two": CLEAN + b"\n" + CLEAN,
}


@pytest.fixture(autouse=True)
def small_stretches(monkeypatch):
    monkeypatch.setattr(parallel, "LEAST_BYTES", 100_000)
    monkeypatch.setattr(parallel, "STRETCH_BYTES", 70_000)
    monkeypatch.setattr(buffer, "_SPOOL_IN_MEMORY", 1000)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_result_is_that_of_one_core(tmp_path, monkeypatch, case, packed):
    joined, extend = [], blocks.Scan.extend
    monkeypatch.setattr(blocks.Scan, "extend", lambda *scans: joined.append(extend(*scans)))
    path = tmp_path / "trace"
    path.write_bytes(gzip.compress(CASES[case]) if packed else CASES[case])
    for one, many in zip(*(read_profiles(open_path(path), jobs=n) for n in (1, 3)), strict=True):
        assert (one.names, one.tracks, one.damage) == (many.names, many.tracks, many.damage)
        for column in ("name_ids", "track_ids", "starts", "ends"):
            assert np.array_equal(getattr(one, column), getattr(many, column))
        for index in range(0, len(one), 97):
            assert one.events.span(index) == many.events.span(index)
            assert one.shapes(index) == many.shapes(index)
    assert len(joined) > 3


@pytest.mark.parametrize("replaced", [False, True])
def test_spawned_workers_read_the_same_file_or_none(tmp_path, monkeypatch, replaced):
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    for module in (pool, parallel):
        monkeypatch.setattr(module, "CAN_FORK", False)
    monkeypatch.setattr(parallel._Stretch, "take_over", lambda *_: None)
    joined, extend = [], blocks.Scan.extend
    monkeypatch.setattr(blocks.Scan, "extend", lambda *scans: joined.append(extend(*scans)))
    (path := tmp_path / "trace").write_bytes(CLEAN)
    source = open_path(path)
    if replaced:
        path.unlink()
        path.write_bytes(CLEAN.replace(b"aten::", b"else::"))
    (trace,) = read_profiles(source, jobs=2)
    assert [trace.names[n] for n in trace.name_ids] == [each["name"] for each in EVENTS]
    assert bool(joined) != replaced


def test_what_a_slow_worker_has_not_begun_is_read_without_it(tmp_path, monkeypatch):
    read_here, scan_stretch, parent = tmp_path / "read-here", blocks.Scanner.run, os.getpid()

    def run(*arguments, **options):
        if os.getpid() == parent:
            read_here.touch()
        for _ in range(3000):
            if read_here.exists():
                return scan_stretch(*arguments, **options)
            time.sleep(0.01)
        raise AssertionError("the parent only waited")

    monkeypatch.setattr(blocks.Scanner, "run", run)
    (path := tmp_path / "trace").write_bytes(CLEAN)
    (trace,) = read_profiles(open_path(path), jobs=2)
    assert [trace.names[n] for n in trace.name_ids] == [each["name"] for each in EVENTS]


def test_a_log_after_the_array_is_not_repaired_as_if_it_were_events(tmp_path, monkeypatch):
    parent, run, faults = os.getpid(), blocks.Scanner.run, []

    def slow_in_a_worker(*arguments, **options):
        time.sleep(0 if os.getpid() == parent else 0.1)
        return run(*arguments, **options)

    monkeypatch.setattr(blocks.Scanner, "run", slow_in_a_worker)
    monkeypatch.setattr(DamageLog, "add", partialmethod(counting, DamageLog.add, faults))
    log = b'step {"name": "loss", "value": NaN}, {"name": "rate"} done\n' * 8000
    (path := tmp_path / "trace").write_bytes(CLEAN + b"\n" + log)
    (trace,) = read_profiles(open_path(path), jobs=2)
    assert (len(trace), list(trace.damage)) == (len(EVENTS), [])
    assert len(faults) < 50


def counting(log, add, calls, *arguments):
    calls.append(arguments)
    add(log, *arguments)


def test_a_limit_that_a_worker_meets_is_still_a_refusal(tmp_path):
    path = tmp_path / "trace"
    path.write_bytes(CLEAN.replace(b'"ts": 30000,', b'"deep": %b,' % (b"[" * 300 + b"]" * 300)))
    with pytest.raises(OverLimit):
        read_profiles(open_path(path), jobs=2)


def test_a_worker_that_is_killed_ends_the_reading(tmp_path, monkeypatch):
    parent, run = os.getpid(), blocks.Scanner.run

    def run_or_die(*arguments):
        return run(*arguments) if os.getpid() == parent else os.kill(os.getpid(), 9)

    monkeypatch.setattr(blocks.Scanner, "run", run_or_die)
    path = tmp_path / "trace"
    path.write_bytes(CLEAN)
    with pytest.raises(Unreadable, match="a process decoding it was ended by SIGKILL"):
        read_profiles(open_path(path), jobs=2)


def test_lines_that_are_counted_ahead_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("tracelint.formats.chrome.reader.LEAST_BYTES", 100_000)
    monkeypatch.setattr("tracelint.source.positions._CHUNK", 500)
    (path := tmp_path / "trace").write_bytes(CLEAN)
    (trace,) = read_profiles(open_path(path), jobs=2)
    for offset in range(0, len(CLEAN), 9973):
        place = CLEAN.count(b"\n", 0, offset) + 1, offset - CLEAN.rfind(b"\n", 0, offset)
        assert trace.source.lines.place(offset) == place
        assert trace.source.offset_at(*place) == offset
