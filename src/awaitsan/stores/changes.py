"""What a parsed INSERT, UPDATE or DELETE writes."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlglot import exp

from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.clauses import UNTOLD, bare, joins_in, parts_of, term_of, tests_in
from awaitsan.stores.shapes import COMPUTED, IfGiven, Term, Test, WriteShape

Statement = exp.Insert | exp.Update | exp.Delete


def writes_of(tree: Statement) -> Iterator[WriteShape]:
    table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if not isinstance(table, exp.Table):
        return
    name, alias = table.name.lower(), table.alias_or_name.lower()
    if isinstance(tree, exp.Insert):
        for row in _new_rows(tree.expression):
            yield _insert(tree, name, tuple(map(term_of, row)))
        return
    change = Change.SET if isinstance(tree, exp.Update) else Change.DELETE
    pairs = [pair for item in tree.expressions for pair in parts_of(item)]
    values, where = _values_in(tree), list(parts_of(tree.args.get("where")))
    of_a_row = [part for part in where if values is not None and _mentions(part, values)]

    def tests_of(parts: Iterable[exp.Expression]) -> list[Test]:
        return [test for part in parts for test in tests_in(part, lambda column: column.table.lower() in ("", alias))]

    common = tests_of(part for part in where if not any(part is other for other in of_a_row))
    for parts in _for_each_row(tree, [*pairs, *of_a_row]):
        assignments, tests = _assignments(parts[: len(pairs)]), common + tests_of(parts[len(pairs) :])
        whole = {(): {column: _assigned(column, value, {}) for column, value in assignments.items()}}
        for keys, terms in (_row_by_row(assignments) or whole).items():
            yield WriteShape(name, change, terms, (*tests, *keys))


def _new_rows(source: exp.Expression | None) -> Iterable[list[exp.Expression]]:
    if isinstance(source, exp.Values):
        return [row.expressions for row in source.expressions]
    if isinstance(source, exp.Select) and _values_in(source) is not None and not source.args.get("where"):
        return _for_each_row(source, [item.unalias() for item in source.expressions])
    return ()


def _values_in(statement: exp.Expression) -> exp.Values | None:
    sources = [join.this for join in joins_in(statement)]
    return sources[0] if len(sources) == 1 and isinstance(sources[0], exp.Values) else None


def _mentions(part: exp.Expression, values: exp.Values) -> bool:
    return any(column.table.lower() == values.alias.lower() for column in part.find_all(exp.Column))


def _for_each_row(statement: exp.Expression, nodes: list[exp.Expression]) -> Iterator[list[exp.Expression]]:
    """With the values of each row of a `FROM (VALUES ...)` in the place of their names."""
    values = _values_in(statement)
    if values is None:
        yield nodes
        return
    names, alias = [name.lower() for name in values.alias_column_names], values.alias.lower()
    qualifiers = (alias, "") if isinstance(statement, exp.Select) else (alias,)

    def filled(node: exp.Expression, row: dict[str, exp.Expression]) -> exp.Expression:
        is_named = isinstance(node, exp.Column) and node.table.lower() in qualifiers and node.name.lower() in row
        return row[node.name.lower()].copy() if is_named else node

    for row in values.expressions:
        yield [node.transform(filled, dict(zip(names, row.expressions, strict=False))) for node in nodes]


def _assignments(pairs: Iterable[exp.Expression]) -> dict[str, exp.Expression]:
    return {pair.this.name.lower(): pair.expression for pair in pairs if isinstance(pair, exp.EQ)}


def _assigned(column: str, value: Any, inserted: dict[str, Term]) -> Term:
    if isinstance(value, exp.Coalesce) and len(value.expressions) == 1:
        old = value.expressions[0]
        is_its_own = isinstance(old, exp.Column) and old.name.lower() == column and not _is_inserted(old)
        if is_its_own and (given := _assigned("", value.this, inserted)) is not COMPUTED:
            return IfGiven(given)
    return inserted.get(value.name.lower(), UNKNOWN) if _is_inserted(value) else term_of(value)


def _is_inserted(value: exp.Expression) -> bool:
    return isinstance(value, exp.Column) and value.table.lower() == "excluded"


def _row_by_row(assignments: dict[str, exp.Expression]) -> dict[tuple[Test, ...], dict[str, Term]]:
    """A bulk update picks each value by the row's key: `SET stock = CASE WHEN id = 1 THEN 5 WHEN id = 2 ...`."""
    rows: dict[tuple[Test, ...], dict[str, Term]] = {}
    for column, value in assignments.items():
        if not isinstance(choice := bare(value), exp.Case):
            return {}
        if (otherwise := choice.args.get("default")) and term_of(otherwise) is not None:
            return {}  # it writes rows that it does not name
        for branch in choice.args["ifs"]:
            test = exp.EQ(this=choice.this.copy(), expression=branch.this.copy()) if choice.this else bare(branch.this)
            if not isinstance(test, exp.EQ) or not isinstance(test.this, exp.Column):
                return {}
            if (key := test.this.name.lower()) in assignments:
                return {}  # the server chooses by what it replaces
            rows.setdefault((Test(key, "eq", term_of(test.expression)),), {})[column] = term_of(branch.args["true"])
    return rows


def _insert(tree: exp.Insert, table: str, terms: tuple[Term, ...]) -> WriteShape:
    columns, conflict = [item.name.lower() for item in tree.this.expressions], tree.args.get("conflict")
    values, unnamed = dict(zip(columns, terms, strict=False)), () if columns else terms
    alternative = str(tree.args.get("alternative") or "").upper()
    if conflict is not None and conflict.expressions:
        assignments = _assignments(pair for item in conflict.expressions for pair in parts_of(item))
        updates = {column: _assigned(column, value, values) for column, value in assignments.items()}
        targets = conflict.args.get("conflict_keys") or ()
        named = [key.name.lower() for item in targets for key in item.find_all(exp.Column)]
        # If only a constraint is named, its columns are among those that stay as they are.
        keys = named or [column for column in values if column not in updates]
        where = tuple(Test(key, "eq", values.get(key, UNKNOWN)) for key in keys) or (UNTOLD,)
        condition = conflict.args.get("where")
        bounded = frozenset(_bounded_by(condition, updates, values) if condition else ())
        return WriteShape(table, Change.SET, updates, where, True, bool(condition), unnamed, bounded, not named)
    if alternative == "REPLACE":
        # The statement does not name the key. It begins with the first column, in nearly every table.
        where = tuple(Test(key, "eq", values.get(key, UNKNOWN)) for key in columns[:1])
        return WriteShape(table, Change.SET, values, where, may_insert=True, unnamed=unnamed, guesses_its_key=True)
    return WriteShape(table, Change.INSERT, values, (), is_conditional=bool(conflict or alternative), unnamed=unnamed)


def _bounded_by(condition: exp.Expression, updates: dict[str, Term], inserted: dict[str, Term]) -> Iterator[str]:
    for test in condition.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        for old, new in ((test.left, test.right), (test.right, test.left)):
            if isinstance(old, exp.Column) and updates.get(old.name.lower()) == _assigned("", new, inserted):
                yield old.name.lower()
