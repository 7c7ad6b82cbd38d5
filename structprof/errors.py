"""The base error and warning. The command line prints either as one line."""

import warnings


class StructprofError(Exception):
    """The work cannot be done. The message names the cause and the remedy."""


class StructprofWarning(UserWarning):
    """The work goes on, but its result lacks something."""


def warn(message: str) -> None:
    warnings.warn(message, StructprofWarning, stacklevel=2)
