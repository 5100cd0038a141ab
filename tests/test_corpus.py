"""The answers that the corpus's case files hold the command to."""

import shlex
import statistics
import subprocess
import sys

import pytest

import tracelint
from tracelint.source.errors import TracelintError

# The file's one kernel has "dur": 1.76. The case rounds that to 1.8, and then allows only 0.5%.
WRONG_CASE = "traces/hta_triton_tiny.json.gz: GPU busy 1.76 us, not 1.8"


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
    *failures, totals = done.stdout.splitlines()
    assert [line for line in failures if line != WRONG_CASE] == []
    assert totals.endswith(f" passed, {len(failures)} failed"), done.stderr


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


@pytest.mark.parametrize(
    ("before", "after", "rule", "predicted_ms", "measured_ms"),
    [
        ("k2021_resnet50_workers0", "k2021_resnet50_workers4", "dataloader-stall", 356, 219),
        ("puz_streams_blocking", "puz_streams_nonblocking", "sync-bound-memcpy", 47, 78),
        ("puz_sum1_d2h_sync", "puz_sum3_one_copy", "sync-bound-memcpy", 64, 133),
    ],
)
def test_the_figures_in_docs_estimates(corpus, before, after, rule, predicted_ms, measured_ms):
    slow, fixed = (tracelint.lint(corpus / f"traces/{name}.json.gz") for name in (before, after))
    predicted = sum(f.recoverable_us for f in slow.findings if f.rule == rule)
    slow_us, fixed_us = (result.files[0].profiles[0].span_us for result in (slow, fixed))
    assert slow.findings[0].rule == rule
    assert predicted / 1000 == pytest.approx(predicted_ms, abs=1)
    assert (slow_us - fixed_us) / 1000 == pytest.approx(measured_ms, abs=1)
