"""A small profile that a rule must flag or must pass."""

from collections.abc import Callable

from msgspec import Struct


class Example(Struct, frozen=True, kw_only=True):
    content: Callable[[], bytes]
    """Builds the profile. Examples load with their rule, so this waits until one is run."""
    must_flag: bool
    title: str = ""
    severity: str | None = None
    count: int | None = None
    says: str | None = None
    """Text that the top finding's message or fix must hold."""
    options: dict[str, object] = {}
