"""A linter for GPU profiles. Names load on first use, so that the command starts fast."""

import importlib
import os
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# In a checkout, rules/ and grammar/ stand beside linter/; a wheel has them inside the package.
_checkout = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))  # noqa: PTH120
if os.path.isfile(os.path.join(_checkout, "grammar", "trace_json.lark")):  # noqa: PTH113, PTH118
    __path__.append(_checkout)

if TYPE_CHECKING:
    from tracelint.api import Result, lint
    from tracelint.engine.rule import Evidence, GradedRule, Rule, option
    from tracelint.model.finding import Finding, Severity
    from tracelint.model.profile import Profile, Record, Records
    from tracelint.source.errors import TracelintError
    from tracelint.vocabulary.kinds import Kind

__all__ = [
    "Evidence",
    "Finding",
    "GradedRule",
    "Kind",
    "Profile",
    "Record",
    "Records",
    "Result",
    "Rule",
    "Severity",
    "TracelintError",
    "lint",
    "option",
]

_HOMES = {
    "api": ("Result", "lint"),
    "engine.rule": ("Evidence", "GradedRule", "Rule", "option"),
    "model.finding": ("Finding", "Severity"),
    "model.profile": ("Profile", "Record", "Records"),
    "source.errors": ("TracelintError",),
    "vocabulary.kinds": ("Kind",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"tracelint.{home}"), name)
        raise AttributeError(f"module 'tracelint' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
