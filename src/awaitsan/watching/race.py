"""A verdict, before it is turned into a finding."""

from typing import NamedTuple

from awaitsan.finding import Harm, Kind, Store
from awaitsan.watching.records import Access, Link, Stamp
from awaitsan.watching.sites import Site

_MOST_LINKS = 100  # the nearest callers, which are all that a verdict or a report rests on


class Race(NamedTuple):
    kind: Kind
    first: Stamp | None
    other: Access | None
    then: Access
    harm: Harm | None = None
    error: str = ""  # the name of the exception's class
    is_predicted: bool = False
    store: Store | None = None
    state: str = ""  # where the sites do not tell
    cure: str = ""  # a key of `wording.CURES`
    subject: Access | None = None  # the access that names the state, where `first` does not
    origin: Site | None = None  # tells it from other races in a store, whose accesses are in the same helpers
    changes: tuple[Site, ...] = ()  # to the object that stands for a row, which an ORM sends later; outermost first


def links(link: Link | None) -> list[Link]:
    found: list[Link] = []
    while link is not None and len(found) < _MOST_LINKS:
        found.append(link)
        link = link.outer
    return found
