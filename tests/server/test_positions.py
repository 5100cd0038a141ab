import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from editing import applied, width
from tracelint.server import positions
from tracelint.server.documents import Document
from tracelint.server.messages import Counting

TEXTS = st.text("a\r\né\u2028\x0c\U0001f525", max_size=40)


def place(text, index, encoding):
    lines = re.split("\r\n|\r|\n", text[:index])
    return len(lines) - 1, width(lines[-1], encoding)


def boundaries(text):
    return [i for i in range(len(text) + 1) if text[max(0, i - 1) : i + 1] != "\r\n"]


@given(TEXTS, st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_positions_and_offsets_follow_the_specification(text, encoding):
    with patch.object(positions, "_CHUNK", 5):
        index = positions.positions_in(text, Counting(encoding))
        for at in boundaries(text):
            offset, position = len(text[:at].encode()), place(text, at, encoding)
            assert index.position(offset) == position
            assert index.offset(position) == offset
            if text[at : at + 1] in "\r\n":
                assert index.offset((position[0], position[1] + 9)) == offset
        assert index.offset((99, 0)) == len(text.encode())


@given(TEXTS, st.data())
def test_edits_give_the_editors_text(text, data):
    with patch.object(positions, "_CHUNK", 5):
        document = Document("untitled:1", text, 0, Counting())
        for inserted in data.draw(st.lists(TEXTS, max_size=4)):
            ends = sorted(data.draw(st.sampled_from(boundaries(text))) for _ in range(2))
            start, end = (place(text, at, "utf-16") for at in ends)
            document.edit((start, end), inserted)
            where = types.Range(types.Position(*start), types.Position(*end))
            text = applied(text, types.TextEdit(where, inserted))
            assert document.text == text
