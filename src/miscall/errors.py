"""The one error that users are meant to see."""


class MiscallError(Exception):
    """A problem that the user can fix. The message names the cause, and is shown with no traceback."""
