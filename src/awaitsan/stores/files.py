"""A file that watched code reads, and later writes anew. Its contents are never looked at."""

import os
from types import FrameType
from typing import Any

from awaitsan.finding import Store
from awaitsan.plan import FileUse
from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.rows import ALL, Mutation, Selection, Table
from awaitsan.stores.values import token_of
from awaitsan.watching.layouts import inherited
from awaitsan.watching.sites import Site

_PATH_LIBRARIES = frozenset({"pathlib", "anyio", "trio"})  # any other `__fspath__` is the program's code
_READS = FileUse.READ, FileUse.TEST


def opening(ledger: Ledger, site: Site, path: Any, frame: FrameType) -> None:
    use = FileUse(site.name)
    place = ledger.places.here(frame) if _is_path(type(path)) or use is FileUse.STAGE else None
    if place is None:
        return
    account = ledger.account_of(place.actor)
    if use is FileUse.RENAME:  # what it puts there is the file that its task wrote last
        staged, account.last_file = account.last_file, None
        if staged is None:
            return
        place.take_influences_from(staged)
    elif use not in _READS:
        place.follow_result()
        account.last_file = account.last_file if use is FileUse.APPEND else place
    if use is FileUse.STAGE:
        return
    table = Table(Store.FILE, None, token_of(os.fspath(path)))
    if use in _READS:
        ledger.read(place, Selection(table, is_only_a_test=use is FileUse.TEST, spelling=site.plan.text))
    else:
        mutation = Mutation(table, Change.COMPUTE if use is FileUse.APPEND else Change.SET, {ALL: UNKNOWN})
        ledger.report(ledger.commit([ledger.write(place, mutation)], is_known=True))


def _is_path(kind: type) -> bool:
    """Of what has an `__fspath__`. No code of its metaclass may run."""
    module = inherited(kind, "__module__")
    return kind is str or (type(module) is str and module.partition(".")[0] in _PATH_LIBRARIES)
