"""What is remembered about actors, calls, locations and accesses. None of it keeps an object of the program alive.

Each class lists its fields with their types, because the compiled build makes C structs of them. It also hides them
from the garbage collector, so each cycle is broken by hand: as a stamp closes, a call leaves, an actor retires or a
location is forgotten.
"""

import weakref
from collections import OrderedDict
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Final, final

from awaitsan.backends.positions import is_at_a_yield
from awaitsan.backends.requests import Request
from awaitsan.plan import Sources
from awaitsan.rules.case import UNKNOWN, Extent, Op, Role, Token
from awaitsan.watching.native import Table, address_of, code_in, offset_in
from awaitsan.watching.sites import Function, Site, Source, Window

_REMOVE, _CLEAR, _STORE = Op.REMOVE, Op.CLEAR, Role.STORE
_STORES: Final = 1  # added to an address, which is even
_MOST_CARRIERS: Final = 4
_MOST_GENERATORS: Final = 4
_MOST_SEARCHED: Final = 16
NO_CODE = compile("", "", "exec")


@final
class Link:
    """One frame of a stack, which leads to its callers. Stacks share their outer parts."""

    code: CodeType  # the function's, or that of a comprehension in it
    offset: int
    line: int | None  # where it is not that of the instruction
    frame: int  # its address
    function: Function | None
    source: Source | None  # the call that it is in the middle of
    call: "Call | None"
    outer: "Link | None"

    def __init__(self, code: CodeType, offset: int, frame: int, function: Function | None) -> None:
        self.code, self.offset, self.frame, self.function = code, offset, frame, function
        self.source = None if function is None else function.source_at(code, offset)
        self.call = self.outer = self.line = None


def link_at(function: Function, line: int) -> Link:
    """For a place that is only shown."""
    link = Link(NO_CODE, 0, 0, None)
    link.function, link.line = function, line
    return link


def first_watched(link: Link | None) -> Link | None:
    while link is not None and link.function is None:
        link = link.outer
    return link


@final
class Pause:
    """Where a task was waiting when another wrote into its window, and for what. It is never changed."""

    where: Link | None
    is_joining: bool  # it waited for what others can wait for too
    is_acquiring: bool  # or for a lock
    awaited: int  # the number of that other, if it was awaiting that one itself

    def __init__(self, where: Link | None, is_joining: bool, is_acquiring: bool, awaited: int) -> None:
        self.where, self.is_joining, self.is_acquiring, self.awaited = where, is_joining, is_acquiring, awaited


def pause_at(where: Link | None) -> Pause:
    """Nothing is known of what it waited for."""
    return Pause(where, False, False, 0)


NO_PAUSE = pause_at(None)


@final
class Columns:
    """What a task and its jobs do with attributes, any of which may stand for a column of a row."""

    assigned: "dict[object, dict[Site, tuple[Access, Location]]]"  # the latest of each statement to each name
    # The latest reads of those that are named like a column, as `stores.objects.Look` begins.
    consulted: "dict[str, dict[Site, tuple[Access, bool, bool]]]"

    def __init__(self) -> None:
        self.assigned, self.consulted = {}, {}


