"""Parses an SQL statement. Only this module loads sqlglot, and the three that read its trees."""

import logging
import re
from _thread import get_ident
from itertools import count
from typing import Any

import sqlglot
from sqlglot import exp

from awaitsan.stores.changes import Statement, writes_of
from awaitsan.stores.queries import reads_of
from awaitsan.stores.rows import MOST_AT_ONCE
from awaitsan.stores.shapes import Shape

# Each driver marks its parameters in its own way. Quoted text is matched first, so that it is passed over.
_PASSED = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|::|%%"""
_ANY_MARK = r"\$\d+|%[sbt]\b|%\(\w+\)[sbt]|:[A-Za-z_]\w*"
_MARKS = {
    "": re.compile(rf"{_PASSED}|(?P<mark>{_ANY_MARK}|\?\d*)"),
    "sqlite": re.compile(rf"{_PASSED}|(?P<mark>{_ANY_MARK}|\?\d*|[@$][A-Za-z_]\w*)"),
    # There a question mark is an operator.
    "postgres": re.compile(rf"{_PASSED}|(?P<mark>{_ANY_MARK})|(?P<quote>\$\w*\$)[\s\S]*?(?:(?P=quote)|\Z)"),
}
_TEXT = r"""'[^']*+'|"[^"]*+\"|[^'"()]++"""
_ROW = rf"\((?:{_TEXT}|\((?:{_TEXT})*+\))*+\)"  # with one more level of brackets, for a call or a cast
# One row beyond those that are noted says that there were more.
_MANY_ROWS = re.compile(rf"(?i)(\bVALUES\s*+{_ROW}(?:\s*+,\s*+{_ROW}){{{MOST_AT_ONCE}}})(?:\s*+,\s*+{_ROW})++")
_NODES_FOR_EACH_CHARACTER = 10
_LOGGER = logging.getLogger("sqlglot")


def shape_of(statement: str, dialect: str) -> Shape:
    """An unknown statement reads and writes nothing."""
    positions = count()

    def renamed(found: re.Match[str]) -> str:
        mark = found["mark"]
        if mark is None:
            return "%" if found[0] == "%%" else found[0]
        if mark in ("?", "%s", "%b", "%t"):
            return f":at_{next(positions)}"
        return f":at_{int(mark[1:]) - 1}" if mark[1:].isdigit() else f":by_{re.findall(r'[^%(:)@$]+', mark)[0]}"

    try:
        marked = _MARKS.get(dialect, _MARKS[""]).sub(renamed, statement)
        tree = _parse_quietly(_MANY_ROWS.sub(r"\1", marked), dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        return Shape()
    changes = tree.find_all(exp.Insert, exp.Update, exp.Delete)
    writes = tuple(write._replace(is_nested=change is not tree) for change in changes for write in writes_of(change))
    if isinstance(tree, Statement):
        return Shape(writes=writes, returns_rows=bool(tree.args.get("returning")))
    return Shape(tuple(reads_of(tree)), writes)


def _parse_quietly(statement: str, dialect: str) -> Any:
    """sqlglot logs a statement that it does not know, which would put its values into the program's log."""
    thread = get_ident()
    # It can backtrack for ever, as over many joins with no ON. Older releases take no limit.
    limit: Any = (
        {"max_nodes": _NODES_FOR_EACH_CHARACTER * len(statement)} if hasattr(sqlglot.Parser, "max_nodes") else {}
    )

    def is_the_programs(record: logging.LogRecord) -> bool:
        return get_ident() != thread

    _LOGGER.addFilter(is_the_programs)
    try:
        return sqlglot.parse_one(statement, read=dialect or None, **limit)
    finally:
        _LOGGER.removeFilter(is_the_programs)
