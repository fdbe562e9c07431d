"""Knows who started each task or job, and who is waiting for it."""

from types import FrameType
from typing import Final, final

from awaitsan.backends import joins, tasks
from awaitsan.watching.actors import Roster
from awaitsan.watching.calls import Calls
from awaitsan.watching.keys import takes_weak_references
from awaitsan.watching.native import refers_to, weak_reference
from awaitsan.watching.records import Actor, Link, first_watched

_MOST_TASKS_BETWEEN: Final = 100


@final
class Family:
    calls: Calls
    roster: Roster

    def __init__(self, calls: Calls) -> None:
        self.calls, self.roster = calls, calls.roster

    def spawning(self, coroutine: object, frame: FrameType) -> None:
        parent = self.roster.running()
        self.roster.expect(coroutine, parent, self.calls.stack_from(frame, False, parent))

    def spawned(self, task: object, coroutine: object) -> None:
        child: Actor | None = None if task is None else self.roster.actor_of(task)
        self.roster.spawned(child, coroutine)
        if child is not None and child.parent is not None and child.parent is self.roster.running():
            child.parent.step = child.born_in  # an eager child has run, but its parent was not suspended

    def submitting(self, frame: FrameType) -> object:
        """Returns what `Roster.begin_job` needs. Only a job that a task is going to await gets that one's stack."""
        parent = self.roster.running()
        created: Link | None = self.calls.stack_from(frame, False, parent) if parent.is_task else None
        return (parent, parent.step, created if _awaited_call_in(created) else None) if parent.is_task else None

    def job_begins(self, submission: object) -> None:
        self.roster.begin_job(submission)

    def waiter_of(self, child: Actor) -> Link | None:
        """Where its parent is waiting for it to end, as in `gather`, from the innermost watched call outwards."""
        parent = child.parent
        if parent is None or not child.is_task or not parent.is_task:
            return None
        if child.waiter_step != parent.step or child.waiter is None:
            if _is_awaited(child, parent):
                child.waiter, child.waiter_step = self.calls.suspended_stack(parent), parent.step
            else:  # that call may return, and the parent go on, with no probe to say so
                child.waiter, child.waiter_step = self._call_served_by(child, parent), 0
        return child.waiter

    def _call_served_by(self, child: Actor, parent: Actor) -> Link | None:
        """The call into a library that started it, if the parent is still awaiting that, as with `call_next`."""
        start: Link | None = _awaited_call_in(child.created) if child.born_in == parent.step else None
        if start is None or (parent.call is not None and start.call is not parent.call and not parent.generators):
            return None
        now: Link | None = self.calls.position_of(start.call)
        return start if now is not None and _statement_at(now) == _statement_at(start) else None

    def is_awaited_by(self, task: Actor, ancestor: Actor) -> bool:
        """As its child, or through any tasks between them."""
        top: Actor = task
        between: int = 0
        while top.parent is not ancestor:  # first, since it is seldom one, and to find a waiter costs more
            if between == _MOST_TASKS_BETWEEN:
                return False
            if top.parent is None:
                return top.is_task and self._is_waited_for_up_to(task, top) and _has_waiter(top, ancestor, task.step)
            top, between = top.parent, between + 1
        return self._is_waited_for_up_to(task, ancestor)

    def _is_waited_for_up_to(self, task: Actor, ancestor: Actor) -> bool:
        child: Actor | None = task
        while child is not None and child is not ancestor and self.waiter_of(child) is not None:
            child = child.parent
        return child is ancestor

    def is_in_step_of_parent(self, child: Actor) -> bool:
        """As an eager task is at first. Whether it will be awaited cannot be told yet."""
        parent = child.parent
        if parent is None or parent.thread != child.thread or child.born_in != parent.step:
            return False
        return bool(tasks.is_running(parent.real_task()) and tasks.is_running(child.real_task()))

    def is_own_work(self, child: Actor) -> bool:
        """Of a job or an eager task. One whose start was not seen counts until its parent runs a probe."""
        if child.is_worker and child.created is not None:
            return self.is_waited_for(child)
        return child.is_current_job() or self.is_in_step_of_parent(child)

    def is_waited_for(self, child: Actor) -> bool:
        """As a task, or as a job on a thread. If so, its parent's reads and checks bear on what it does."""
        parent = child.parent
        if self.is_in_step_of_parent(child):
            child.waiter, child.waiter_step = first_watched(child.created), 0
            return True
        if parent is None or not child.is_worker:
            return self.waiter_of(child) is not None
        child.waiter = self._call_served_by(child, parent)
        if child.waiter is None and child.is_current_job() and joins.awaits_a_job(parent.real_task()):
            child.waiter = self.calls.suspended_stack(parent)
            return True
        return child.waiter is not None


def _is_awaited(child: Actor, parent: Actor) -> bool:
    """A shared task may have thousands of callbacks, so they are searched once for each future of its parent."""
    future = tasks.future_awaited_by(parent.real_task())
    if future is not None and child.not_behind is not None and refers_to(child.not_behind, future):
        return False
    if joins.is_awaited(child.real_task(), parent.real_task(), child.born_in == parent.step):
        return True
    if takes_weak_references(future):
        child.not_behind = weak_reference(future, None)
    return False


def _has_waiter(orphan: Actor, waiter: Actor, step: int) -> bool:
    """Nothing says who started it, as when that was between two bursts. So whoever awaits it may be its parent."""
    if orphan.waiters is None or orphan.waiter_step < min(step, waiter.step):  # both have run since it last looked
        orphan.waiters, orphan.waiter_step = set(map(id, joins.waiters_for(orphan.real_task()))), step
    return waiter.task_address in orphan.waiters


def _awaited_call_in(stack: Link | None) -> Link | None:
    """The innermost watched call, past plain functions that only return its result, if it stands under an `await`."""
    link: Link | None = first_watched(stack)
    while link is not None and link.source is not None and not link.source.is_awaited_at_once:
        if not link.source.is_returned or link.source.function.is_async:
            return None
        link = first_watched(link.outer)
    return None if link is None or link.source is None else link


def _statement_at(link: Link) -> object:
    return None if link.source is None or link.source.point is None else link.source.point.statement
