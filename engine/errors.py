"""The one error that is meant for people."""


class NextbuyError(Exception):
    """A failure whose message names the cause and the fix. It is shown without a traceback."""
