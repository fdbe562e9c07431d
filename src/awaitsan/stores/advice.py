"""Which of a store's own cures fits a race. No verdict depends on it."""

from awaitsan.finding import Kind, Store
from awaitsan.rules.case import UNKNOWN, Token, agree
from awaitsan.rules.stores import Change, StoreCase
from awaitsan.stores.conflicts import Conflict
from awaitsan.stores.rows import Mutation


def cure_for(kind: Kind, case: StoreCase, mine: Mutation, conflict: Conflict) -> str:
    """A key of `wording.CURES`."""
    store, value = mine.table.store, mine.values.get(conflict.column, UNKNOWN)
    if store is Store.FILE:
        return "file-update"
    if kind is Kind.LOST_UPDATE and (case.mine is Change.DELETE or not case.derived):
        return f"{store}-reset"
    family = "sqlite" if store is Store.SQL and "sqlite" in str(mine.table.server) else store
    if store is Store.SQL and (not conflict.column or mine.change is Change.INSERT):
        if case.takes_the_same_number:
            return "sql-number"
        return "sql-violation" if mine.refused_with else f"{family}-insert"
    if kind is Kind.CHECK_THEN_ACT:
        return f"{family}-check"
    if not _is_a_number(value) or agree(value, conflict.seen):
        return f"{family}-rewrite"
    return f"{family}-{'limit' if case.governed else 'update'}"


def _is_a_number(value: Token) -> bool:
    """Redis is sent it as text."""
    return value.lstrip(b"-").replace(b".", b"").isdigit() if type(value) is bytes else type(value) in (int, float)