@final
class Actor:
    """A task, a thread or a job on one, or the callbacks of a loop."""

    number: int
    name: str
    thread: int
    task: "weakref.ref[object] | None"
    task_address: int
    is_task: bool
    is_worker: bool  # it runs on a thread of its own, with no loop
    parent: "Actor | None"  # who started it, or whom a job works for
    submitter: "Actor | None"  # of an executor's job. One that ran no probe first left its own parent in the context
    # The task that was waiting for it when it ended. A chain of their actors could be too long to free.
    heir: "weakref.ref[object] | None"
    lineage: tuple[tuple[int, int], ...]  # each ancestor's number, and the tick at which it started the next
    created: Link | None
    born_in: int  # the parent's step
    request: Request | None
    step: int  # the tick at which its latest step began
    era: int  # how many awaits it has reached, in the modes that count them
    is_woken: bool
    epoch: int
    call: "Call | None"  # the latest to begin of those that can suspend, and are under way
    calls_since: int  # the tick since which every such call has joined that chain
    left: Function | None  # of the latest call that began or ended in this step
    left_frame: int
    generators: int  # how many of its calls are generators, which leave `call` in doubt
    waiter: Link | None  # where its parent is waiting for it
    waiter_step: int  # the parent's step when that was looked up
    waiters: set[int] | None  # if it has no known parent: the addresses of the tasks that waited for it in that step
    not_behind: "weakref.ref[object] | None"  # the latest future of its parent that did not depend on it
    has_stored: bool  # something that it may read back, or that may make another fail
    revisits: "dict[Location, dict[Stamp, None]] | None"  # the stamps that are judged if it comes back there
    revisited_items: "Table[dict[Stamp, None]] | None"  # those on items, by their `group`
    opaque_items: int  # how many of those are of mappings that cannot be looked into
    loose: "list[Stamp] | None"  # read by a plain function, which is about to store the value
    carried: "dict[Cargo, None] | None"  # its stamps whose value is kept in an attribute or an item
    carriers: (
        "dict[Site, list[Location]] | None"  # the latest that each store has filled, of those with no weak reference
    )
    plain_calls: "list[Call] | None"  # of a worker
    heard: "dict[tuple[Site, Source], Access] | None"  # reads of what another actor wrote, in case something fails
    # Where another task has replaced an event that it stored, or a pending future, to which that refers.
    replaced: "tuple[Location, weakref.ref[object] | None] | None"
    in_vain: object  # the race, once its wait for that was cut short. A later use of the location is blamed first
    turn: "Turn | None"  # at the latest lock that it has asked for
    clock: object  # for `ordering`
    unprovoked: "list[Stamp] | None"  # opened since its last suspension, under `provoke`
    stores: object  # for `stores`
    columns: Columns | None  # once it has read a row

    def __init__(self, number: int, name: str, thread: int) -> None:
        self.number, self.name, self.thread = number, name, thread
        self.submitter = None
        self.task = self.parent = self.heir = self.created = self.request = self.clock = self.stores = None
        self.is_task = self.is_worker = self.is_woken = self.has_stored = False
        self.lineage = ()
        self.task_address = self.born_in = self.era = 0
        self.step, self.plain_calls = number, None
        self.forget_calls(0)
        self.begin_epoch(0)

    def forget_calls(self, tick: int) -> None:
        self.call, self.generators, self.calls_since = None, 0, tick

    def begin_epoch(self, epoch: int) -> None:
        call: Call
        for call in self.plain_calls or ():
            call.stamps = call.shelves = None  # each leads back to it
        self.epoch = epoch
        self.waiter = self.not_behind = self.turn = self.stores = self.replaced = self.in_vain = None
        self.revisits = self.loose = self.carried = self.plain_calls = self.heard = self.columns = None
        self.revisited_items = self.left = self.waiters = self.unprovoked = self.carriers = None
        self.waiter_step = self.opaque_items = self.left_frame = 0

    def retire(self) -> None:
        stamp: Stamp
        call: Call
        cargo: Cargo
        if self.revisits or self.carried or self.loose or self.plain_calls:
            held = [*(self.revisits or {}).values(), self.loose or ()]
            for cargo in list(self.carried or ()):
                held.append(cargo.stamps)
            for call in self.plain_calls or ():
                held.append(call.held())
            for stamps in held:
                for stamp in list(stamps):
                    stamp.close()
        self.forget_calls(self.epoch)
        self.begin_epoch(self.epoch)

    def real_task(self) -> object:
        return None if self.task is None else self.task()

    def innermost_call(self) -> "Call | None":
        """Past the generators that have yielded, as a context manager's has while its block runs."""
        call: Call | None = self.call
        passed: int = 0
        while self.generators and call is not None and call.function.is_generator and call.has_yielded():
            if passed == _MOST_GENERATORS:  # it may have thousands open
                return call.host if call.host is not None and call.host.frame is not None else call
            call, passed = call.outer, passed + 1
        return call

    def outermost_call(self) -> "Call | None":
        call: Call | None = self.call
        while call is not None and call.outer is not None:
            call = call.outer
        return call

    def may_revisit(self, location: "Location") -> bool:
        return location.indexed != 0 and self.revisits is not None and location in self.revisits

    def has_items_in(self, address: int) -> bool:
        containers = self.revisited_items
        return containers is not None and containers.get(address) is not None

    def items_revisited_in(self, address: int) -> "dict[Location, None]":
        """Those that an access to their whole container bears on."""
        stamp: Stamp
        items: dict[Location, None] = {}
        containers = self.revisited_items
        for stamp in () if containers is None else list(containers.get(address) or ()):
            items[stamp.location] = None
        return items

    def items_to_clear_in(self, address: int) -> "dict[Location, None]":
        return self.items_revisited_in(address) | self.items_revisited_in(address + _STORES)

    # A writer on another thread comes to these two as well, so each takes a field once.

    def add_revisit(self, stamp: "Stamp", location: "Location") -> None:
        revisits, containers = self.revisits, self.revisited_items
        if revisits is None:
            revisits = self.revisits = {}
        beside: dict[Stamp, None] | None = revisits.get(location)
        if beside is None:
            revisits[location] = {stamp: None}
        else:
            beside[stamp] = None
        if location.is_item and location.key is not None:
            if containers is None:
                containers = self.revisited_items = Table()
            beside = containers.get(stamp.group())
            if beside is None:
                containers.put(stamp.group(), {stamp: None})
            else:
                beside[stamp] = None
            self.opaque_items += location.is_opaque

    def remove_revisit(self, stamp: "Stamp", location: "Location") -> None:
        revisits, containers = self.revisits, self.revisited_items
        beside: dict[Stamp, None] | None = None if revisits is None else revisits.get(location)
        if revisits is None or beside is None or beside.pop(stamp, True):
            return  # an epoch has begun since
        if not beside:
            revisits.pop(location, None)
        if not revisits:
            self.revisits = self.revisited_items = None
            self.opaque_items = 0
        elif containers is not None and location.is_item and location.key is not None:
            beside = containers.get(stamp.group())
            if beside is not None:
                beside.pop(stamp, None)
                self.opaque_items -= location.is_opaque
                if not beside:
                    containers.remove(stamp.group(), beside)

    def note_carrier(self, site: Site, carrier: "Location") -> None:
        """Nothing shows whether its owner lives. The latest few may, as a context manager does in its block."""
        earlier: Location
        if self.carriers is None:
            self.carriers = {}
        latest: list[Location] = self.carriers.setdefault(site, [])
        if carrier in latest:
            latest.remove(carrier)
        elif len(latest) == _MOST_CARRIERS:
            earlier = latest.pop(0)
            earlier.is_recent_carrier = False
        latest.append(carrier)
        carrier.is_recent_carrier = True

    def descends_from(self, ancestor: "Actor", after: int) -> bool:
        """Whether `ancestor` started it, or what started it, later than this tick."""
        for number, tick in self.lineage:
            if number == ancestor.number:
                return tick > after
        return False

    def is_current_job(self) -> bool:
        """Whether it is a worker whose parent has not been resumed since it began."""
        parent = self.parent
        return self.is_worker and parent is not None and self.born_in == parent.step

    def is_kin_of(self, other: "Actor") -> bool:
        return self is other or self.descends_from(other, 0) or other.descends_from(self, 0)


