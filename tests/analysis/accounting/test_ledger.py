"""No idle microsecond is lost, and none is claimed by two findings."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depth import THOROUGH, cases
from tracelint.analysis import overview
from tracelint.analysis.accounting.ledger import Cause, ledger
from tracelint.analysis.timeline.activity import busy, span
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.formats.registry import read_profiles
from tracelint.source.errors import TracelintError
from tracelint.source.opening import open_bytes, open_path
from tracelint.testing import (
    annotation,
    call,
    compiled,
    download,
    host,
    kernel,
    load_batch,
    op,
    steps,
    sync,
    upload,
)
from traces import played

ONE_TIME = ("cold-start", "cold-compile", "recompile")
ROUNDING_US = 0.1
LINTER = Linters(Settings(isolated=True)).for_file(None)

ms = st.sampled_from([0.002, 0.05, 1.5, 30, 200])
FILL = op("aten::zero_", kernel("FillFunctor<float>", ms=0.002), ms=0.05)
UPDATE = op("aten::addcdiv_", kernel(ms=0.002), ms=0.05)
actions = st.one_of(
    st.builds(host, ms),
    st.builds(lambda t, stream: kernel(ms=t, stream=stream), ms, st.sampled_from([7, 9])),
    st.builds(lambda t: kernel("new", ms=1, launch_ms=t), ms),
    st.builds(lambda t, p: op("aten::item", download(ms=t, pinned=p)), ms, st.booleans()),
    st.builds(lambda t, n: op("aten::to", upload(ms=t, non_blocking=n)), ms, st.booleans()),
    st.builds(call, st.sampled_from(["cudaMalloc", "cudaFree", "cudaLaunchKernel"]), ms),
    st.builds(call, st.just("cudaStreamSynchronize"), ms),
    st.builds(sync, st.sampled_from(["device", "stream", "event"])),
    st.builds(lambda t: op("aten::sort", ms=t), ms),
    st.just(annotation("zeroing", *[FILL] * 9)),
)
parts = st.recursive(
    actions,
    lambda inner: st.one_of(
        st.builds(lambda p, t, w: load_batch(p, ms=t, workers=w), inner, ms, st.booleans()),
        st.builds(lambda p, t: compiled(p, compile_ms=t), inner, st.sampled_from([0, 50])),
        st.builds(lambda p: annotation("Optimizer.step#Adam.step", p, *[UPDATE] * 12), inner),
    ),
    max_leaves=3,
)


def assert_claims_are_disjoint(profile):
    result, problems = LINTER.check(profile, None)
    assert not problems
    book = ledger(profile)
    if book is None:
        return
    if profile.kind == "trace":
        claimed = sum(f.recoverable_us or 0 for f in result.findings if f.rule in ONE_TIME)
        assert claimed <= book.idle_us[Cause.COLD] + ROUNDING_US
    if profile.kind == "table":
        totals = overview(profile)
        steady_idle = sum(book.idle_us.values()) - book.idle_us[Cause.COLD]
        assert steady_idle == pytest.approx(totals.steady_us - totals.gpu_busy_us, abs=ROUNDING_US)
        return
    for a, b in combinations([busy(profile), *book.when.values()], 2):
        assert (a & b).total == 0
    whole = sum(book.idle_us.values()) + busy(profile).total
    assert whole == pytest.approx(span(profile).total, abs=ROUNDING_US)
    assert book.by_wait.sum() == pytest.approx(book.idle_us[Cause.WAIT], abs=ROUNDING_US)


@settings(max_examples=cases(150))
@given(st.lists(parts, max_size=3), st.lists(parts, min_size=1, max_size=6), st.booleans())
def test_on_any_program(before, loop, as_table):
    data = played(*before, steps(3, *loop), sync(), as_table=as_table)
    assert_claims_are_disjoint(*read_profiles(open_bytes(data, "t")))


def test_on_the_whole_corpus(corpus):
    seen = 0
    for path in sorted(corpus.glob("*/*")):
        if path.stat().st_size > 500_000 and not THOROUGH:
            continue
        try:
            profiles = read_profiles(open_path(path))
        except TracelintError:
            continue
        for profile in profiles:
            assert_claims_are_disjoint(profile)
            seen += 1
    assert seen > 100
