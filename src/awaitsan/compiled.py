"""One extension stands in for the busiest modules of `watching`, `probes` and `ordering`, where it was built."""

from importlib import import_module

_NAME = "awaitsan._compiled"


def load() -> None:
    """It enters each of them in `sys.modules`, so their source is never imported."""
    try:
        import_module(_NAME)
    except ModuleNotFoundError as error:
        if error.name != _NAME:
            raise