@final
class Call:
    """One running call of a function that holds stamps."""

    function: Function
    actor: Actor | None  # while it is under way
    # Only while a call that can suspend is under way. Take it once, since another thread may end the call.
    frame: FrameType | None
    address: int
    began: int
    outer: "Call | None"
    host: "Call | None"  # of a generator: the nearest outer call that was none, when it began
    is_in_chain: bool  # of its actor. Not if it began before watching did
    inner: "Call | None"  # while both are under way
    callers: Link | None
    has_callers: bool
    stamps: "list[Stamp] | None"  # the latest few, if it has shelves
    shelves: "dict[Source, Shelf] | None"
    shelved: Sources  # at least those of its shelves, if it has any
    gathered: "dict[Source, OrderedDict[Location, Stamp]] | None"  # from the earlier rounds of its loops
    offset: int  # the latest that was looked up
    may_use_result: bool  # of the call there
    yielded_at: int  # the offset of the latest `yield` at which it was found
    has_reserved: bool  # one of its stamps may have
    link: Link | None  # the latest stack that ends in it

    def __init__(self, function: Function, frame: FrameType, actor: Actor, began: int) -> None:
        self.actor = actor
        self.function, self.address, self.began = function, address_of(frame), began
        self.frame = frame if function.can_suspend else None
        self.outer = self.host = self.inner = self.callers = self.stamps = self.gathered = self.link = None
        self.shelves = None
        self.is_in_chain = self.has_callers = self.has_reserved = self.may_use_result = False
        self.offset = self.yielded_at = -1

    def held(self) -> "list[Stamp]":
        """All but those that its loops have gathered."""
        shelf: Shelf
        stamps: list[Stamp] = []
        for shelf in list((self.shelves or {}).values()):
            stamps += shelf.stamps
        return stamps + (self.stamps or [])

    def has_yielded(self) -> bool:
        frame = self.frame
        if frame is None:
            return False
        offset: int = offset_in(frame)
        if offset != self.yielded_at and is_at_a_yield(code_in(frame), offset):
            self.yielded_at = offset
        return offset == self.yielded_at


