"""The one error that users are meant to see."""


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the mend.

    The command line prints it without a traceback and exits with 2.
    """
