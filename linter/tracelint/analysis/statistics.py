"""Column statistics. NumPy's functions import numpy.ma, which costs more than a small lint."""

import numpy as np

from tracelint.model.profile import NONE, Indices, Times, narrowed


def median(values: Times) -> float:
    """The median, or 0 if there are no values."""
    if not len(values):
        return 0.0
    middle = [(len(values) - 1) // 2, len(values) // 2]
    return float(np.partition(values, middle)[middle].mean())


def group_numbers(*columns: Indices) -> Indices:
    """One number for each row, equal where the rows are equal in every column."""
    order = np.lexsort([narrowed(column) for column in columns])
    changes = np.zeros(len(order), bool)
    for ordered in (column.take(order) for column in columns):
        changes[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(changes)
    return numbers


def latest_with_key(keys: Indices, times: Times, wanted: Indices, until: Times) -> Indices:
    """For each of `wanted`, the position of the last row with that key up to its time, or NONE."""
    if not len(keys):
        return np.full(len(wanted), NONE)
    # Complex numbers sort by their real part first.
    order = np.argsort(rows := keys + 1j * times, kind="stable")
    slots = np.searchsorted(rows[order], wanted + 1j * until, "right") - 1
    return np.where((slots >= 0) & (keys[order[slots]] == wanted), order[slots], NONE)
