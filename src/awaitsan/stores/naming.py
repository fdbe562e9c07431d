"""Names what an INSERT leaves unnamed, its columns or its key, by what its task has read of the table.

awaitsan sends nothing to a server, so it cannot ask for the order of the columns.
"""

from dataclasses import replace

from awaitsan.rules.case import Token, agree
from awaitsan.stores.rows import ALL, Condition, Mutation, Selection, fixed_by, satisfies
from awaitsan.stores.values import as_key


class _OneOf:
    """Stands for a column's value where it is not known which of these went there. Two agree if they may."""

    def __init__(self, values: list[Token]) -> None:
        self._values = values

    def __eq__(self, other: object) -> bool:
        return type(other) is _OneOf and any(map(agree, self._values, other._values))

    def __hash__(self) -> int:
        return 0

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


def keyed_after(upsert: Mutation, reads: list[Selection]) -> Mutation:
    """Its key is taken to have the columns by which the task looked for that one row, and a REPLACE's its first too."""
    first = tuple([condition for condition in upsert.where if condition.column in upsert.values])
    row = upsert.values if first else fixed_by(upsert.where)
    for read in reversed(reads):
        keys = tuple([condition for condition in read.where if condition.test == "eq" and condition.column in row])
        if keys and (first or (read.rows is not None and len(read.rows) <= 1)) and satisfies(row, keys):
            return replace(upsert, where=first + keys)
    return upsert


def _take(value: Token, values: list[Token]) -> bool:
    for index, candidate in enumerate(values):
        if agree(as_key(value), as_key(candidate)):
            del values[index]
            return True
    return False