@final
class Shelf:
    """The stamps of one source, in a call that holds too many to search in each round of a loop."""

    stamps: "list[Stamp]"
    room: int  # how long it may get before the closed ones are taken out
    cargo: "Cargo | None"  # in which they were last stored
    strays: "list[Stamp] | None"  # those that are not in it

    def __init__(self, room: int) -> None:
        self.stamps, self.room = [], room
        self.cargo = self.strays = None


@final
class Cargo:
    """One actor's stamps whose values lie in one attribute or item. What happens there takes one step for them all."""

    actor: Actor
    tick: int  # of the first
    stamps: "dict[Stamp, None]"
    carrier: "Location | None"
    copies: dict[Source, int] | None  # where the values went from there: each frame. Replaced, and never changed
    set_aside: "dict[Stamp, None] | None"  # those that have got a leader since the carrier was last read
    by_location: "dict[Location, dict[Stamp, None]] | None"  # once there are too many to search
    is_a_shelf: bool  # its stamps are on one shelf, so a call still holds them all and may store them again

    def __init__(self, actor: Actor, tick: int) -> None:
        self.actor, self.tick, self.stamps = actor, tick, {}
        self.carrier = self.copies = self.set_aside = self.by_location = None
        self.is_a_shelf = False

    def add(self, stamp: "Stamp") -> None:
        stamp.leave_cargo()
        stamp.cargo, self.stamps[stamp] = self, None
        if stamp.leader is not None:
            self.note_set_aside(stamp)
        if self.by_location is not None:
            self.by_location.setdefault(stamp.location, {})[stamp] = None

    def remove(self, stamp: "Stamp") -> None:
        self.stamps.pop(stamp, None)
        set_aside = self.set_aside
        if set_aside is not None:
            set_aside.pop(stamp, None)
        beside: dict[Stamp, None] | None = None if self.by_location is None else self.by_location.get(stamp.location)
        if beside is not None and self.by_location is not None:
            beside.pop(stamp, None)
            if not beside:
                self.by_location.pop(stamp.location, None)
        if not self.stamps:
            self.take_off()

    def stamps_on(self, location: "Location") -> "list[Stamp]":
        stamp: Stamp
        if self.by_location is None:
            if len(self.stamps) <= _MOST_SEARCHED:
                return [stamp for stamp in list(self.stamps) if stamp.location is location]
            self.by_location = {}
            for stamp in list(self.stamps):
                self.by_location.setdefault(stamp.location, {})[stamp] = None
        return list(self.by_location.get(location, ()))

    def note_set_aside(self, stamp: "Stamp") -> None:
        set_aside = self.set_aside
        if set_aside is None:
            set_aside = self.set_aside = {}
        set_aside[stamp] = None

    def put_on(self, carrier: "Location") -> None:
        if self.carrier is not None:
            self.take_off()
        here, with_actor = carrier.carried, self.actor.carried
        if with_actor is None:
            with_actor = self.actor.carried = {}
        self.carrier, carrier.carried, with_actor[self] = carrier, [self] if here is None else [*here, self], None

    def take_off(self) -> None:
        carrier, self.carrier = self.carrier, None
        if carrier is not None:
            here, with_actor = carrier.carried, self.actor.carried
            if with_actor is not None:
                with_actor.pop(self, None)
            if here is not None:
                is_alone: bool = len(here) == 1 and here[0] is self
                carrier.carried = None if is_alone else [cargo for cargo in here if cargo is not self]

    def drop(self) -> None:
        """Its carrier holds something else now, or is gone."""
        stamp: Stamp
        self.take_off()
        if not self.is_a_shelf:
            for stamp in list(self.stamps):
                if not stamp.frame:
                    stamp.release()


