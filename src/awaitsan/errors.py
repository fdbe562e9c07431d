"""The one error that awaitsan raises on purpose."""


class UsageError(ValueError):
    """A setting, an option or an input file is wrong. The message names the cause."""
