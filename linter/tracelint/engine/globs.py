"""Path globs, the same in suppressions, baselines and the config."""

import os
import re
from pathlib import Path

_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def relative_path(path: Path, root: Path) -> str:
    """With forward slashes, and `..` where `path` lies outside `root`."""
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # Another drive.
        return path.as_posix()


def glob_matches(glob: str, path: str) -> bool:
    """As in .gitignore: `*` stays in one folder and `**` crosses them, a glob without a slash
    matches a name at any depth, and a folder matches all that is in it. `[*]` is a plain `*`."""
    anchored = "/" in glob.rstrip("/")
    pieces = re.findall(r"\*\*/|\*\*|\[[^\]/]+\]|.", glob.removeprefix("./").rstrip("/"), re.DOTALL)
    pattern = "".join(_PARTS.get(piece) or _literal(piece) for piece in pieces)
    return bool(re.fullmatch(f"{'' if anchored else '(?:.*/)?'}{pattern}(?:/.*)?", path, re.DOTALL))


def _literal(piece: str) -> str:
    if len(piece) == 1:
        return re.escape(piece)
    from fnmatch import translate

    return translate(piece).removesuffix(r"\Z").removesuffix(r"\z")
