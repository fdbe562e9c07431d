"""Names the values of an INSERT that lists no columns, by what its task has read of the table.

awaitsan sends nothing to a server, so it cannot ask for the order of the columns.
"""

from dataclasses import replace

from awaitsan.rules.case import UNKNOWN, Token, agree
from awaitsan.stores.rows import ALL, Condition, Mutation, Selection, fixed_by


def named_after(insert: Mutation, reads: list[Selection]) -> Mutation:
    """A value that the latest such read looked for is taken to be in the column where it looked."""
    for read in reversed(reads):
        keys, rest = fixed_by(read.where), list(insert.unnamed)
        if keys and all(_take(value, rest) for value in keys.values()):
            if not insert.may_insert:
                return replace(insert, values=keys)
            # Which of the rest went where is not known, so each column that was read gets them all.
            token = UNKNOWN if UNKNOWN in rest else rest[0] if len(rest) == 1 else tuple(rest)
            columns = {*read.columns, *(read.rows[0] if read.rows else ())} - {ALL}
            where = tuple([Condition(column, "eq", value) for column, value in keys.items()])
            return replace(insert, values=dict.fromkeys(sorted(columns), token) | dict(keys), where=where)
    return insert


def _take(value: Token, values: list[Token]) -> bool:
    for index, candidate in enumerate(values):
        if agree(value, candidate):
            del values[index]
            return True
    return False
