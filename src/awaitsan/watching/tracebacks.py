"""Reads an error and its traceback: what broke, at which statements, and whether the program expected it."""

import asyncio
from collections.abc import Iterator
from functools import reduce
from opcode import opmap
from operator import or_
from types import FrameType, TracebackType
from typing import NamedTuple

from awaitsan.backends import joins, tasks
from awaitsan.backends.handlers import errors_named_at
from awaitsan.backends.positions import is_at_a_yield
from awaitsan.plan import SitePlan, Sources, Statement, state_name
from awaitsan.rules.failed_use import FailedUse, Failure
from awaitsan.watching.records import Actor
from awaitsan.watching.sites import Function, Site, function_in

_RAISE = opmap["RAISE_VARARGS"]
_CATCH_ALL = (Exception, BaseException, object)
_MOST_FRAMES = 100
# Past any property of the program's own error.
context_of, traceback_of = (vars(BaseException)[name].__get__ for name in ("__context__", "__traceback__"))


class Place(NamedTuple):
    """The statement at which a watched call stood when the error passed."""

    frame: FrameType
    function: Function
    line: int
    statement: Statement
    operands: Sources
    is_a_lookup: bool = False  # the operands are those of one subscript, and not of all the statement


def parts_of_error(error: BaseException) -> list[BaseException]:
    """A task group wraps an error of its own body, too."""
    parts, seen = [error], set[int]()
    for part in parts:
        if (type(part) is ExceptionGroup or type(part) is BaseExceptionGroup) and id(part) not in seen:
            seen.add(id(part))
            parts += part.exceptions
    return parts


def _failure_of(error: BaseException) -> Failure | None:
    kind = type(error)
    if kind is KeyError or kind is IndexError:
        return Failure.MISSING
    if kind is StopIteration or kind is ZeroDivisionError:
        return Failure.EMPTY
    if kind is asyncio.InvalidStateError or kind is AssertionError:
        return Failure.ASSERTION if kind is AssertionError else Failure.SETTLED
    if kind is not AttributeError and kind is not TypeError and kind is not RuntimeError and kind is not ValueError:
        return None
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
    if kind is ValueError:
        if message.endswith(("not in list", "not in deque")):
            return Failure.MISSING
        return Failure.EMPTY if message.startswith(("min() ", "max() ")) else None
    if kind is RuntimeError:
        return Failure.RESIZED if message.endswith("during iteration") else None
    return Failure.NONE if "NoneType" in message else Failure.MISSING if kind is AttributeError else None


