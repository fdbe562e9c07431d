"""Loads the SQL parser when the first statement comes, and remembers the shapes of the latest."""

from awaitsan import late
from awaitsan.stores.shapes import Shape

_LONGEST_PARSED = 50_000
_MOST_BYTES, _BYTES_FOR_EACH_PART = 8_000_000, 1000


class Parser:
    def __init__(self, unwatched: dict[str, str]) -> None:
        self._unwatched = unwatched
        self._shapes: dict[tuple[str, str], Shape] = {}
        self._bytes = 0

    def shape_of(self, statement: str, dialect: str) -> Shape:
        if len(statement) > _LONGEST_PARSED:
            return Shape()
        shape = self._shapes.get((statement, dialect))
        if shape is None:
            shape = self._parsed(statement, dialect)
            size = len(statement) + _BYTES_FOR_EACH_PART * (1 + len(shape.reads) + len(shape.writes))
            if self._bytes + size > _MOST_BYTES:
                self._shapes, self._bytes = {}, 0
            self._shapes[statement, dialect], self._bytes = shape, self._bytes + size
        return shape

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
