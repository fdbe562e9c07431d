"""The errors that awaitsan raises on purpose, and its exit statuses."""

USAGE_ERROR = 2
FOUND = 66


class UsageError(ValueError):
    """A setting, an option or an input file is wrong. The message names the cause."""


class TooLargeError(Exception):
    """A source is beyond the limits of the analysis."""
