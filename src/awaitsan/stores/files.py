"""A file that watched code reads, and later writes anew. Its contents are never looked at."""

import os
from types import FrameType, MethodType
from typing import Any

from awaitsan.finding import Store
from awaitsan.plan import FileUse
from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.rows import ALL, Mutation, Selection, Table, token_of
from awaitsan.watching.sites import Site

_PATH_LIBRARIES = frozenset({"pathlib", "anyio", "trio"})  # any other `__fspath__` is the program's code


def opening(ledger: Ledger, site: Site, path: Any, frame: FrameType) -> None:
    path = path.__self__ if type(path) is MethodType else path  # as in `to_thread(path.read_text)`
    use, kind = FileUse(site.name), type(path)
    is_path = kind is str or (kind.__module__.partition(".")[0] in _PATH_LIBRARIES and hasattr(kind, "__fspath__"))
    place = ledger.places.here(frame) if is_path or use is FileUse.STAGE else None
    if place is None:
        return
    account = ledger.account_of(place.actor)
    if use is FileUse.RENAME:  # what it puts there is the file that its task wrote last
        staged, account.last_file = account.last_file, None
        if staged is None:
            return
        place.take_influences_from(staged)
    elif use is not FileUse.READ:
        place.follow_result()
        account.last_file = place
    if use is FileUse.STAGE:
        return
    table = Table(Store.FILE, None, token_of(os.fspath(path)))
    if use is FileUse.READ:
        ledger.read(place, Selection(table, spelling=site.plan.text))
    else:
        mutation = Mutation(table, Change.COMPUTE if use is FileUse.APPEND else Change.SET, {ALL: UNKNOWN})
        ledger.report(ledger.commit([ledger.write(place, mutation)], is_known=True))
