"""What an SQL statement reads and writes. The only module that loads sqlglot."""

import logging
import re
from _thread import get_ident
from collections.abc import Iterator
from itertools import count
from typing import Any

import sqlglot
from sqlglot import exp

from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.rows import ALL, MOST_AT_ONCE, number_in
from awaitsan.stores.shapes import COMPUTED, Choices, Parameter, ReadShape, Shape, Term, Test, WriteShape

# Each driver marks its parameters in its own way. Quoted text is matched first, so that it is passed over.
_MARK = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|::|%%|(\?\d*|\$\d+|%s|%\(\w+\)s|:[A-Za-z_]\w*)""")
_TEXT = r"""'[^']*+'|"[^"]*+\"|[^'"()]++"""
_ROW = rf"\((?:{_TEXT}|\((?:{_TEXT})*+\))*+\)"  # with one more level of brackets, for a call or a cast
# One row beyond those that are noted says that there were more.
_MANY_ROWS = re.compile(rf"(?i)(\bVALUES\s*+{_ROW}(?:\s*+,\s*+{_ROW}){{{MOST_AT_ONCE}}})(?:\s*+,\s*+{_ROW})++")
_NODES_FOR_EACH_CHARACTER = 10
_LOGGER = logging.getLogger("sqlglot")
_TESTS = {exp.EQ: "eq", exp.NEQ: "ne", exp.LT: "lt", exp.LTE: "le", exp.GT: "gt", exp.GTE: "ge", exp.Is: "eq"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def shape_of(statement: str, dialect: str) -> Shape:
    """An unknown statement reads and writes nothing."""
    positions = count()

    def renamed(mark: re.Match[str]) -> str:
        if mark[1] is None:
            return "%" if mark[0] == "%%" else mark[0]
        if mark[1] in ("?", "%s"):
            return f":at_{next(positions)}"
        return f":at_{int(mark[1][1:]) - 1}" if mark[1][0] in "?$" else f":by_{re.findall(r'[^%(:)]+', mark[1])[0]}"

    try:
        tree = _parse_quietly(_MANY_ROWS.sub(r"\1", _MARK.sub(renamed, statement)), dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
        return Shape()
    if isinstance(tree, exp.Insert | exp.Update | exp.Delete):
        return Shape(writes=tuple(_writes(tree)), returns_rows=bool(tree.args.get("returning")))
    return Shape(reads=tuple(read for select in tree.find_all(exp.Select) for read in _reads(select, select is tree)))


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


def _bare(node: exp.Expression | None) -> exp.Expression | None:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node


def _term(node: exp.Expression | None) -> Term:
    node = _bare(node)
    if isinstance(node, exp.Placeholder) and node.name[:3] in ("at_", "by_"):
        return Parameter(int(node.name[3:]) if node.name.startswith("at_") else node.name[3:])
    if isinstance(node, exp.Literal | exp.Neg) and (text := _number_spelt(node)):
        return int(text) if re.fullmatch(r"-?[0-9]{1,40}", text) else number_in(text)
    if isinstance(node, exp.Literal | exp.Boolean | exp.Null):
        return node.to_py()
    return COMPUTED if node is not None and node.find(exp.Column, exp.Select) else UNKNOWN


def _number_spelt(node: exp.Literal | exp.Neg) -> str:
    """Empty for anything else. sqlglot would make a `Decimal` of it, in the program's context."""
    literal = node.this if isinstance(node, exp.Neg) else node
    return "-" * (literal is not node) + literal.name if isinstance(literal, exp.Literal) and literal.is_number else ""


def _tests(owner: exp.Expression, table: exp.Table, is_alone: bool) -> tuple[Test, ...]:
    """The parts of a WHERE that are about this table."""
    where = owner.args.get("where")
    pending, found = [where.this] if where else [], []
    for part in pending:
        part = part.unnest()
        if isinstance(part, exp.And):
            pending += [part.left, part.right]
            continue
        columns = [
            item
            for item in part.find_all(exp.Column)
            if item.table == table.alias_or_name or (is_alone and not item.table)
        ]
        name = _TESTS.get(type(part), "")
        if len(columns) == 1 and (part.this if isinstance(part, exp.Not) else part) is columns[0]:  # a flag
            found.append(Test(columns[0].name.lower(), "eq", part is columns[0]))
        elif len(columns) == 1 and isinstance(part, exp.In) and part.this is columns[0] and part.expressions:
            found.append(Test(columns[0].name.lower(), "in", tuple(map(_term, part.expressions))))
        elif len(columns) == 1 and name == "eq" and part.this is columns[0] and isinstance(part.expression, exp.Any):
            found.append(Test(columns[0].name.lower(), "in", Choices(_term(part.expression.this))))
        elif len(columns) == 1 and name and part.this is columns[0]:
            found.append(Test(columns[0].name.lower(), name, _term(part.expression)))
        elif len(columns) == 1 and name and part.expression is columns[0]:
            found.append(Test(columns[0].name.lower(), _MIRRORED.get(name, name), _term(part.this)))
        else:
            found += [Test(column.name.lower(), "", UNKNOWN) for column in columns]
    return tuple(found)


def _reads(select: exp.Select, gives_rows: bool) -> Iterator[ReadShape]:
    sources = [item.this for item in select.iter_expressions() if isinstance(item, exp.From | exp.Join)]
    peak = _peak_of(select, gives_rows)
    locks = any(lock.args.get("update") for lock in select.args.get("locks") or ())
    for table in sources:
        if not isinstance(table, exp.Table):
            continue
        positions: dict[str, int] = {}
        for index, item in enumerate(item.unalias() for item in select.expressions):
            is_its_own = getattr(item, "table", "") == table.alias_or_name or len(sources) == 1
            if is_its_own and isinstance(item, exp.Column | exp.Star):
                positions[ALL if item.is_star else item.name.lower()] = index
        tests = _tests(select, table, len(sources) == 1)
        yield ReadShape(table.name.lower(), tests, positions if gives_rows else {}, *peak, locks and len(sources) == 1)


def _peak_of(select: exp.Select, gives_rows: bool) -> tuple[str, int | None]:
    """The column of `MAX(number)` or `ORDER BY number DESC LIMIT 1`, and the position of a plain `MAX`."""
    for index, item in enumerate(select.expressions):
        if (peak := item.find(exp.Max)) and isinstance(peak.this, exp.Column):
            return peak.this.name.lower(), index if gives_rows and not item.find(exp.Add) else None
    order = select.args.get("order") if select.args.get("limit") else None
    if order and order.expressions[0].args.get("desc") and isinstance(order.expressions[0].this, exp.Column):
        return order.expressions[0].this.name.lower(), None
    return "", None


def _assignments(pairs: list[exp.Expression]) -> dict[str, exp.Expression]:
    return {pair.this.name.lower(): pair.expression for pair in pairs if isinstance(pair, exp.EQ)}


def _writes(tree: exp.Insert | exp.Update | exp.Delete) -> Iterator[WriteShape]:
    table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if not isinstance(table, exp.Table):
        return
    name = table.name.lower()
    if isinstance(tree, exp.Insert):
        for row in tree.expression.expressions if isinstance(tree.expression, exp.Values) else ():
            yield _insert(tree, name, tuple(map(_term, row.expressions)))
        return
    assignments, tests = _assignments(tree.expressions), _tests(tree, table, True)
    whole = {(): {column: _term(value) for column, value in assignments.items()}}
    for keys, values in (_row_by_row(assignments) or whole).items():
        yield WriteShape(name, Change.SET if isinstance(tree, exp.Update) else Change.DELETE, values, (*tests, *keys))


def _row_by_row(assignments: dict[str, exp.Expression]) -> dict[tuple[Test, ...], dict[str, Term]]:
    """A bulk update picks each value by the row's key: `SET stock = CASE WHEN id = 1 THEN 5 WHEN id = 2 ...`."""
    rows: dict[tuple[Test, ...], dict[str, Term]] = {}
    for column, value in assignments.items():
        if not isinstance(choice := _bare(value), exp.Case):
            return {}
        if (otherwise := choice.args.get("default")) and _term(otherwise) is not None:
            return {}  # it writes rows that it does not name
        for branch in choice.args["ifs"]:
            test = exp.EQ(this=choice.this.copy(), expression=branch.this.copy()) if choice.this else _bare(branch.this)
            if not isinstance(test, exp.EQ) or not isinstance(test.this, exp.Column):
                return {}
            if (key := test.this.name.lower()) in assignments:
                return {}  # the server chooses by what it replaces
            rows.setdefault((Test(key, "eq", _term(test.expression)),), {})[column] = _term(branch.args["true"])
    return rows


def _insert(tree: exp.Insert, table: str, terms: tuple[Term, ...]) -> WriteShape:
    columns, conflict = [item.name.lower() for item in tree.this.expressions], tree.args.get("conflict")
    values, unnamed = dict(zip(columns, terms, strict=False)), () if columns else terms
    alternative = str(tree.args.get("alternative") or "").upper()
    if conflict is not None and conflict.expressions:
        targets = conflict.args.get("conflict_keys") or ()
        keys = [key.name.lower() for item in targets for key in item.find_all(exp.Column)]
        updates = {column: _upserted(value, values) for column, value in _assignments(conflict.expressions).items()}
        where = tuple(Test(key, "eq", values.get(key, UNKNOWN)) for key in keys) or (Test("", "", UNKNOWN),)
        condition = conflict.args.get("where")
        bounded = frozenset(_bounded_by(condition, updates, values) if condition else ())
        return WriteShape(table, Change.SET, updates, where, True, bool(condition), unnamed, bounded)
    if alternative == "REPLACE":
        # The statement does not name the key. It comes first, in nearly every table.
        where = tuple(Test(key, "eq", values[key]) for key in columns[:1])
        return WriteShape(table, Change.SET, values, where, may_insert=True, unnamed=unnamed)
    return WriteShape(table, Change.INSERT, values, (), is_conditional=bool(conflict or alternative), unnamed=unnamed)


def _bounded_by(condition: exp.Expression, updates: dict[str, Term], inserted: dict[str, Term]) -> Iterator[str]:
    for test in condition.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        for old, new in ((test.left, test.right), (test.right, test.left)):
            if isinstance(old, exp.Column) and updates.get(old.name.lower()) == _upserted(new, inserted):
                yield old.name.lower()


def _upserted(value: Any, inserted: dict[str, Term]) -> Term:
    is_the_new_one = isinstance(value, exp.Column) and value.table.lower() == "excluded"
    return inserted.get(value.name.lower(), UNKNOWN) if is_the_new_one else _term(value)
