"""What a parsed query reads of each table, and where in its result that stands."""

from collections.abc import Iterator
from functools import cached_property

from sqlglot import exp

from awaitsan.stores.clauses import EQUALITIES, bare, columns_in, joins_in, parts_of, term_of, tests_in
from awaitsan.stores.rows import ALL, THROUGH
from awaitsan.stores.shapes import ReadShape, Term, Test

_DEEPEST = 4  # of the subqueries that a column is followed through

Origin = tuple[exp.Expression, str, bool]  # a table, its column, and whether that comes as it is


def reads_of(tree: exp.Expression) -> Iterator[ReadShape]:
    queries = _Queries(tree)
    positions: dict[int, dict[str, int | None]] = {}
    if isinstance(tree, exp.Select):
        for (table, column, _), position in queries.of(tree).results():
            of_table = positions.setdefault(id(table), {})
            if of_table.get(column) is None:
                of_table[column] = position
    for select in tree.find_all(exp.Select):
        query, peak = queries.of(select), _peak_of(select, select is tree)
        for table in query.tables:
            tests, joined = query.tests_of(table), query.joined_tests_of(table)
            yield ReadShape(table.name.lower(), tests, positions.get(id(table), {}), *peak, query.locks(table), joined)


class _Queries:
    def __init__(self, tree: exp.Expression) -> None:
        self._named = {item.alias.lower(): item.this for item in tree.find_all(exp.CTE)}
        self._known: dict[int, _Query] = {}

    def of(self, select: exp.Select) -> "_Query":
        if id(select) not in self._known:
            self._known[id(select)] = _Query(select, self)
        return self._known[id(select)]

    def behind(self, source: exp.Expression) -> exp.Expression | None:
        """The query that a source stands for. None for a real table."""
        if not isinstance(source, exp.Table):
            return source.this if isinstance(source, exp.Subquery) else source
        named: exp.Expression | None = None if source.db else self._named.get(source.name.lower())
        own = source.find_ancestor(exp.CTE)
        return None if own is not None and own.this is named else named


