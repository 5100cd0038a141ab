"""From a path, a stream or bytes to a Source. Nothing here trusts a file's name."""

import codecs
import json
import os
import stat
from pathlib import Path
from typing import IO

from tracelint.source import inflate, limits
from tracelint.source.buffer import Buffer, FileBuffer, MemoryBuffer, SpoolBuffer
from tracelint.source.errors import Unreadable
from tracelint.source.foreign import refuse_foreign
from tracelint.source.text import Source

_SNIFF = 4096


def open_path(path: str | os.PathLike[str], name: str | None = None) -> Source:
    name = os.fspath(path) if name is None else name
    try:
        file = Path(path).open("rb")  # noqa: SIM115 - the buffer owns it
    except FileNotFoundError:
        raise Unreadable("does not exist.") from None
    except OSError as problem:
        raise Unreadable(f"cannot be opened: {problem.strerror}.") from problem
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return open_stream(file, name)
    buffer = FileBuffer(file)
    if buffer.size() > limits.MAX_BYTES:
        refuse_foreign(buffer.read(0, _SNIFF), name)
        raise limits.too_large()
    return _decoded(name, buffer, buffer.size())


def open_stream(stream: IO[bytes], name: str) -> Source:
    return _decoded(name, SpoolBuffer(iter(lambda: stream.read(1 << 20), b"")), None)


def open_bytes(data: bytes, name: str) -> Source:
    return _decoded(name, MemoryBuffer(data), len(data))


def _decoded(name: str, buffer: Buffer, size: int | None) -> Source:
    inflater = None
    if buffer.read(0, len(inflate.MAGIC)) == inflate.MAGIC:
        inflater = inflate.Inflater(buffer)
        buffer = SpoolBuffer(iter(inflater))
        if not buffer.read(0, 1) and inflater.cut_off:
            raise Unreadable("is a gzip file that is cut off before any content; copy it again.")
    head = buffer.read(0, _SNIFF)
    encoding = json.detect_encoding(head)
    # Without a BOM the guess rests on zero bytes, which binary files have too.
    is_text = encoding in ("utf-16", "utf-32") or head.decode(encoding, "replace")[:64].isascii()
    if encoding == "utf-8-sig":
        buffer = SpoolBuffer(buffer.chunks(len(codecs.BOM_UTF8)))
    elif encoding != "utf-8" and is_text:
        text = codecs.iterdecode(buffer.chunks(), encoding, "replace")
        buffer = SpoolBuffer(piece.encode() for piece in text)
    refuse_foreign(buffer.read(0, _SNIFF), name)
    return Source(name, buffer, size, inflater)
