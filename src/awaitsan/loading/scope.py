"""Decides which modules are watched."""

import os
import sys
from collections.abc import Iterable

from awaitsan import system
from awaitsan.settings import is_path

_OWN_FOLDER = system.parent_of(system.parent_of(system.real_path(__file__)))
_INSTALLED = ("site-packages", "dist-packages", "__pypackages__")
# The probes and reports run on these, so watching them would have the sanitizer watch itself.
_NEVER = frozenset({"awaitsan", "importlib", "threading", "weakref", "_weakrefset", "linecache", "enum", "structlog"})


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_test_code(relative_path: str) -> bool:
    *folders, name = relative_path.split("/")
    is_named_so = name.startswith("test_") or name.endswith("_test.py") or name in ("conftest.py", "tests.py")
    return is_named_so or not {"tests", "test"}.isdisjoint(folders)


class Scope:
    def __init__(self, folders: Iterable[str], include: Iterable[str], exclude: Iterable[str]) -> None:
        self.folders = [system.real_path(folder) for folder in folders]
        self.files: set[str] = set()
        self._include = {entry: system.real_path(entry) for entry in include}
        self._exclude = {entry: system.real_path(entry) for entry in exclude}
        self.matched: set[str] = set()
        self._environments: dict[str, bool] = {}
        self._outside: set[tuple[str, str]] = set()  # a module is asked about again at each step of its loading

    def widen(self, other: "Scope") -> None:
        self.folders += [folder for folder in other.folders if folder not in self.folders]
        self.files |= other.files
        self._include |= other._include
        self._outside = set()

    def take_exclusions_from(self, other: "Scope") -> None:
        self._exclude, self._outside = other._exclude, set()

    def excludes(self, name: str, file: str) -> bool:
        return bool(self._exclude and _matching(self._exclude, name, system.real_path(file)))

    def contains(self, name: str, file: str) -> bool:
        is_inside = (name, file) not in self._outside and self._contains(name, file)
        if not is_inside:
            self._outside.add((name, file))
        return is_inside

    def _contains(self, name: str, file: str) -> bool:
        path = system.real_path(file)
        if name.partition(".")[0] in _NEVER or _is_within(path, _OWN_FOLDER):
            return False
        included = _matching(self._include, name, path)
        self.matched.update(included)
        if _matching(self._exclude, name, path):
            return False
        if included or path in self.files:
            return True
        if _is_within(path, system.STANDARD_LIBRARY):
            return False
        if self._is_in_project(path):
            return True
        as_linked = system.absolute_path(file)  # a link in the project may lead to shared code outside it
        return as_linked != path and self._is_in_project(as_linked) and not self._is_installed(path, "")

    def _is_in_project(self, path: str) -> bool:
        return any(_is_within(path, folder) and not self._is_installed(path, folder) for folder in self.folders)

    def _is_installed(self, path: str, folder: str) -> bool:
        """Whether there is an environment above it, and below this folder."""
        parent = system.parent_of(path)
        while parent not in (folder, path):
            if self._is_environment(parent):
                return True
            path, parent = parent, system.parent_of(parent)
        return False

    def _is_environment(self, folder: str) -> bool:
        if folder not in self._environments:
            is_marked = any(system.exists(system.joined(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
            is_running = folder == system.real_path(sys.prefix) != system.real_path(sys.base_prefix)
            self._environments[folder] = is_marked or is_running or system.name_of(folder) in _INSTALLED
        return self._environments[folder]


def _matching(entries: dict[str, str], name: str, path: str) -> list[str]:
    return [
        entry
        for entry, as_path in entries.items()
        if _is_within(path, as_path) or (not is_path(entry) and f"{name}.".startswith(f"{entry}."))
    ]