@final
class Access:
    """One read or write, as it happened."""

    site: Site
    actor: Actor
    op: Op
    tick: int
    step: int
    era: int
    before: Token  # what the location held
    token: Token  # what a write leaves there
    key: object  # of an item; else None
    size: int  # of the container, beforehand
    owner: str  # the name of the class or module that has the attribute
    address: int  # of that object, if it may stand for a row; or of the loop or future that is given a callback
    saved_in: dict[object, Token] | None  # each row whose committed write was traced to this assignment, and its value
    frame: int
    callers: Link | None
    call: Call | None
    has_stack: bool
    request: Request | None
    context: Mapping[str, object] | None
    is_kept: bool  # something other than its location refers to it
    is_blind: bool  # a task's store, with no read of the location in that step
    is_tolerant: bool  # it works whatever another task did
    is_cumulative: bool
    moves_items: bool
    start: int  # the first position that it may move
    is_unnamed: bool  # it changes some keys of a mapping or a set, and does not say which
    heard: "Access | None"  # the earlier write that it met there, where a rule may ask for that
    continues: "Access | None"  # its task's blind store there, in a call that was still under way
    acts_on: Site | None  # its task's latest read there that a call still holds
    ends_a_window: bool  # one such is from an earlier step
    follows_a_read: bool  # there, in its own step. Known only if it ends a window
    stands_for_a_change: bool  # of the size, by an earlier write whose place it has taken in a log
    is_given_up: bool  # of a blind store: its task has written there again, or its value has been replaced
    is_overtaken: bool  # its task still relies on a read from before that write
    is_reported: bool  # as the last access of a finding
    # Only if it tidies up: the addresses of the tasks that had cancelled its task, or waited for that to end.
    expected_by: set[int] | None
    origin: "Access | None"  # the registration of the callback that made it
    order: object  # for `ordering`

    def __init__(self, site: Site, actor: Actor, op: Op, before: Token, token: Token, tick: int) -> None:
        self.site, self.actor, self.op, self.before, self.token = site, actor, op, before, token
        self.tick, self.step, self.era = tick, actor.step, actor.era
        self.request = actor.request
        self.key = self.callers = self.call = self.context = self.heard = self.origin = self.order = None
        self.continues = self.acts_on = self.saved_in = self.expected_by = None
        self.ends_a_window = self.follows_a_read = self.stands_for_a_change = self.is_given_up = False
        self.size, self.start, self.address, self.frame, self.owner = -1, 0, 0, 0, ""
        self.has_stack = self.is_kept = self.is_blind = self.is_tolerant = False
        self.is_cumulative = self.moves_items = self.is_unnamed = self.is_overtaken = self.is_reported = False

    def repeat(self, site: Site, actor: Actor, op: Op, before: Token, token: Token, tick: int) -> None:
        """Stands for the next write to its location, which is cheaper than a new record."""
        self.site, self.actor, self.op, self.before, self.token = site, actor, op, before, token
        self.tick, self.step, self.era, self.request = tick, actor.step, actor.era, actor.request
        self.call, self.acts_on, self.ends_a_window = actor.innermost_call(), None, False

    def prepares_for(self, read: "Stamp") -> bool:
        """Whether it comes first in the same piece of work, and is not the act of an earlier call or round."""
        is_in_its_step = self.step == read.step and self.actor is read.actor
        return is_in_its_step and not self.ends_a_window and self.acts_on is not read.site

    def first_of_its_run(self) -> "Access":
        """To store None once more changes nothing, so the store that did is to blame."""
        return self.heard if self.heard is not None and self.before is None and self.token is None else self

    def meet(self, earlier: "Access") -> None:
        """One link, and no chain."""
        earlier.heard, self.heard = None, earlier

    def is_no_more_expected_than(self, earlier: "Access") -> bool:
        return not self.expected_by or self.expected_by.issubset(earlier.expected_by or ())

    def blind_store(self) -> "Access | None":
        """The one that made this its task's working value, if any."""
        return self if self.is_blind else self.continues

    def running_frame(self) -> FrameType | None:
        call = self.call
        return None if call is None else call.frame

    def is_under_way(self) -> bool:
        return self.running_frame() is not None

    def is_removal(self) -> bool:
        return self.op is _REMOVE or self.op is _CLEAR

    def leaves_nothing(self) -> bool:
        """A removal, or a store of None. Either can make a later use fail."""
        return self.token is None or self.is_removal()


@final
class Turn:
    """An actor has asked for a lock. Only coverage and advice rest on whether it still holds that."""

    lock: "Location"
    asked: Access
    outer: "Turn | None"
    depth: int
    is_released: bool

    def __init__(self, lock: "Location", asked: Access, outer: "Turn | None") -> None:
        self.lock, self.asked, self.outer = lock, asked, outer
        self.depth = 0 if outer is None else outer.depth + 1
        self.is_released = False

    def is_in_force(self) -> bool:
        """After `acquire`, until `release`. Otherwise while the call is in the block that took the lock."""
        site, frame = self.asked.site, self.asked.running_frame()
        if self.is_released or site.name == "acquire":
            return not self.is_released
        return frame is not None and site.plan.line <= (frame.f_lineno or 0) <= site.plan.last_line


