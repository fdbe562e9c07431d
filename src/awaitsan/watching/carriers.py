"""Follows the values that a task keeps in an attribute or an item, as from `__aenter__` to `__aexit__`."""

from awaitsan.rules.case import differ
from awaitsan.watching.calls import Calls
from awaitsan.watching.crowds import bring_back, note_arrival
from awaitsan.watching.native import address_of
from awaitsan.watching.records import Access, Actor, Call, Cargo, Location, Shelf, Stamp
from awaitsan.watching.shelves import take_down
from awaitsan.watching.sites import Source


def load(calls: Calls, store: Access, carrier: Location) -> None:
    stamp: Stamp
    actor = store.actor
    loose, call = actor.loose, actor.call
    if not loose and not actor.generators and not store.site.function.is_generator:
        if call is None or call.stamps is None or call.function is not store.site.function:
            return
    frame = calls.frame_of(store.site)
    call = calls.known(frame, actor)
    if loose is not None:
        _load_from(calls, loose, store, address_of(frame), carrier)
        left = []
        for stamp in loose:
            if stamp.carrier() is None and stamp.is_open:
                left.append(stamp)
        actor.loose = left or None
    if call is not None and call.shelves is not None and call.shelved & store.site.plan.data:
        _load_shelves(calls, call, store, carrier)
    if call is not None and call.stamps is not None:
        _load_from(calls, call.stamps, store, address_of(frame), carrier)
    if carrier.ref is None and carrier.carried is not None:
        actor.note_carrier(store.site, carrier)


def _is_stored(source: Source, store: Access) -> bool:
    return source.function is store.site.function and source.bit & store.site.plan.data != 0


def _load_from(calls: Calls, stamps: list[Stamp], store: Access, frame: int, carrier: Location) -> None:
    stamp: Stamp
    source: Source | None = None
    is_stored: bool = False
    for stamp in stamps:
        if stamp.frame != frame or not stamp.is_open or stamp.location is carrier:
            continue
        if stamp.source is not source:
            source, is_stored = stamp.source, _is_stored(stamp.source, store)
        if is_stored:
            _take_aboard(calls, stamp, store, carrier, None)


def _take_aboard(calls: Calls, stamp: Stamp, store: Access, carrier: Location, cargo: Cargo | None) -> None:
    stamp.leave_cargo()
    if store.is_cumulative and carrier.carried is not None:
        _drop_repetitions(stamp, carrier)
    cargo = _cargo_for(stamp, carrier) if cargo is None else cargo
    cargo.add(stamp)
    if not stamp.source.is_wanted:
        stamp.release()
    note_arrival(calls, stamp.location)


def _cargo_for(stamp: Stamp, carrier: Location) -> Cargo:
    carried = carrier.carried
    cargo: Cargo | None = carried[-1] if carried else None
    if cargo is None or cargo.actor is not stamp.actor or cargo.copies is not None or cargo.is_a_shelf:
        cargo = Cargo(stamp.actor, stamp.tick)
        cargo.put_on(carrier)
    return cargo


def _load_shelves(calls: Calls, call: Call, store: Access, carrier: Location) -> None:
    source: Source
    shelf: Shelf
    for source, shelf in list((call.shelves or {}).items()):
        if _is_stored(source, store):
            if source.is_wanted:
                _load_shelf(calls, shelf, store, carrier)
            else:  # the call is done with these, once they are stored
                take_down(call, source.bit)


def _load_shelf(calls: Calls, shelf: Shelf, store: Access, carrier: Location) -> None:
    """Each round of a loop over rows may store what depends on the reads of them all. So only the first visits each."""
    stamp: Stamp
    cargo: Cargo | None = shelf.cargo
    outside: list[Stamp] = shelf.stamps if cargo is None else shelf.strays or []
    if cargo is None:
        cargo = shelf.cargo = Cargo(store.actor, store.tick)
        cargo.is_a_shelf = True
    strays = shelf.strays = cargo.stamps_on(carrier)  # no location carries a read of itself
    former: Location | None = cargo.carrier
    for stamp in strays:
        stamp.leave_cargo()
        if former is not None:
            _cargo_for(stamp, former).add(stamp)
    for stamp in outside:
        if stamp.is_open and stamp.location is carrier:
            strays.append(stamp)
        elif stamp.is_open:
            _take_aboard(calls, stamp, store, carrier, cargo)
    if cargo.stamps:
        cargo.put_on(carrier)


def _drop_repetitions(read: Stamp, carrier: Location) -> None:
    """A total that is built on in each round would carry that read of every round. The first and the last will do."""
    earlier: Stamp
    cargo: Cargo
    first: Stamp | None = None
    for cargo in carrier.carried or ():
        for earlier in cargo.stamps_on(read.location):
            is_alike = earlier.site is read.site and earlier.actor is read.actor
            if is_alike and not (earlier.frame or earlier.is_stale or earlier.followers):
                if first is not None and earlier.tick < first.tick:
                    first, earlier = earlier, first
                if first is None:
                    first = earlier
                else:
                    earlier.close()


def unload(calls: Calls, read: Access, carrier: Location) -> None:
    cargo: Cargo
    stamp: Stamp
    if carrier.token is not read.before and differ(carrier.token, read.before):
        drop_carried(carrier, None)
    reached: dict[Source, int] | None = None
    returned: list[Stamp] = []
    for cargo in carrier.carried or ():
        if cargo.actor is read.actor:
            if reached is None:
                calls.note_stack(read)
                reached = calls.reached_by(read)
            set_aside, cargo.set_aside = cargo.set_aside, None
            if set_aside is not None:
                for stamp in list(set_aside):
                    bring_back(stamp)
                    returned.append(stamp)
            cargo.copies = reached if cargo.copies is None else cargo.copies | reached
    carried = carrier.carried
    if reached is not None and carried is not None and len(carried) > 1:
        _merge_alike(carried)
    for stamp in returned:
        note_arrival(calls, stamp.location)


def _merge_alike(carried: list[Cargo]) -> None:
    """Or a total that is read in each round would get a cargo for each."""
    cargo: Cargo
    other: Cargo
    stamp: Stamp
    for cargo in carried:
        for other in carried:
            is_alike = other is not cargo and other.actor is cargo.actor and other.copies == cargo.copies
            if is_alike and not (cargo.is_a_shelf or other.is_a_shelf) and len(cargo.stamps) <= len(other.stamps):
                for stamp in list(cargo.stamps):
                    other.add(stamp)


def drop_carried(carrier: Location, builder: Actor | None) -> None:
    """But for the reads of an actor whose new value there is computed from the old one."""
    cargo: Cargo
    for cargo in carrier.carried or ():
        if cargo.actor is not builder:
            cargo.drop()


def is_held(stamp: Stamp) -> bool:
    """False if the value was only kept on an object that has died since."""
    carrier = stamp.carrier()
    if stamp.frame or stamp.followers or carrier is None or carrier.ref is None or stamp.copies() is not None:
        return True
    return carrier.ref() is not None
