"""Keeps rewritten code in `__pycache__`, under a name that a plain run never reads."""

import marshal
import os
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

from awaitsan import system
from awaitsan.faults import OWN_FOLDER
from awaitsan.plan import ModulePlan


def _rewriter_version() -> bytes:
    """The rewriter's own source, so that no release can forget to raise a number."""
    paths = [OWN_FOLDER + "plan.py", os.path.join(OWN_FOLDER, "backends", "primitives.py")]
    for folder in ("analysis", "rewrite"):
        paths += sorted(entry.path for entry in os.scandir(OWN_FOLDER + folder) if entry.name.endswith(".py"))
    return source_hash(b"".join(map(system.read_file, paths)))


_VERSION = MAGIC_NUMBER + _rewriter_version()


class CacheEntry:
    def __init__(self, source: bytes, path: str, tag: str) -> None:
        self._source_path = path
        self._path = cache_from_source(path, optimization=f"awaitsan{tag}{sys.flags.optimize or ''}")
        # By content, since two edits can fall within one tick of the file's clock.
        self._header = _VERSION + source_hash(path.encode("utf-8", "surrogatepass") + b"\0" + source)

    def load(self) -> ModulePlan | None:
        with suppress(OSError, ValueError, EOFError, TypeError):
            content = system.read_file(self._path)
            if content.startswith(self._header):
                return ModulePlan._make(marshal.loads(memoryview(content)[len(self._header) :]))
        return None

    def store(self, plan: ModulePlan) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError, ValueError):
                mode = system.permissions_of(self._source_path) | 0o200
                system.replace_file(self._path, self._header + marshal.dumps(tuple(plan)), mode)  # type: ignore[arg-type]
