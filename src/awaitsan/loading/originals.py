"""Gives the original code to libraries that read bytecode, or send it to another process."""

from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from awaitsan.backends.patching import around, when_imported
from awaitsan.loading.foreign import compile_plain
from awaitsan.rewrite.quietly import without_warnings
from awaitsan.watching.points import Module
from awaitsan.watching.sites import Function, Site

_from_other_hooks: dict[str, CodeType] = {}  # by file


def note(path: str, code: CodeType) -> None:
    """Another tool's loader has made this of the source, and it is what would have run."""
    _from_other_hooks[path] = code


def install() -> None:
    when_imported("pony.orm.decompiling", _patch_pony)
    when_imported("*.cloudpickle", _patch_cloudpickle)  # with the copies inside Ray, joblib and PySpark
    when_imported("*.cloudpickle_fast", _patch_cloudpickle)
    when_imported("dill._dill", _patch_dill)


def original_of(code: CodeType) -> CodeType:
    module = next((item.module for item in _functions_behind(code)), None)
    if module is None:
        return code
    key, places = (code.co_qualname, code.co_firstlineno), set(code.co_positions())
    alike = [item for item in _plain_code(module) if (item.co_qualname, item.co_firstlineno) == key]
    alike = [item for item in alike if item.co_freevars == code.co_freevars]
    # Two lambdas may share a line, but not their columns.
    return max(alike, key=lambda item: len(places.intersection(item.co_positions())), default=code)


def is_rewritten(code: CodeType) -> bool:
    return next(_functions_behind(code), None) is not None


def _functions_behind(code: CodeType) -> Iterator[Function]:
    for constant in code.co_consts:
        if isinstance(constant, Function | Site):
            yield constant if isinstance(constant, Function) else constant.function
        elif type(constant) is CodeType:
            yield from _functions_behind(constant)


@lru_cache(maxsize=16)
def _plain_code(module: Module) -> list[CodeType]:
    with without_warnings():
        found = [_from_other_hooks.get(module.path) or compile_plain("\n".join(module.lines()), module.path)]
    for code in found:
        found += [constant for constant in code.co_consts if type(constant) is CodeType]
    return found


def _patch_pony(decompiling: Any) -> None:
    @around(decompiling.Decompiler, "__init__")
    def decompile(original: Any, decompiler: object, code: CodeType, *arguments: Any, **options: Any) -> None:
        original(decompiler, original_of(code), *arguments, **options)


def _patch_cloudpickle(module: Any) -> None:
    table = getattr(getattr(module, "Pickler", None) or getattr(module, "CloudPickler", None), "_dispatch_table", {})
    if reduce := table.get(CodeType):
        table[CodeType] = lambda code: reduce(original_of(code))


def _patch_dill(module: Any) -> None:
    save = module.Pickler.dispatch[CodeType]
    module.Pickler.dispatch[CodeType] = lambda pickler, code: save(pickler, original_of(code))
