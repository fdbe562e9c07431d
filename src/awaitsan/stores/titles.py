"""What a report calls a location in a store. Only the source is quoted, since a key itself may be a secret."""

import ast
import re
from functools import lru_cache
from itertools import takewhile

from awaitsan.finding import Store
from awaitsan.rewrite.quietly import without_warnings
from awaitsan.stores.accesses import Read
from awaitsan.watching.sites import Source

_DEFINITION = re.compile(r"\s*(?:async\s+)?def\s")
_BINDS_KEY = re.compile(r"\s*key\s*(?::[^=]+)?=(?!=)(.*)")
_MAY_BIND_KEY = re.compile(r"\bkey\b(?:\s*:[^=]+|[\w\s,]*)\+?:?=(?!=)|\b(?:for|as)\b[\w\s,(]*\bkey\b")
_LONGEST_KEY = 80


def state_of(read: Read, column: str) -> str:
    table = read.selection.table
    if table.store is Store.SQL:
        names = [column] if column else sorted({condition.column for condition in read.selection.where})
        return f"{table.name}.{names[0]}" if len(names) == 1 else f"{table.name}({', '.join(names)})".removesuffix("()")
    if table.store is Store.FILE:
        return f"file {read.selection.spelling}"
    return f"Redis key {_key_of(read)}".strip()


def _key_of(read: Read) -> str:
    """A wrapper's parameter says little, so it is spelt as the caller that made it does."""
    spelling = ""
    for source, _ in read.reached:
        given, planned = _first_argument(source) or spelling, source.function.plan
        spelling = spelling if given.startswith("*") else given
        parameter = planned.parameters[planned.is_method]
        only_adds_a_prefix = parameter == "key" and parameter in re.findall(r"\w+", given)
        if given != parameter and not only_adds_a_prefix:
            break
    return (_behind_key(source) if spelling == "key" else spelling)[:_LONGEST_KEY]


@lru_cache(maxsize=256)
def _first_argument(source: Source) -> str:
    assert source.point is not None
    first, start, last, end = source.point.span
    lines = [source.function.module.line(number).encode() for number in range(first, last + 1)]
    lines[-1] = lines[-1][:end]
    tree = _parsed(b"\n".join([lines[0][start:], *lines[1:]]).decode())
    call = next((node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.Call) and node.args), None)
    return "" if call is None else ast.unparse(call.args[0])


@lru_cache(maxsize=256)
def _behind_key(source: Source) -> str:
    """What a variable named `key` holds, if one line above in its function says so."""
    assert source.point is not None
    above = reversed(source.function.module.lines()[: source.point.span[0] - 1])
    bindings = list(filter(_MAY_BIND_KEY.search, takewhile(lambda line: not _DEFINITION.match(line), above)))
    is_bound_once = len(bindings) == 1 and "key" not in source.function.plan.parameters
    assignment = _BINDS_KEY.match(bindings[0]) if is_bound_once else None
    tree = _parsed(assignment[1]) if assignment else None
    return "" if tree is None or type(tree) is ast.Tuple else ast.unparse(tree)


def _parsed(expression: str) -> ast.expr | None:
    try:
        with without_warnings():
            return ast.parse(f"({expression}\n)", mode="eval").body
    except (SyntaxError, ValueError):
        return None
