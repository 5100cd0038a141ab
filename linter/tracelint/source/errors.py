"""The errors that a user can cause, each with one sentence that says what to do."""


class TracelintError(Exception):
    """The job could not be done: a bad input file, config or rule."""

    code = "error"


class Unreadable(TracelintError):
    """A file that should be a profile and cannot be read. The message follows the file's name."""

    code = "unreadable"


class OverLimit(Unreadable):
    """A file past one of the limits in `limits`."""

    code = "over-limit"


class NotAProfile(TracelintError):
    """A file that holds no profile. The message follows the file's name."""

    code = "not-a-profile"
