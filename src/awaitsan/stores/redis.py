"""redis-py and valkey, async and on threads."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from awaitsan.rules.case import UNKNOWN
from awaitsan.stores.accesses import Write
from awaitsan.stores.commands import Words, effects_of
from awaitsan.stores.hooks import Finish, Hooks
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.places import Place
from awaitsan.stores.rows import MOST_AT_ONCE, Selection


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
        None if error else _note(ledger, place, client, zip(commands, replies, strict=False), is_watching)
    )


def _note(
    ledger: Ledger, place: Place, client: Any, replies: Iterable[tuple[Words, object]], is_watching: bool
) -> None:
    address = getattr(client.connection_pool, "connection_kwargs", {})
    server = address.get("path") or address.get("host"), address.get("port"), address.get("db", 0)
    writes: list[Write] = []
    for words, reply in replies:
        for effect in effects_of(server, words, reply):
            if effect.table.name is UNKNOWN:
                continue
            if isinstance(effect, Selection):
                ledger.read(place, effect)
            elif len(writes) < MOST_AT_ONCE or ledger.is_read(effect.table):  # a later read will see the new value
                effect.is_conditional |= is_watching
                writes.append(ledger.write(place, effect))
    if writes:
        ledger.report(ledger.commit(writes, is_known=True))
