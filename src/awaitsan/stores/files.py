"""A file that watched code reads, and later writes anew. Its contents are never looked at."""

import os
from types import FrameType
from typing import Any

from awaitsan.finding import Store
from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.rows import ALL, Mutation, Selection, Table, token_of
from awaitsan.watching.sites import Site

_PATH_LIBRARIES = frozenset({"pathlib", "anyio", "trio"})  # any other `__fspath__` is the program's code


def opening(ledger: Ledger, site: Site, path: Any, frame: FrameType) -> None:
    """The site's name is the mode: r, w or a."""
    kind = type(path)
    is_path = kind is str or (kind.__module__.partition(".")[0] in _PATH_LIBRARIES and hasattr(kind, "__fspath__"))
    place = ledger.places.here(frame) if is_path else None
    if place is None:
        return
    table = Table(Store.FILE, None, token_of(os.fspath(path)))
    if site.name == "r":
        ledger.read(place, Selection(table, spelling=site.plan.text))
    else:
        place.follow_result()
        mutation = Mutation(table, Change.SET if site.name == "w" else Change.COMPUTE, {ALL: UNKNOWN})
        ledger.report(ledger.commit([ledger.write(place, mutation)], is_known=True))
