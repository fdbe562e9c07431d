"""Learns what another tool's loader makes of a source, as typeguard's and beartype's do, so that both can apply."""

import ast
import functools
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from awaitsan.faults import pass_on_if_the_programs

Prepare = Callable[[ast.Module], None]

_compiled: dict[int, list[object]] = {}  # what each thread that listens has given to `compile`


def _has_its_own_compiler(loader: object) -> bool:
    return getattr(type(loader), "source_to_code", None) not in (None, SourceFileLoader.source_to_code)


@functools.cache
def _listen() -> None:
    """An audit hook cannot be taken off again, and slows every audited call. So only such a loader brings it."""

    def note(event: str, arguments: tuple[Any, ...], compiled: dict[int, list[object]] = _compiled) -> None:
        if compiled and event == "compile" and get_ident() in compiled:
            compiled[get_ident()].append(arguments[0])

    sys.addaudithook(note)


@contextmanager
def noting_compilations(loader: object) -> Iterator[list[object]]:
    if _has_its_own_compiler(loader):
        _listen()
    outer = _compiled.get(get_ident())  # the tool may import its own parts meanwhile
    given = _compiled[get_ident()] = []
    try:
        yield given
    finally:
        _compiled.pop(get_ident(), None)
        if outer is not None:
            _compiled[get_ident()] = outer


def pass_of(loader: Any, source: bytes, path: str, compiled: list[object] | None = None) -> Prepare | None:
    """Gives a tree the changes that the loader makes, if any. It is asked only if it has `compiled` nothing yet."""
    if not compiled and _has_its_own_compiler(loader):
        with noting_compilations(loader) as compiled:
            try:
                loader.source_to_code(source, path)
            except Exception as error:
                pass_on_if_the_programs(error)
                return None
    changed = compiled[-1] if compiled else None
    return (lambda tree: setattr(tree, "body", changed.body)) if type(changed) is ast.Module else None


def gives(code: CodeType, source: bytes, path: str, prepare: Prepare | None) -> bool:
    """Whether this is what the source compiles to after the pass. Only then is none of the tool's work lost."""
    try:
        return compile_plain(source, path, prepare) == code
    except SyntaxError:  # the tool has a syntax of its own
        return False


def compile_plain(source: bytes | str, path: str, prepare: Prepare | None = None) -> CodeType:
    """With another tool's pass, if any, and no probes."""
    tree = ast.parse(source, path)
    if prepare is not None:
        prepare(tree)
    return compile(tree, path, "exec", dont_inherit=True)
