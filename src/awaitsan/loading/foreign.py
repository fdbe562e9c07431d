"""Learns what another tool's loader makes of a source, as typeguard's and beartype's do, so that both can apply."""

import ast
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, MethodType
from typing import Any

from awaitsan.faults import pass_on_if_the_programs

Prepare = Callable[[ast.Module], None]


def pass_of(loader: object, source: bytes, path: str) -> Prepare | None:
    """Gives a tree the changes that the loader makes. None if its `source_to_code` compiles no tree itself.

    That runs as a copy with a `compile` of its own, so nothing that the program can see is patched.
    """
    trees: list[ast.Module] = []

    def noting(given: Any, *arguments: Any, **options: Any) -> Any:
        if type(given) is ast.Module:
            trees.append(given)
        return compile(given, *arguments, **options)

    method = getattr(loader, "source_to_code", None)
    owner, function = ((method.__self__,), method.__func__) if type(method) is MethodType else ((), method)
    if type(function) is not FunctionType or function is SourceFileLoader.source_to_code:
        return None
    names = function.__globals__ | {"compile": noting}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    try:
        copy(*owner, source, path)
    except Exception as error:
        pass_on_if_the_programs(error)
        return None
    return (lambda tree: setattr(tree, "body", trees[-1].body)) if trees else None


def gives(code: CodeType, source: bytes, path: str, prepare: Prepare | None) -> bool:
    """Whether this is what the source compiles to after the pass. Only then is none of the tool's work lost."""
    try:
        tree = ast.parse(source, path)
    except SyntaxError:  # the tool has a syntax of its own
        return False
    if prepare is not None:
        prepare(tree)
    return compile(tree, path, "exec", dont_inherit=True) == code
