"""The one error that is the user's to mend. Anything else that is raised is a bug."""


class InputError(ValueError):
    """Bad input or usage. The message is one line: the file, the cause, and what to do next."""