class _Query:
    """One SELECT."""

    def __init__(self, select: exp.Select, queries: _Queries) -> None:
        self._select, self._queries = select, queries
        clauses = joins_in(select)
        self._sources = [clause.this for clause in clauses]
        self.tables = [source for source in self._sources if queries.behind(source) is None]
        self._where = list(parts_of(select.args.get("where")))
        self._on = [(part, clause) for clause in clauses for part in parts_of(clause.args.get("on"))]
        self._parts = [*self._where, *(part for part, _ in self._on)]

    def results(self, depth: int = _DEEPEST) -> Iterator[tuple[Origin, int | None]]:
        """Each with its position, if it comes as it is. For a star, 0 or -1 says that it is at that end."""
        items = self._select.expressions
        for index, item in enumerate(items):
            if not item.is_star:
                yield from ((origin, index if origin[2] else None) for origin in self._origins(item.unalias(), depth))
                continue
            sources = self._sources_of(item)
            for source in sources:
                if (inner := self._inner(source, depth)) is not None and len(items) == len(sources) == 1:
                    yield from inner.results(depth - 1)
                elif self._queries.behind(source) is None:
                    is_first = index == 0 and source is sources[0]
                    is_last = index == len(items) - 1 and source is sources[-1]
                    yield (source, ALL, True), 0 if is_first else -1 if is_last else None

    def _origins(self, item: exp.Expression, depth: int) -> list[Origin]:
        is_all_of_it = isinstance(item, exp.Subquery) and len(self._select.expressions) == 1
        if is_all_of_it and (inner := self._inner(item, depth)) is not None:
            return [origin for origin, _ in inner.results(depth - 1) if origin[1] != ALL]
        columns = columns_in(item)
        if len({column.name.lower() for column in columns}) != 1 or item.find(exp.AggFunc, exp.Window, exp.Select):
            return []
        origins = self._origins_of_column(columns[0].name.lower(), self._sources_of(columns[0]), depth)
        return [(table, name, is_plain and bare(item) is columns[0]) for table, name, is_plain in origins]

    def _origins_of_column(self, name: str, sources: list[exp.Expression], depth: int) -> Iterator[Origin]:
        yield from ((source, name, True) for source in sources if self._queries.behind(source) is None)
        for inner in filter(None, dict.fromkeys(self._inner(source, depth) for source in sources)):
            for item in inner._select.expressions:
                if item.is_star:
                    yield from inner._origins_of_column(name, inner._sources_of(item), depth - 1)
                elif item.alias_or_name.lower() == name:
                    yield from inner._origins(item.unalias(), depth - 1)

    def _inner(self, source: exp.Expression, depth: int) -> "_Query | None":
        query = self._queries.behind(source)
        return self._queries.of(query) if depth and isinstance(query, exp.Select) else None

    def _sources_of(self, column: exp.Expression) -> list[exp.Expression]:
        """With no qualifier it counts for each. The others have no such column, so nothing writes it there."""
        qualifier = column.table.lower() if isinstance(column, exp.Column) else ""
        return [source for source in self._sources if qualifier in ("", source.alias_or_name.lower())]

    def _is_of(self, source: exp.Expression, column: exp.Column) -> bool:
        return column.table.lower() == source.alias_or_name.lower() if column.table else len(self._sources) == 1

    def tests_of(self, table: exp.Expression) -> tuple[Test, ...]:
        return tuple(test for part in self._where for test in tests_in(part, lambda item: self._is_of(table, item)))

    def joined_tests_of(self, table: exp.Expression) -> tuple[Test, ...]:
        """Those with no qualifier, those in an ON, and what follows from the tests of the tables that it joins."""
        if len(self._sources) == 1:
            return ()
        unqualified = [test for part in self._where for test in tests_in(part, lambda column: not column.table)]
        return (*unqualified, *self._tests_on(table), *self._inherited.get(id(table), ()))

    def _tests_on(self, source: exp.Expression) -> list[Test]:
        parts = [part for part, join in self._on if join.this is source or not join.args.get("side")]
        tests = [test for part in parts for test in tests_in(part, lambda column: self._is_of(source, column))]
        return [test for test in tests if test.test]

    @cached_property
    def _inherited(self) -> dict[int, list[Test]]:
        """A source that a parameter narrows down narrows down those that it joins, in turn."""
        direct = {id(source): terms for source in self._sources if (terms := self._parameters_of(source))}
        narrowed, inherited = [source for source in self._sources if id(source) in direct], dict[int, list[Test]]()
        parameters = dict(direct)
        for source in narrowed:
            own = [*self.tests_of(source), *self._tests_on(source), *inherited.get(id(source), ())]
            for column, other, other_column in self._joins_of(source):
                if id(other) not in parameters:
                    narrowed.append(other)
                    parameters[id(other)] = parameters[id(source)]
                elif id(source) not in direct:
                    continue  # that is the way back
                fixed = (test._replace(column=other_column) for test in own if test[:2] == (column, "eq"))
                test = next(fixed, Test(other_column, THROUGH, parameters[id(source)]))
                inherited.setdefault(id(other), []).append(test)
        return inherited

    def _parameters_of(self, source: exp.Expression) -> tuple[Term, ...]:
        """Those of its equalities. A bound is often the present time, which would differ between any two."""
        parts = [part for part, columns in self._equalities if any(self._is_of(source, item) for item in columns)]
        if (query := self._queries.behind(source)) is not None:
            parts.append(query)
        return tuple(term_of(mark) for part in parts for mark in part.find_all(exp.Placeholder))

    @cached_property
    def _equalities(self) -> list[tuple[exp.Expression, list[exp.Column]]]:
        return [(part, columns_in(part)) for part in self._parts if isinstance(part, EQUALITIES)]

    def _joins_of(self, source: exp.Expression) -> Iterator[tuple[str, exp.Expression, str]]:
        for part in self._parts:
            pair = part.this, part.args.get("expression")
            for own, theirs in (pair, pair[::-1]) if isinstance(part, exp.EQ) else ():
                if isinstance(own, exp.Column) and isinstance(theirs, exp.Column) and self._is_of(source, own):
                    others = [other for other in self._sources if other is not source and self._is_of(other, theirs)]
                    yield from ((own.name.lower(), other, theirs.name.lower()) for other in others)

    def locks(self, table: exp.Expression) -> bool:
        names = [
            {item.name.lower() for item in lock.expressions}
            for lock in self._select.args.get("locks") or ()
            if lock.args.get("update")
        ]
        return any(not only or table.alias_or_name.lower() in only for only in names)


def _peak_of(select: exp.Select, gives_rows: bool) -> tuple[str, int | None]:
    """The column of `MAX(number)` or `ORDER BY number DESC LIMIT 1`, and the position of a plain `MAX`."""
    for index, item in enumerate(select.expressions):
        if (peak := item.find(exp.Max)) and isinstance(peak.this, exp.Column):
            return peak.this.name.lower(), index if gives_rows and not item.find(exp.Add) else None
    order = select.args.get("order") if select.args.get("limit") else None
    if order and order.expressions[0].args.get("desc") and isinstance(order.expressions[0].this, exp.Column):
        return order.expressions[0].this.name.lower(), None
    return "", None
