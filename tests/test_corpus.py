"""The answers that the corpus's case files hold the command to."""

import shlex
import statistics
import subprocess
import sys

import pytest

import tracelint
from tracelint.source.errors import TracelintError


@pytest.mark.parametrize(
    "cases", ["samples", "traces", "damaged", "torch-tables", "nvidia-tables", "verdicts"]
)
def test_cases(corpus, cases):
    checker = corpus.parent / "tools" / "check_cases.py"
    command = shlex.join([sys.executable, "-m", "tracelint"])
    done = subprocess.run(
        [sys.executable, checker, corpus / f"{cases}.toml", "--command", command],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_median_real_trace_gets_at_most_three_warnings(corpus):
    counts = []
    for path in (corpus / "traces").iterdir():
        try:
            found = tracelint.lint(path).findings
        except TracelintError:
            continue
        counts.append(sum(finding.severity != "info" for finding in found))
    assert len(counts) > 40
    assert statistics.median(counts) <= 3
