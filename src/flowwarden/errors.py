"""The one error that is the user's to mend. Anything else that is raised is a bug."""

NEEDS_DASK_EXTRA = "needs an optional extra; in flowwarden's source, run `pip install '.[dask]'`"


class InputError(ValueError):
    """Bad input or usage. The message is one line: the file, the cause, and what to do next."""
