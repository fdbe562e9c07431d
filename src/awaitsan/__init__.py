"""A race detector for asyncio, trio and anyio programs. The names here are public; all others are private.

Under `awaitsan run pytest` this package is imported before pytest, which would warn without: PYTEST_DONT_REWRITE
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from awaitsan.api import install, watch
    from awaitsan.errors import UsageError
    from awaitsan.finding import Access, Evidence, Finding, Frame, Harm, Kind, Store, Task

__all__ = ["Access", "Evidence", "Finding", "Frame", "Harm", "Kind", "Store", "Task", "UsageError", "install", "watch"]


# Lazily, because pytest imports this package in every run, asked for or not.
def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'awaitsan' has no attribute {name!r}")
    home = {"install": "api", "watch": "api", "UsageError": "errors"}.get(name, "finding")
    return getattr(_import_module(f"awaitsan.{home}"), name)


def __dir__() -> list[str]:
    return list(__all__)