@final
class Deferred:
    """Methods of one container that were registered as callbacks."""

    adds: Access | None  # the latest registration of one that adds items
    removes: Access | None
    size: int  # what it should be, unless one of them has run
    step: int  # in which that was last checked

    def __init__(self, size: int, step: int) -> None:
        self.size, self.step = size, step
        self.adds = self.removes = None


class Location:
    """An attribute, a variable, an item, the shape of a container, or something in a store."""

    address: int  # of its owner
    key: object
    extent: Extent
    ref: "weakref.ref[object] | None"
    owner: str  # its name in a report, for an attribute
    is_item: bool
    is_from_end: bool  # of a sequence, and has been read by a negative index
    is_per_thread: bool
    is_mapped: bool  # its class has a descriptor there, as a model has
    is_recent_carrier: bool
    is_opaque: bool  # of a mapping whose items cannot be looked at
    token: Token  # what it should hold, if every write was seen
    last: Access | None  # its last write
    last_blind: Access | None  # its latest blind store
    reborn_at: int  # the tick at which its owner was last taken for a new object at that address
    read_in: int  # the step of its latest read
    pending: "Stamp | None"  # the first of a chain: the stamps that nobody else has written into
    stale: "dict[Stamp, None] | None"
    writes: "dict[tuple[object, ...], list[Access]] | None"  # while there are stale stamps: the latest of each sort
    room: int  # counts down to the next thinning of its stamps
    indexed: int  # how many stamps here are among their actors' `revisits`
    carried: list[Cargo] | None  # stamps on other locations, whose value was put here. Replaced, and never changed
    has_untried: bool  # a stamp here is of a window that has never been contended
    tried_by: int  # the number of the latest task that was no rival to any of those
    trace: object  # for `ordering`

    def __init__(self, address: int, key: object, extent: Extent) -> None:
        self.address, self.key, self.extent = address, key, extent
        self.ref = self.last = self.pending = self.stale = self.writes = self.carried = self.trace = None
        self.last_blind = None
        self.read_in = self.indexed = self.room = self.tried_by = self.reborn_at = 0
        self.owner, self.token = "", UNKNOWN
        self.is_item = self.is_from_end = self.is_per_thread = self.is_opaque = self.has_untried = False
        self.is_recent_carrier = self.is_mapped = False

    def stamps(self) -> "list[Stamp]":
        found = [] if self.stale is None else list(self.stale)
        stamp: Stamp | None = self.pending
        while stamp is not None:
            found.append(stamp)
            stamp = stamp.next
        return found

    def note_untried(self) -> None:
        self.has_untried, self.tried_by = True, 0

    def forget(self) -> None:
        """Its owner has died, or it is too long since anything happened here."""
        stamp: Stamp
        cargo: Cargo
        # Every owner's death comes here, so it builds no list, as `stamps` would.
        following: Stamp | None = self.pending
        while following is not None:
            stamp, following = following, following.next
            stamp.close()
        if self.stale is not None:
            for stamp in list(self.stale):
                stamp.close()
        carried = self.carried
        if carried is not None:
            for cargo in carried:
                cargo.drop()
        self.last = self.last_blind = self.trace = self.carried = None
        self.token, self.read_in = UNKNOWN, 0


@final
class Box(Location):
    """A container as a whole, which leads to its items and its shape."""

    items: dict[object, Location] | None = None
    shape: Location | None = None
    stamped: dict[Location, None] | None = None  # the items of a mapping or a set that may have pending stamps
    claimed: dict[Location, None] | None = None  # those where only one actor has, which has made an unnamed write since
    claimant: int = 0  # its number
    uncleared: dict[Location, None] | None = None  # the items that its next clearing has to visit, if not all
    positions: dict[Location, None] | None = None  # the items that have an index, once a change has needed them
    clearing: Access | None = None  # its latest
    cleared: frozenset[int] | None = None  # the hashes of the keys that it is known to have taken. None of a sequence
    removals: list[Access] | None = None  # the latest from a sequence, whose members seldom have a location
    removal_lost_at: int = 0  # the tick of the latest that was dropped from those
    write_lost_at: int = 0  # the tick of the latest write whose key is not remembered
    deferred: Deferred | None = None
    alias: Location | None = None  # for an object's `__dict__`, a location of the object

    def forget(self) -> None:
        part: Location
        Location.forget(self)
        if self.shape is not None:
            self.shape.forget()
        if self.items:
            for part in list(self.items.values()):
                part.forget()
        self.items = self.shape = self.stamped = self.claimed = self.uncleared = self.positions = None
        self.clearing = self.cleared = self.removals = self.deferred = self.alias = None


