"""Signs that the profiler did not record everything."""

from tracelint.analysis.timeline import runtime_calls, span
from tracelint.model.profile import Profile, Records
from tracelint.model.trace import Trace
from tracelint.vocabulary import calls
from tracelint.vocabulary.kinds import Kind


def is_empty(profile: Profile) -> bool:
    return (
        isinstance(profile, Trace)
        and not span(profile)
        and not len(profile.untimed)
        and not profile.select(Kind.OP, Kind.KERNEL)
    )


def untimed(profile: Profile) -> Records:
    """Work with a timestamp of 0 among real ones, a negative duration, or no times at all."""
    return profile.at(profile.untimed if isinstance(profile, Trace) else [])


def launch_count(profile: Profile) -> int:
    every = runtime_calls(profile) if isinstance(profile, Trace) else profile.select(Kind.RUNTIME)
    return every.named(calls.LAUNCH).count
