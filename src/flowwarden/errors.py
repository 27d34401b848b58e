"""What is the user's to mend. Anything else that is raised is a bug."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

NEEDS_DASK_EXTRA = "needs an optional extra; in flowwarden's source, run `pip install '.[dask]'`"


class InputError(ValueError):
    """Bad input or usage. The message is one line: the file, the cause, and what to do next."""


class IncompleteScan(InputError):
    """`scan` judged what it could, but not all of its input was read, or its result not stored.

    `incidents` is what `scan` would have returned, and `faults` has a line for each cause.
    """

    def __init__(self, faults: list[str], incidents: Any) -> None:
        super().__init__(faults, incidents)
        self.faults, self.incidents = faults, incidents

    def __str__(self) -> str:
        return "; ".join(self.faults)


class UnreadInputWarning(UserWarning):
    """A result lacks part of its input, such as the end of a file that was cut short."""


def one_line(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    return f"{where}{error.strerror or error}"


@contextmanager
def noting(faults: list[str] | None) -> Iterator[None]:
    """Given a list, bad input ends only this block, and is added to the list."""
    try:
        yield
    except (InputError, OSError) as error:
        if faults is None:
            raise
        if one_line(error) not in faults:
            faults.append(one_line(error))