@final
class Stamp:
    """A task's access to a location, for as long as that can govern something later."""

    site: Site
    actor: Actor
    location: Location
    role: Role
    tick: int
    step: int
    era: int
    seen: Token
    token: Token  # follows the task's own writes
    callers: Link | None
    request: Request | None
    # Where the value is now: the holder is a call on the stack that made the access.
    source: Source
    call: Call | None
    frame: int
    hops: int  # calls between the access and its holder
    highest: int  # no source of the holder's stamps, up to this one, has a higher bit
    gathered_by: Site | None  # if it is from an earlier round of a loop. The site has the lines of a round
    window: Window | None
    is_open: bool
    is_stale: bool
    is_indexed: bool  # it is among the actor's `revisits`
    is_claimed: bool  # the task wrote the location itself, which settles a check
    is_reserved: bool  # it added to the location in the step that read it, as in `opening += 1`
    is_own_object: bool  # it read back the object that it had stored in that step
    follows_own_update: bool  # in that step
    is_dropped: bool  # the local that held the value was rebound
    is_handed: bool  # after its store, the task gave the owner away
    is_bequeathed: bool  # its actor's heir has the same
    is_in_a_task: bool  # its holder has a task whose result it is, and may test that for other things
    is_distant: bool  # it only chose an item, and its holder has only a reply that the item went into
    rechecked_at: int
    found_at: int  # when the task last tested that the key is still there
    seen_at: int  # when it last read all that is there
    pause: Pause
    rereads: dict[Source, tuple[int, int]] | None  # where the values of later reads went: each frame, and the tick
    cargo: Cargo | None
    earlier_copies: dict[Source, int] | None  # those of the cargoes that it has left
    leader: "Stamp | None"  # stands on the location in its stead
    left_at: int  # the tick since which it does
    followers: int
    previous: "Stamp | None"  # among the location's pending stamps
    next: "Stamp | None"
    order: object  # for `ordering`

    def __init__(self, site: Site, actor: Actor, role: Role, callers: Link | None, tick: int) -> None:
        self.site, self.actor, self.role, self.callers = site, actor, role, callers
        self.tick, self.step, self.era, self.request = tick, actor.step, actor.era, actor.request
        self.source, self.seen, self.pause = site.source, UNKNOWN, NO_PAUSE
        self.call = self.window = self.rereads = self.earlier_copies = self.cargo = self.order = None
        self.previous = self.next = self.leader = self.gathered_by = None
        self.frame = self.hops = self.highest = self.rechecked_at = self.left_at = self.followers = 0
        self.found_at = self.seen_at = 0
        self.is_open = self.is_stale = self.is_indexed = self.follows_own_update = self.is_in_a_task = False
        self.is_claimed = self.is_reserved = self.is_own_object = self.is_dropped = self.is_handed = False
        self.is_bequeathed = self.is_distant = False

    def twin(self) -> "Stamp":
        """The same access, on no location yet."""
        twin = Stamp(self.site, self.actor, self.role, self.callers, self.tick)
        twin.source, twin.call, twin.frame, twin.hops = self.source, self.call, self.frame, self.hops
        twin.step, twin.era = self.step, self.era
        twin.is_in_a_task, twin.is_distant = self.is_in_a_task, self.is_distant
        return twin

    def snapshot(self) -> "Stamp":
        """As it is now, for a judgement that may come after it has changed."""
        twin = self.twin()
        twin.location, twin.seen, twin.token, twin.order = self.location, self.seen, self.token, self.order
        twin.is_claimed, twin.is_dropped, twin.rechecked_at = self.is_claimed, self.is_dropped, self.rechecked_at
        twin.is_own_object, twin.follows_own_update = self.is_own_object, self.follows_own_update
        twin.found_at, twin.seen_at, twin.gathered_by = self.found_at, self.seen_at, self.gathered_by
        twin.rereads = None if self.rereads is None else dict(self.rereads)
        twin.earlier_copies, twin.pause, twin.request = self.copies(), self.pause, self.request
        return twin

    def leave_a_copy(self) -> None:
        """For its actor, before it goes to that one's heir."""
        copy = self.snapshot()
        copy.is_handed, copy.is_bequeathed = self.is_handed, True
        copy._stand_as(self)

    def put_on(self, location: Location, token: Token) -> None:
        if self.is_open:
            self._unlink()  # another thread may have put it back, and twice would make a ring of the chain
        self.location, self.seen, self.token = location, token, token
        following, location.pending = location.pending, self
        self.next = following
        if following is not None:
            following.previous = self
        self.is_open = True

    def group(self) -> int:
        """Of a stamp on an item. Stores are apart, since a task may have thousands that others have taken away."""
        return self.location.address + (_STORES if self.role is _STORE and not self.location.is_opaque else 0)

    def index(self) -> None:
        if not self.is_indexed:
            self.is_indexed = True
            self.location.indexed += 1
            self.actor.add_revisit(self, self.location)

    def unindex(self) -> None:
        if self.is_indexed:
            self.is_indexed = False
            self.location.indexed -= 1
            self.actor.remove_revisit(self, self.location)

    def note_reread(self, reached: dict[Source, int], tick: int) -> None:
        if self.rereads is None:
            self.rereads = {}
        for source, frame in reached.items():
            self.rereads[source] = frame, tick

    def _stands(self) -> bool:
        """Another thread may have closed it or set it aside, since a probe took it from its location."""
        return self.is_open and self.leader is None

    def go_stale(self) -> None:
        if not self._stands():
            return
        location = self.location
        self._leave_location()
        if location.stale is None:
            location.stale = {}
        location.stale[self] = None
        self.is_stale = True
        self.index()

    def renew(self, token: Token, tick: int) -> None:
        """What others wrote is gone now, or was allowed for, so the window starts over."""
        if self._stands():
            seen = self.seen
            self._leave_location()
            self.put_on(self.location, token)
            self.seen, self.tick, self.step = seen, tick, self.actor.step
            self.rereads, self.pause = None, NO_PAUSE

    def _leave_location(self) -> None:
        location = self.location
        if self.is_stale:
            self.is_stale = False
            if location.stale is not None:
                location.stale.pop(self, None)
            if not location.stale:
                location.stale = location.writes = None
        self._unlink()

    def _unlink(self) -> None:
        location, previous, following = self.location, self.previous, self.next
        self.previous = self.next = None
        if following is not None:
            following.previous = previous
        if previous is not None:
            previous.next = following
        elif location.pending is self:
            location.pending = following

    def follow(self, leader: "Stamp", tick: int) -> None:
        """It leaves the location, but keeps what it knew."""
        if not self._stands() or not leader._stands():
            return
        self.leader, self.left_at = leader, tick
        leader.followers += 1
        self.unindex()
        self._leave_location()
        self.is_stale = leader.is_stale
        cargo = self.cargo
        if cargo is not None:
            cargo.note_set_aside(self)

    def stand_beside(self, leader: "Stamp") -> None:
        if self.leader is leader:
            self.leader = None
            leader.followers -= 1
            self._stand_as(leader)
            leader.release()

    def _stand_as(self, model: "Stamp") -> None:
        """On its location, with what it has seen, and as stale as that one is."""
        seen, self.is_stale = self.seen, False
        self.put_on(self.location, self.token)
        self.seen = seen
        if model.is_stale:
            self.go_stale()
        elif model.is_indexed:
            self.index()

    def carrier(self) -> Location | None:
        cargo = self.cargo
        return None if cargo is None else cargo.carrier

    def copies(self) -> dict[Source, int] | None:
        """Where the value went after it was kept in an attribute: each frame."""
        cargo, earlier = self.cargo, self.earlier_copies
        if cargo is None or cargo.copies is None:
            return earlier
        return cargo.copies if earlier is None else earlier | cargo.copies

    def leave_cargo(self) -> None:
        """At once, since a carrier or an actor may live long, and it keeps a whole stack."""
        cargo = self.cargo
        if cargo is not None:
            self.earlier_copies, self.cargo = self.copies(), None
            cargo.remove(self)

    def release(self) -> None:
        """The call that held it has no more use for it."""
        if self._is_needed():
            self.frame, self.call = 0, None
        else:
            self.close()

    def _is_needed(self) -> bool:
        return self.followers != 0 or self.carrier() is not None

    def close(self) -> None:
        """And the leaders that stood only for it, of which there may be too many for a recursion."""
        following: Stamp | None = self
        while following is not None and following.is_open:
            stamp: Stamp = following
            following, stamp.leader, stamp.is_open = stamp.leader, None, False
            if following is None:
                stamp._leave_location()
            else:
                stamp.is_stale = False
                following.followers -= 1
                following = None if following._is_needed() else following
            if stamp.is_indexed:
                stamp.unindex()
            if stamp.cargo is not None:
                stamp.leave_cargo()