def entries_of(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def place_of(entry: TracebackType) -> Place | None:
    function, line = function_in(entry.tb_frame.f_code), entry.tb_lineno or 0
    around = [item for item in function.plan.operands if item[0][0] <= line <= item[0][1]] if function else []
    if function is None or not around:
        return None
    if len(around) > 1:  # as in `if items: items.pop()`
        start = line, function.points.position(entry.tb_frame.f_code, entry.tb_lasti)[2] or 0
        around = [item for item in around if _holds(item[0], start)] or around
    statement, operands = min(around, key=lambda item: item[0][1] - item[0][0])
    return Place(entry.tb_frame, function, line, statement, operands)


def guards_of(place: Place) -> Sources:
    return reduce(or_, (point.guards for point in place.function.plan.points if point.statement == place.statement), 0)


def site_at(place: Place, text: str) -> Site:
    return site_in(place, SitePlan(state_name(text), text, place.line, place.line, 0, 0, 0, 0, 0, place.statement))


def site_in(place: Place, planned: SitePlan) -> Site:
    site = Site(place.function, -1)
    site.follow(planned)
    return site


def _narrowed(place: Place, entry: TracebackType) -> Place:
    """A subscript that finds no item has failed on its own operands, whatever else its statement reads."""
    source = place.function.source_at(entry.tb_frame.f_code, entry.tb_lasti)
    point = None if source is None else source.point
    is_a_subscript = point and any(site.bit == point.bit and not site.label for site in place.function.plan.sites)
    if point is None or not is_a_subscript or not point.bit or not point.arguments:
        return place
    return place._replace(operands=point.bit | point.given | (point.receiver or 0), is_a_lookup=True)


def _is_from_a_future(failure: Failure, place: Place, innermost: TracebackType) -> bool:
    """A future raises its task's error for each that asks, and only the first gets the frames where it began."""
    if failure is Failure.ASSERTION:
        return innermost.tb_frame.f_code.co_code[innermost.tb_lasti] != _RAISE
    asks = any(site.label == "result" and site.statement == place.statement for site in place.function.plan.sites)
    source = place.function.source_at(innermost.tb_frame.f_code, innermost.tb_lasti)
    is_given_nothing = source is not None and source.point is not None and not source.point.arguments
    return asks and is_given_nothing and failure is Failure.MISSING


def _was_thrown_in(place: Place, entries: list[TracebackType]) -> bool:
    """At a `yield`. It arose elsewhere, so it rests on nothing that the generator has read."""
    if not place.function.is_generator:
        return False
    entry = next(entry for entry in reversed(entries) if entry.tb_frame is place.frame)
    return is_at_a_yield(place.frame.f_code, entry.tb_lasti)


def _holds(statement: Statement, position: tuple[int, int]) -> bool:
    first, last, start, end = statement
    return (first, start) <= position < (last, end or 0)


def _frames_above(frame: FrameType | None, actor: Actor) -> Iterator[tuple[FrameType, int]]:
    """Its callers within the task, and those of a parent that is waiting for it."""
    root = getattr(tasks.coroutine_of(actor.real_task()), "cr_frame", None)
    for _ in range(_MOST_FRAMES):
        if frame is None or frame is root or frame.f_back is None:
            break
        frame = frame.f_back
        yield frame, frame.f_lineno or 0
    if actor.parent is not None and joins.is_awaited(actor.real_task(), actor.parent.real_task(), True):
        for waiting in tasks.suspended_frames(tasks.coroutine_of(actor.parent.real_task())):
            yield waiting, waiting.f_lineno or 0


def _handles(frame: FrameType, line: int, names: set[str]) -> bool:
    function = function_in(frame.f_code)
    if function is None:
        is_mentioned = not names.isdisjoint(frame.f_code.co_names)  # which is quicker to tell
        return is_mentioned and not names.isdisjoint(errors_named_at(frame.f_code, frame.f_lasti))
    return not names.isdisjoint(function.plan.errors_named_at(line))


def is_on_purpose(innermost: TracebackType) -> bool:
    code, line = innermost.tb_frame.f_code, innermost.tb_lineno or 0
    function = function_in(code)
    if function is None or code.co_code[innermost.tb_lasti] != _RAISE:
        return False
    # Not the assertions of a test, which pytest has turned into `raise` statements.
    return not any(site.statement[0] <= line <= site.statement[1] for site in function.plan.sites if site.is_asserted)


def describe_error(
    error: BaseException, catcher: FrameType | None, actor: Actor
) -> tuple[FailedUse, list[Place]] | None:
    """With its places in watched code, outermost first. None if it is no broken assumption there."""
    failure, traceback = _failure_of(error), traceback_of(error)
    if failure is None or traceback is None or (catcher is not None and traceback.tb_frame is not catcher):
        return None
    entries = list(entries_of(traceback))
    places = [place for entry in entries if (place := place_of(entry))]
    if not places or _was_thrown_in(places[-1], entries):
        return None
    if places[-1].frame is entries[-1].tb_frame:
        if type(error) in (KeyError, IndexError):
            places[-1] = _narrowed(places[-1], entries[-1])
        if _is_from_a_future(failure, places[-1], entries[-1]):
            return None
    # Unwatched code that the error has left did not handle it.
    passed = [(entry.tb_frame, entry.tb_lineno) for entry in entries if function_in(entry.tb_frame.f_code)]
    frames = [*passed, *_frames_above(catcher, actor)]
    names = {kind.__name__ for kind in type(error).__mro__ if kind not in _CATCH_ALL}
    return FailedUse(failure, is_on_purpose(entries[-1]), any(_handles(*frame, names) for frame in frames)), places
