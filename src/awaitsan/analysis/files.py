"""Tells from a call's spelling what it does to a file, and which operand names that file."""

import ast
from ast import Attribute, Call, Constant
from typing import NamedTuple

from awaitsan.analysis import syntax
from awaitsan.analysis.facts import FunctionFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.plan import FileUse

_WHOLE_FILE = {
    **dict.fromkeys(("read_text", "read_bytes"), FileUse.READ),
    **dict.fromkeys(("write_text", "write_bytes"), FileUse.WRITE),
}
_MODES = {"r": FileUse.READ, "w": FileUse.WRITE, "w+": FileUse.WRITE, "a": FileUse.APPEND}
_OPENERS = frozenset({"open", "open_file"})
_TESTS = frozenset({"exists", "isfile", "is_file"})
_RENAMERS = frozenset({"replace", "rename", "move"})
_STAGERS = frozenset({"NamedTemporaryFile", "mkstemp", "fdopen"})
_SUBMODULES = frozenset({"os.path", "aiofiles.os", "aiofiles.os.path"})
_JOBS = {"to_thread": 0, "run_sync": 0, "run_in_executor": 1}  # the position of the function
NAMES = frozenset({*_WHOLE_FILE, *_OPENERS, *_TESTS, *_RENAMERS, *_STAGERS, *_JOBS})


class FileAccess(NamedTuple):
    use: FileUse
    path: ast.expr  # an argument, or the owner of a method that is called or passed


def access_by(call: Call, scope: Scope, facts: FunctionFacts) -> FileAccess | None:
    """A test for the file stands for the read that it guards, so it counts only in a function that has one."""
    access = _access_in(call, scope, facts)
    if access is None or access.use is not FileUse.TEST:
        return access
    others = (item for item in facts.points if type(item) is Call and syntax.last_name(item) in NAMES)
    reads = [read for item in others if (read := _access_in(item, scope, facts)) and read.use is FileUse.READ]
    is_read = any(ast.dump(read.path) == ast.dump(access.path) for read in reads)
    return access if is_read else None


def _access_in(call: Call, scope: Scope, facts: FunctionFacts) -> FileAccess | None:
    position = _JOBS.get(syntax.last_name(call))
    if position is None:
        return _access_by(call.func, call.args, call.keywords, scope)
    runs_now = call in facts.points and facts.points[call].bit & facts.awaited_at_once
    if not runs_now or len(call.args) <= position:
        return None
    return _access_by(call.args[position], call.args[position + 1 :], call.keywords, scope)


def _access_by(
    function: ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword], scope: Scope
) -> FileAccess | None:
    name, operands = getattr(function, "attr", None) or getattr(function, "id", ""), list(arguments)
    is_method = type(function) is Attribute and not _is_module(function.value, scope)
    if type(function) is Attribute and is_method:
        operands.insert(0, function.value)
    if name in _STAGERS:
        return FileAccess(FileUse.STAGE, function)
    if not operands or any(type(item) is ast.Starred for item in operands[:2]):
        return None
    if name in _RENAMERS:  # a string's `replace` takes one more
        return FileAccess(FileUse.RENAME, operands[1]) if len(operands) == 2 and not keywords else None
    if name in _TESTS:
        return FileAccess(FileUse.TEST, operands[0])
    use = _mode_among(operands[1:], keywords) if name in _OPENERS else _WHOLE_FILE.get(name)
    return None if use is None else FileAccess(use, operands[0])


def _is_module(node: ast.expr, scope: Scope) -> bool:
    return scope.is_module(node) or syntax.spelling(node) in _SUBMODULES


def _mode_among(arguments: list[ast.expr], keywords: list[ast.keyword]) -> FileUse | None:
    """None unless the source says that it only reads, rewrites or appends."""
    match [*arguments[:1], *(item.value for item in keywords if item.arg in ("mode", None))]:
        case []:
            return FileUse.READ
        case [Constant(value=str(mode)), *_]:
            return _MODES.get(mode.replace("b", "").replace("t", ""))
    return None
