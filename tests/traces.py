"""Builds and reads small traces for the tests."""

import json

from tracelint.api import check_source
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.formats.chrome.envelope import find_events
from tracelint.formats.chrome.reader import read_trace
from tracelint.source.opening import open_bytes
from tracelint.testing import flags


def event(name, ts, dur, cat="cpu_op", pid=1, tid=1, **args):
    times = {"ts": ts, "dur": dur}
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, **times, "args": args}


def document(events, **envelope):
    return json.dumps({"schemaVersion": 1, **envelope, "traceEvents": events}, indent=1).encode()


def played(*parts, as_table=False):
    return flags(*parts, as_table=as_table).content()


def read(data, **options):
    source = open_bytes(data, "trace.json")
    trace, _ = read_trace(source, find_events(source.text), **options)
    return trace


def checked(data, **settings):
    linters = Linters(Settings(isolated=True, **settings))
    return check_source("trace.json", lambda: open_bytes(data, "trace.json"), None, linters)[0]


def findings(data, **settings):
    result = checked(data, **settings)
    assert not result.errors
    return [finding for profile in result.profiles for finding in profile.findings]


def names(records):
    return [record.name for record in records]
