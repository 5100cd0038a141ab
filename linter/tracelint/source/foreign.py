"""Files that are not readable profiles, named for what they are."""

from tracelint.source.errors import NotAProfile, Unreadable


def refuse_foreign(head: bytes, name: str) -> None:
    """Raise if a file's first bytes, after gzip and transcoding, show that it cannot be read."""
    if not head:
        raise NotAProfile("is empty.")
    if head.startswith(b"version https://git-lfs"):
        raise Unreadable("is a Git LFS pointer, not the profile itself; run `git lfs pull`.")


def no_profile_in(head: bytes, name: str) -> NotAProfile:
    return NotAProfile("is not a profile: it holds no trace events and no profiler table.")
