"""Small synthetic jobs, for the tests of `check`, baselines, reports and `diff`."""

import gzip
import io
import json
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

from tracelint.cli.commands import run
from tracelint.testing import download, flags, host, kernel, op, steps, sync

SYNC_RULE = "sync-bound-memcpy"
ONLY_SYNCS = ("--select", SYNC_RULE)


def read_back(name="aten::item", kernel_ms=2.0, host_ms=1.0):
    """A wait for a kernel, after which the GPU idles for `host_ms`."""
    return kernel(ms=kernel_ms), op(name, download()), host(host_ms)


def syncing(number=3, *more, **how):
    return steps(number, *read_back(**how), *more)


def clean(number=3, ms=2.0):
    """Work spread over enough kernels that none stands out, on a GPU that never idles."""
    work = steps(
        number, *(kernel(f"work_{letter}", ms=ms / 20) for letter in "abcdefghijklmnopqrst")
    )
    return lambda recorder: recorder.run([work, sync()])


def record(path, *parts, as_table=False):
    content = flags(*parts, as_table=as_table).content()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def call(*arguments, cwd):
    """As the `run` fixture, without the cost of a new process."""
    out, err = io.StringIO(), io.StringIO()
    with chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        status = run([*map(str, arguments)])
    return CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def files_in(done):
    return json.loads(done.stdout)["files"]


def findings_in(done):
    return [f for file in files_in(done) for p in file["profiles"] for f in p["findings"]]
