"""Lets a window travel through an attribute that the task keeps the value in, as from `__aenter__` to `__aexit__`."""

import weakref
from itertools import islice
from types import FrameType

from awaitsan.backends.actors import Actor
from awaitsan.detect import calls
from awaitsan.detect.live import Name
from awaitsan.detect.sites import Site
from awaitsan.detect.values import Token, differ, weak_offset

_MOST_CARRIED = 16
_MOST_COPIES = 8


def load(site: Site, name: Name, actor: Actor, owner: object, token: Token, frame: FrameType) -> None:
    address = id(frame)
    for window in list(actor.carried or ()):
        if window.carrier[0] is name and window.carrier[1] == id(owner):
            window.close()
    for window in [
        w for w in islice(reversed(actor.kept or {}), _MOST_CARRIED) if w.frame == address and w.bit & site.data
    ]:
        if window.function is not site.function:
            continue
        if not weak_offset(type(owner)) or (window.cell.home is name and window.cell.key == id(owner)):
            continue
        window.leave_carrier()
        if actor.carried is None:
            actor.carried = {}
        elif len(actor.carried) >= _MOST_CARRIED:
            next(iter(actor.carried)).close()
        actor.carried[window] = None
        window.carrier = name, id(owner), weakref.ref(owner, window.lose_carrier), token
        name.alerts.setdefault(id(owner), {})[window] = None
        if not window.bit & site.function.wanted:
            window.frame = 0


def unload(site: Site, name: Name, actor: Actor, owner: object, token: Token, frame: FrameType) -> None:
    for window in list(actor.carried):
        carrier, address, reference, stored = window.carrier
        if carrier is name and address == id(owner):
            if reference() is not owner or differ(stored, token):
                window.close()
            else:
                marks = [mark for mark in calls.marks_of(site, frame) if mark not in window.copies]
                window.copies = (*window.copies, *marks)[-_MOST_COPIES:]
