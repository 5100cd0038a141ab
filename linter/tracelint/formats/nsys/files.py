"""Turns an input into a database file that SQLite can open without leaving a mark beside it."""

import re
import shutil
import sqlite3
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracelint.formats.format import Progress
from tracelint.formats.nsys.database import Database
from tracelint.source import limits
from tracelint.source.errors import NotAProfile, Unreadable
from tracelint.source.foreign import SQLITE_MAGIC
from tracelint.source.text import Source
from tracelint.vocabulary import nsys

# Page size, write version, change counter, pages, and the change for which that count holds.
_HEADER = struct.Struct(">16xHB5xII60xI")
_WAL_VERSION = 2
_LOCK_WAIT_SECONDS = 0.5
_HEAD_BYTES = 1 << 20
_AGAIN = "copy it again, or export it again with `nsys export --type=sqlite`."


@contextmanager
def export_of(source: Source, progress: Progress | None) -> Iterator[Database | None]:
    """The export that an input is, or that nsys makes of it.

    None stands for another program's database, and for a report where nsys is not installed.
    """
    is_report = source.data.read(0, len(SQLITE_MAGIC)) != SQLITE_MAGIC
    program = _installed_nsys() if is_report else None
    if is_report and not program:
        yield None
        return
    # The stack closes the database before it removes the folder, as Windows requires.
    with ExitStack() as stack:

        def scratch(name: str) -> Path:
            return Path(stack.enter_context(TemporaryDirectory(prefix="tracelint-")), name)

        database = None
        try:
            path = source.data.path() or _copied(source, scratch("input.nsys-rep"))
            if program:
                path = _exported(program, path, scratch("export.sqlite"))
            size = path.stat().st_size
            if (log := Path(f"{path}-wal")).is_file() and log.stat().st_size:
                # Only by writing an index beside it can SQLite read a write-ahead log.
                path, size = _copied(source, scratch("copy.sqlite")), size + log.stat().st_size
                shutil.copyfile(log, f"{path}-wal")
                connection = _connect(path, "mode=ro")
            else:
                _refuse_unfinished(path)
                connection = _connect(path, "mode=ro&immutable=1")
            database = Database(stack.enter_context(closing(connection)), size, progress)
            yield database if any(map(database.has, nsys.OWN_TABLES)) else None
        except OSError as problem:
            raise Unreadable(
                f"cannot be read through the temporary folder ({problem.strerror}); "
                "set TMPDIR to a folder with room."
            ) from problem
        # SQLite's own message quotes the file, whose bytes need not be UTF-8.
        except (sqlite3.Error, UnicodeDecodeError) as problem:
            raise _refusal(
                problem, is_export=bool(database) or _looks_like_export(source)
            ) from None


class _CutOff(sqlite3.DatabaseError):
    """The file is shorter than its header says. SQLite would read zeros for part of a page."""


def _installed_nsys() -> str | None:
    """Windows looks in the working folder too, which may be a stranger's checkout."""
    program = shutil.which("nsys")
    return program if program and Path(program).is_absolute() else None


def _copied(source: Source, path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(source.data.chunks())
    return path


def _exported(program: str, report: Path, export: Path) -> Path:
    command = [program, "export", "--type=sqlite", f"--output={export}", str(report)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as problem:
        raise Unreadable(f"needs {program}, which does not start: {problem.strerror}.") from problem
    if done.returncode or not export.is_file():
        # It draws a progress bar on the stream that has its errors.
        said = re.sub(rb"\[[= ]*\d+% *\]", b"", done.stderr) or done.stdout
        reason = " ".join(said.decode(errors="replace").split())[:300].rstrip(".")
        raise Unreadable(
            f"could not be exported by {program} ({reason or f'status {done.returncode}'}); "
            "the report must be whole, and nsys as new as the one that recorded it."
        )
    if export.stat().st_size > limits.MAX_BYTES:
        raise limits.too_large()
    return export


def _connect(path: Path, options: str) -> sqlite3.Connection:
    # SQLite takes no host in a URI, so that of a Windows share goes in the path.
    uri = re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())
    return sqlite3.connect(f"{uri}?{options}", timeout=_LOCK_WAIT_SECONDS, uri=True)


def _refuse_unfinished(path: Path) -> None:
    """Raises if a writer holds the file or died in it, which an immutable connection ignores."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise _CutOff
    page_size, version, change, pages, counted_at = _HEADER.unpack(header)
    if version != _WAL_VERSION:  # In that mode even a reader makes files.
        try:
            with closing(_connect(path, "mode=ro")) as connection:
                connection.execute("PRAGMA schema_version")
        except sqlite3.Error as problem:
            # Any other error will recur, unless it is that of a file system without locks.
            if _code(problem) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY):
                raise
    page_size = 1 << 16 if page_size == 1 else page_size
    if change == counted_at and path.stat().st_size < pages * page_size:
        raise _CutOff


def _code(problem: Exception) -> int:
    return getattr(problem, "sqlite_errorcode", 0) & 0xFF


def _looks_like_export(source: Source) -> bool:
    head = source.data.read(0, _HEAD_BYTES)
    return not head.startswith(SQLITE_MAGIC) or any(t.encode() in head for t in nsys.OWN_TABLES)


def _refusal(problem: Exception, *, is_export: bool) -> Unreadable | NotAProfile:
    if _code(problem) == sqlite3.SQLITE_TOOBIG and is_export:
        return limits.record_too_large("a text")
    reason = {
        sqlite3.SQLITE_BUSY: "is locked by a program that writes to it; run again when that ends.",
        sqlite3.SQLITE_READONLY: f"was left half written; {_AGAIN}",
    }.get(
        _code(problem), f"is {'cut off' if isinstance(problem, _CutOff) else 'corrupt'}; {_AGAIN}"
    )
    # Another program's database must not fail the check of its folder, whatever its state.
    return (Unreadable if is_export else NotAProfile)(f"is an SQLite database that {reason}")
