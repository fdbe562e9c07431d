"""Keeps rewritten code beside the plain `.pyc`, under a name that a plain run never reads."""

import functools
import marshal
import os
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

from awaitsan.instrument.link import Unlinked


@functools.cache
def _rewriter_version() -> bytes:
    """The rewriter's own source, so that no release can forget to raise a number."""
    package = os.path.dirname(os.path.dirname(__file__))
    paths = [os.path.join(package, "backends", "primitives.py")]
    for folder in ("analysis", "instrument"):
        paths += sorted(entry.path for entry in os.scandir(os.path.join(package, folder)) if entry.is_file())
    parts = []
    for path in paths:
        with open(path, "rb") as file:
            parts.append(file.read())
    return source_hash(b"".join(parts))


class CacheEntry:
    def __init__(self, source: bytes, path: str, tag: str) -> None:
        self._path = cache_from_source(path, optimization=f"awaitsan{tag}{sys.flags.optimize or ''}")
        # By content, since two edits can fall within one tick of the file's clock.
        self._header = MAGIC_NUMBER + _rewriter_version() + source_hash(os.fsencode(path) + b"\0" + source)

    def load(self) -> Unlinked | None:
        with suppress(OSError, ValueError, EOFError, TypeError), open(self._path, "rb") as file:
            if file.read(len(self._header)) == self._header:
                unlinked: Unlinked = marshal.loads(file.read())
                return unlinked
        return None

    def store(self, unlinked: Unlinked) -> None:
        if sys.dont_write_bytecode:
            return
        draft = f"{self._path}.{os.getpid()}"
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(draft, "wb") as file:
                file.write(self._header + marshal.dumps(unlinked))
            os.replace(draft, self._path)
        except (OSError, ValueError):
            with suppress(OSError):
                os.unlink(draft)
