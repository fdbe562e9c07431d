"""Names the values of an INSERT that lists no columns, by what its task has read of the table.

awaitsan sends nothing to a server, so it cannot ask for the order of the columns.
"""

from dataclasses import replace

from awaitsan.rules.case import Token, agree
from awaitsan.stores.rows import ALL, Condition, Mutation, Selection, fixed_by


class _OneOf:
    """Stands for a column's value where it is not known which of these went there. Two agree if they may."""

    def __init__(self, values: list[Token]) -> None:
        self._values = values

    def __eq__(self, other: object) -> bool:
        return type(other) is _OneOf and any(map(agree, self._values, other._values))

    def __repr__(self) -> str:
        return repr(self._values)  # doubling compares what two calls wrote by this


def named_after(insert: Mutation, reads: list[Selection]) -> Mutation:
    """A value that the latest such read looked for is taken to be in the column where it looked."""
    for read in reversed(reads):
        keys, rest = fixed_by(read.where), list(insert.unnamed)
        if type(read.highest) is int and read.highest + 1 in rest:  # the next number
            keys = {**keys, read.peak: read.highest + 1}
        if keys and all(_take(value, rest) for value in keys.values()):
            if not insert.may_insert:
                return replace(insert, values=keys)
            token = rest[0] if len(rest) == 1 else _OneOf(rest)
            columns = insert.values or {*read.columns, *(read.rows[0] if read.rows else ())} - {ALL}
            where = tuple([Condition(column, "eq", value) for column, value in keys.items()])
            return replace(insert, values=dict.fromkeys(sorted(columns), token) | dict(keys), where=where)
    return insert


def _take(value: Token, values: list[Token]) -> bool:
    for index, candidate in enumerate(values):
        if agree(value, candidate):
            del values[index]
            return True
    return False
