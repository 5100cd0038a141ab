import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracelint.model import nesting
from tracelint.model.nesting import marked_ancestors, outermost_of_group, subtree_totals
from traces import document, event, names, read

forests = st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=40)


def ancestry(parents, index):
    return [] if index < 0 else [index, *ancestry(parents, parents[index])]


@given(forests)
def test_doubling_gives_what_climbing_one_level_at_a_time_gives(forest):
    parents = np.array([max(-1, index - back) for index, (back, _) in enumerate(forest)], int)
    marked = np.array([mark for _, mark in forest], bool)
    lines = [ancestry(parents, index) for index in range(len(forest))]
    hits = [[index for index in line if marked[index]] or [-1] for line in lines]
    assert marked_ancestors(parents, marked, outermost=False).tolist() == [h[0] for h in hits]
    assert marked_ancestors(parents, marked, outermost=True).tolist() == [h[-1] for h in hits]
    totals = [sum(line[0] for line in lines if index in line) for index in range(len(forest))]
    assert subtree_totals(parents, np.arange(len(forest), dtype=float)).tolist() == totals


def test_callers_are_found_at_any_depth():
    trace = read(document([event(f"level{n}", 10 * n, 20 * (300 - n)) for n in range(300)]))
    deepest, among = np.array([299]), trace.select().named(r"^level(3|100)$")
    assert names(trace.at(trace.enclosing(deepest, among))) == ["level100"]
    assert names(trace.at(trace.enclosing(deepest, among, outermost=True))) == ["level3"]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 2)), min_size=1, max_size=30))
def test_the_outermost_of_a_group_has_no_ancestor_in_it(nodes):
    parents = [pick % (index + 1) - 1 for index, (pick, _) in enumerate(nodes)]
    groups = [group for _, group in nodes]

    def above(index):
        return [] if (parent := parents[index]) < 0 else [groups[parent], *above(parent)]

    found = outermost_of_group(np.array(parents), np.array(groups))
    assert found.tolist() == [group not in above(index) for index, group in enumerate(groups)]


SPANS = st.lists(st.tuples(*[st.integers(0, most) for most in (2, 6, 6, 2)]), max_size=40)


@given(SPANS)
def test_spans_are_ordered_by_lane_start_length_and_rank(spans):
    lanes, starts, lengths, ranks = np.array(spans, np.int32).reshape(-1, 4).T
    order = nesting.nesting_order(lanes, starts * 1.0, (starts + lengths) * 1.0, ranks)
    keys = [(lane, start, -length, rank) for lane, start, length, rank in spans]
    assert order.tolist() == sorted(range(len(spans)), key=keys.__getitem__)


@pytest.mark.parametrize("at_once", [1, 3, 1000])
def test_nesting_does_not_depend_on_how_many_events_are_taken_at_once(monkeypatch, at_once):
    monkeypatch.setattr(nesting, "AT_ONCE", at_once)
    monkeypatch.setattr("tracelint.model.trace.AT_ONCE", at_once)
    events = [event("outer", 0, 1000)]
    for start in range(10, 900, 100):
        events += [event("middle", start, 80), event("inner", start + 10, 50)]
    trace = read(document([*events, event("after", 2000, 5), event("beside", 20, 5, tid=2)]))
    expected = [-1, *(parent for middle in range(1, 19, 2) for parent in (0, middle)), -1, -1]
    assert trace.parents.tolist() == expected
    around = trace.enclosing(trace.select().indices, trace.select().named("outer"))
    assert around.tolist() == [-1, *[0] * 18, -1, -1]
