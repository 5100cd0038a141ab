"""What the decoder has learnt from earlier blocks never changes what it reads."""

import json

import pytest

from tracelint.formats.chrome.columns import Columns

USUAL = {"ph": "X", "cat": "cpu_op", "pid": 1, "tid": 2}


def tracks_read(*blocks):
    columns = Columns()
    for events in blocks:
        columns.add(json.dumps(events).encode())
    return [columns.values("track")[number] for number in columns.peek("track")]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"ph": "i"}, ("i", "cpu_op", 1, 2)),
        ({"cat": "kérnel"}, ("X", "kérnel", 1, 2)),
        ({"pid": "1"}, ("X", "cpu_op", "1", 2)),
        ({"pid": 2, "tid": 1}, ("X", "cpu_op", 2, 1)),
        ({"tid": -2}, ("X", "cpu_op", 1, -2)),
        ({"tid": 2**64 - 1}, ("X", "cpu_op", 1, 2**64 - 1)),
        ({"pid": True}, ("X", "cpu_op", "True", 2)),
        ({"pid": 1.0}, ("X", "cpu_op", "1.0", 2)),
        ({"cat": None}, ("X", "", 1, 2)),
    ],
)
def test_a_track_that_comes_late_is_read_as_written(other, expected):
    usual, late = [USUAL] * 600, [USUAL] * 599 + [USUAL | other]
    before = [("X", "cpu_op", 1, 2)] * 599
    assert tracks_read(usual, late, late)[600:] == [*before, expected] * 2


def test_fields_that_are_left_out_stay_empty():
    assert set(tracks_read([{"ph": "M"}] * 600, [{"ph": "M"}] * 600)) == {("M", "", "", "")}


def test_more_threads_than_are_learnt():
    events = [USUAL | {"tid": number} for number in range(1000)]
    assert [track[3] for track in tracks_read(events, events)] == [*range(1000)] * 2
