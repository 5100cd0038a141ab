"""What rules stand on. Open to teams' rules, and provisional: it may change between releases."""

from tracelint.analysis.blocking import Reason
from tracelint.analysis.cold import steady
from tracelint.analysis.sites import by_calling_op
from tracelint.analysis.totals import Overview, overview
from tracelint.analysis.waits import Trigger, Wait, blocking_copies, explicit_syncs, worth_reporting
from tracelint.analysis.wording import code, counted, duration, listed, percent

__all__ = [
    "Overview",
    "Reason",
    "Trigger",
    "Wait",
    "blocking_copies",
    "by_calling_op",
    "code",
    "counted",
    "duration",
    "explicit_syncs",
    "listed",
    "overview",
    "percent",
    "steady",
    "worth_reporting",
]
