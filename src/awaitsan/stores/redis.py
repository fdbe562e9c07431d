"""redis-py and valkey, async and on threads."""

from functools import partial
from typing import Any

from awaitsan.rules.case import UNKNOWN, Token
from awaitsan.rules.stores import Change
from awaitsan.stores.commands import Words, effects_of
from awaitsan.stores.hooks import Finish, Hooks
from awaitsan.stores.ledger import MOST_TABLES_HELD, Ledger
from awaitsan.stores.places import Place
from awaitsan.stores.rows import ALL, MOST_AT_ONCE, Mutation, Selection
from awaitsan.stores.servers import server_at


def hook(hooks: Hooks, client_class: str, module: Any) -> None:
    hooks.wrap(getattr(module, client_class), "execute_command", partial(_command, hooks.ledger))
    hooks.wrap(module.Pipeline, "immediate_execute_command", partial(_command, hooks.ledger))
    hooks.wrap(module.Pipeline, "execute", partial(_pipeline, hooks.ledger))


def _command(ledger: Ledger, place: Place | None, /, client: Any, *words: Any, **_: Any) -> Finish | None:
    if place is None or not words:
        return None
    return lambda reply, error: None if error else _note(ledger, place, client, [(words, reply)], False)


def _pipeline(ledger: Ledger, place: Place | None, /, client: Any, *_: Any, **__: Any) -> Finish | None:
    if place is None:
        return None
    commands, is_watching = [words for words, _ in client.command_stack], client.watching
    return lambda replies, error: (
        None if error else _note(ledger, place, client, list(zip(commands, replies, strict=False)), is_watching)
    )


def _note(ledger: Ledger, place: Place, client: Any, replies: list[tuple[Words, object]], is_watching: bool) -> None:
    address = getattr(client.connection_pool, "connection_kwargs", {})
    server = server_at("redis", address.get("path") or address.get("host"), address.get("port"), address.get("db") or 0)
    reads: list[Selection] = []
    writes: list[Mutation] = []
    for words, reply in replies:
        for effect in effects_of(server, words, reply):
            if effect.table.name is UNKNOWN:
                continue
            if isinstance(effect, Selection):
                reads.append(effect)
                if writes and writes[-1].table == effect.table and writes[-1].change is Change.INSERT:
                    writes[-1].is_counted_after = effect.is_only_a_test
            elif len(writes) < MOST_AT_ONCE or ledger.is_read(effect.table):  # a later read will see the new value
                effect.is_conditional |= is_watching
                effect.tells_who_was_first &= len(replies) == 1  # or another reply may be the one that is used
                writes.append(effect)
    noted = [ledger.write(place, mutation) for mutation in writes]
    reads = _merged(reads)
    held = [ledger.read(place, selection) for selection in reads[:MOST_TABLES_HELD]]
    if len(reads) > len(held) and held[0].is_held():
        ledger.watch.locations.forgotten += len(reads) - len(held)
    if noted:
        ledger.report(ledger.commit(noted, is_known=True))


def _merged(reads: list[Selection]) -> list[Selection]:
    """Those of single fields become one for each key, since each write there has to visit every read."""
    if len(reads) < 2:
        return reads
    merged: dict[object, Selection] = {}
    fields: dict[object, dict[str, Token]] = {}
    for read in reads:
        sort = read.table, read.columns == (ALL,), read.is_only_a_test, read.has_only_found_it, read.where
        merged[sort] = read
        if read.columns != (ALL,) and read.rows:
            fields.setdefault(sort, {}).update(read.rows[0])
    for key, row in fields.items():
        merged[key].columns, merged[key].rows = tuple(row), [row]
    return list(merged.values())
