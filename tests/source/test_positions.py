from hypothesis import given
from hypothesis import strategies as st

from tracelint.source import positions
from tracelint.source.buffer import MemoryBuffer
from tracelint.source.opening import open_bytes
from tracelint.source.positions import LineIndex, Location, Span

CHARACTERS = [b"a", b"\n", b"\r\n", b"\xff", *(c.encode() for c in "é\u2028😀")]


@given(st.lists(st.sampled_from(CHARACTERS), max_size=60), st.integers(5, 20))
def test_places_count_code_points_at_any_chunk_size(characters, chunk):
    original, positions._CHUNK = positions._CHUNK, chunk
    try:
        index = LineIndex(MemoryBuffer(b"".join(characters)))
        offset, line, column = 0, 1, 1
        for character in characters:
            assert index.place(offset) == (line, column)
            assert index.offset(line, column) == offset
            offset += len(character)
            line, column = (line + 1, 1) if character.endswith(b"\n") else (line, column + 1)
    finally:
        positions._CHUNK = original


def test_a_bom_counts_as_nothing():
    for encoding in ("utf-8-sig", "utf-16", "utf-32"):
        source = open_bytes("é: name".encode(encoding), "x")
        assert source.locate(Span(4, 8)) == Location(1, 4, 1, 8)


def test_an_excerpt_is_a_window_of_a_long_line():
    excerpt = open_bytes(b"a" * 10**6 + b"NAME" + b"b" * 10**6, "x").excerpt(Span(10**6, 10**6 + 4))
    assert excerpt.marked == "NAME"
    assert len(excerpt.before + excerpt.after) < 2000
    assert (excerpt.starts_line, excerpt.ends_line) == (False, False)
