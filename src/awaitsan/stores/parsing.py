"""Loads the SQL parser when the first statement comes, and remembers the shapes of the latest."""

from collections import OrderedDict

from awaitsan import late
from awaitsan.stores.shapes import Shape

_LONGEST_PARSED = 50_000
_MOST_SHAPES, _MOST_BYTES, _BYTES_FOR_EACH_PART = 2048, 32_000_000, 1000


class Parser:
    def __init__(self, unwatched: dict[str, str]) -> None:
        self._unwatched = unwatched
        self._known: OrderedDict[tuple[str, str], tuple[Shape, int]] = OrderedDict()  # each with its size
        self._bytes = 0

    def shape_of(self, statement: str, dialect: str) -> Shape:
        if len(statement) > _LONGEST_PARSED:
            return Shape()
        known = self._known.pop((statement, dialect), None)
        if known is None:
            shape = self._parsed(statement, dialect)
            known = shape, len(statement) + _BYTES_FOR_EACH_PART * (len(shape.reads) + len(shape.writes))
            self._bytes += known[1]
            while self._known and (self._bytes > _MOST_BYTES or len(self._known) >= _MOST_SHAPES):
                self._bytes -= self._known.popitem(last=False)[1][1]
        self._known[statement, dialect] = known
        return known[0]

    def _parsed(self, statement: str, dialect: str) -> Shape:
        if "SQL" in self._unwatched:
            return Shape()
        with late.importing():  # sqlglot loads each dialect when it is first used
            try:
                from awaitsan.stores import statements
            except (ImportError, AttributeError) as error:
                self._unwatched["SQL"] = f"sqlglot cannot be imported: {error}"
                return Shape()
            return statements.shape_of(statement, dialect)
