"""The sentences that every format uses for a finding."""

import re
from typing import NamedTuple

from awaitsan.finding import Access, Evidence, Finding, Frame, Harm, Kind, Task


class Rule(NamedTuple):
    title: str
    meaning: str
    harm: str
    fix: str


RULES = {
    Kind.LOST_UPDATE: Rule(
        "lost update of {state}",
        "A task overwrites another's write, because of a value that it read before an await.",
        "{other}'s write is lost.",
        "Read the value after the await, or hold one lock from the read to the write.",
    ),
    Kind.CHECK_THEN_ACT: Rule(
        "check-then-act on {state}",
        "A task acts on a check that another actor overturned during an await.",
        "{task} acts on a check that {other} has made out of date.",
        "Check again after the await, or hold one lock from the check to the act.",
    ),
    Kind.MUTATED_DURING_ITERATION: Rule(
        "{state} mutated during iteration",
        "A task goes on through a container that another actor changed during an await.",
        "{other} changes the container under {task}'s loop, which may then skip items, meet new ones or raise.",
        "Loop over a copy, such as list(items) or list(table.items()). If you empty it afterwards, take the items out "
        "before the loop.",
    ),
    Kind.CLOBBERED_WRITE: Rule(
        "clobbered write to {state}",
        "A task uses a value that it stored, after another task replaced or deleted it during an await.",
        "{task} does not find what it stored: {other} has replaced or deleted it.",
        "Keep the value in a local, a copy or a ContextVar. If it may be deleted, check that it is still there.",
    ),
    Kind.DATA_RACE: Rule(
        "data race on {state}",
        "Two actors that nothing orders access one location, one of them to write, with no mutex in common.",
        "Nothing orders {other} and {task}, so either can come first.",
        "Hold one lock at both places, order them with an await, an event or a queue, or give each its own copy.",
    ),
    Kind.FAILED_USE: Rule(
        "failed use of {state}",
        "A task fails on state that another actor had just changed, or had not finished setting up.",
        "{other} changes it while {task} relies on it.",
        "Keep the value in a local, check it again after the await, or hold one lock at both places.",
    ),
    Kind.SHARED_SESSION: Rule(
        "{state} shared by two tasks",
        "A task uses a database session in which another task has a transaction open.",
        "{task} works inside {other}'s transaction, so either one commits or rolls back the work of both.",
        "Give each task a session of its own, and share only the engine or the pool.",
    ),
}

# Where more is known than the kind. A lock in the process is no cure for a store: the next process has its own.
_ONE_TASK = "Do the work in one task or future that every caller awaits, or hold one lock from the check to the act."
_TEST_DONE = (
    "A future takes one outcome, and is cancelled with its waiter. Test `done()` first, with no await in between."
)
_ONE_ROW = (
    "If there may be only one such row, add a unique constraint, and handle its violation or insert with ON CONFLICT. "
    "For a limit or an overlap,"
)
_WATCH = "WATCH the key before the read, write in a MULTI, and retry if that fails"
CURES = {
    "half-done": "Let every caller await one shared task or future for the set-up, or hold one lock until it is done.",
    "half-undone": "Make the changes that belong together with no await between them, or hold one lock at both places.",
    "no-lock": "A callback cannot wait for a lock. Read or check it again after the await, and act on what is there.",
    "changed-before": "Check it where it is used, or let the writer wait for the calls that are under way.",
    "member": "Test that it is still there just before you remove it, or catch the ValueError.",
    "emptied": "Test that it has an item just before you use it, with no await in between.",
    "assertion": "Allow for the change with a test in place of the assertion, or hold one lock at both places.",
    "once": _ONE_TASK,
    "loser": _ONE_TASK,
    "late-lock": "The lock is taken too late. Read it, or check it again, once you hold the lock.",
    "other-lock": "A lock is held here, but it lets the other write in. Both must take one and the same lock.",
    "two-locks": "Both take a lock here, but not the same one. Keep one lock for this state, and neither drop nor "
    "replace it while a task holds it or waits for it.",
    "replaced": "Another object is there by now, so the same check would pass again. Hold one lock from the check "
    "until the next is in place. If none follows, clear it only if it `is` still the one that you read.",
    "set-again": "The flag was set anew, so the same check would pass again. Clear it before the await, and set it "
    "again if the work fails.",
    "used": "Hold one lock from the read to the write. To read again after the await is enough only if the awaited "
    "work can do with an old value.",
    "checked": "Read the value and check it again after the await, or hold one lock from the read to the write.",
    "set-first": "The other write left it as it was, so the same check would pass again. Set it before the await, and "
    "set it back if the work fails.",
    **dict.fromkeys(
        ("sent-twice", "dropped"), "Take the items out before the await, and add them back if the work fails."
    ),
    "same-successor": "Work out the new item after the await, or hold one lock from the read to the append.",
    "restore": "Tasks that save, change and restore one value undo each other. Keep it in a ContextVar, or hold one "
    "lock from the save to the restore.",
    "undo": "To put the old value back also undoes what others did. Undo only your own change, as with += or -=.",
    "cut": "Take the batch out before the await, and put it back if the work fails.",
    "deleted": "Keep the value in a local, or look it up after the await and make it anew if it has gone.",
    "never-woken": "Give each waiter an entry of its own, or let it use the one that is there. Or hold one lock from "
    "the store to the end of the wait.",
    "own-or-shared": "Keep the value in a local, a copy or a ContextVar. If it is meant to be set up once and shared, "
    "hold one lock from the check to the end of the set-up.",
    "reset": "Take the value out and reset it before the await, and add it back if the work fails.",
    "reset-each": "Swap the whole container for an empty one before the loop, or take off only what you read.",
    "in-use": "Delete it before the await, or check again afterwards that nobody has begun to use it.",
    "both": "Hold one lock from the check to the act. Or claim it before the await, if a second caller need not wait "
    "for the work. To check again after the await is enough only if that work may be done in vain.",
    "position": "Items have moved, so that index may name another one. Take the item out before the await, and put "
    "it back if the work fails. To find it again afterwards is enough only if two tasks may work on one item.",
    "same-place": "Both chose the same place. Choose it after the await, or store something there before.",
    "wait-again": "Check again after the wait, in a `while` loop. Another task can get there first.",
    "thread": "A thread can be interrupted anywhere. Hold one threading.Lock from the read to the write.",
    "by-thread": "A thread can write at any moment. Read and write under one threading.Lock, with no await in between.",
    "callback": "Cancel or remove the callback when you change this, or let the callback check that it still applies.",
    "future": _TEST_DONE,
    "future-before": _TEST_DONE,
    "future-soon": "A future takes one outcome. Register a function that tests `done()` first.",
    **{
        f"{family}-{race}": f"{cure}, or add a version column. {lock}"
        for family, lock in (
            ("sql", "Or lock the row: read it FOR UPDATE."),
            ("sqlite", "SQLite has no FOR UPDATE: to lock, start with BEGIN IMMEDIATE, on a connection of its own."),
        )
        for race, cure in (
            ("update", "Let the database compute it (SET {name} = {name} + ...)"),
            (
                "limit",
                "Let the database compute it and check it (SET {name} = {name} - ... WHERE {name} >= ...) and look at "
                "the row count",
            ),
            ("rewrite", "Write only the columns that you change and compute them in SQL"),
            ("check", "Put the check in the statement (UPDATE ... WHERE {name} = ...) and look at the row count"),
        )
    },
    "sql-insert": f"{_ONE_ROW} check under a lock on a parent row, or in a serializable transaction.",
    "sqlite-insert": f"{_ONE_ROW} put the check in the statement (INSERT ... SELECT ... WHERE), or start with BEGIN "
    "IMMEDIATE, on a connection of its own.",
    "sql-number": "Let the database give the number, from a sequence. Or add a unique constraint, and try again when "
    "it is violated.",
    "sql-reset": "Take off only what you read (SET {name} = {name} - ...), or lock the row from the read to the write.",
    "sql-refresh": "The later query gave the object that the session had already, with its old {name}. Refresh that "
    "under the lock: with `populate_existing`, or `refresh(..., with_for_update=True)`.",
    "sql-violation": "Catch the unique constraint's violation and use the row that won, or insert with ON CONFLICT.",
    "file-update": "Hold one lock from the read to the write: a lock on the file, if several processes use it.",
    "redis-update": f"Let Redis compute it (INCR, HINCRBY or a script). Or {_WATCH}.",
    "redis-limit": "Check it and change it in one script. Or let Redis compute it (INCR), check what that returns, and "
    f"undo it if it is too much. Or {_WATCH}.",
    "redis-rewrite": f"{_WATCH}. Or make the change in a script.",
    "redis-reset": "Take off only what you read (LTRIM, DECRBY, SREM). Or read it and empty it in one MULTI, and add "
    "it back if the work fails.",
    "redis-check": "Make the check and the write one command (SET NX, HSETNX, ZADD GT, the result of SADD, or a "
    f"script). Or {_WATCH}.",
}

_HARMS = {
    "half-done": "{task} trusts what {other} wrote, while {other} is still in the middle of setting up.",
    "half-undone": "{other} has removed it, and has yet to change the rest of what {task} relies on.",
    "changed-before": "{other} changes it before {task} gets here, and {task} does not allow for that.",
    "emptied": "{other} takes out its last item while {task} relies on one.",
    **dict.fromkeys(("future", "future-before", "future-soon"), "{other} cancels or settles it first."),
    "loser": "Both pass the check and do the work, and {other} comes first.",
    "never-woken": "{other} has replaced what {task} waits for, so nothing wakes {task}.",
    "in-use": "{task} deletes an object that it had found unused, and that {other} has begun to use.",
    "cut": "{other} has moved the items, so {task} cuts off the wrong ones.",
    "sent-twice": "{other} has handled the same items, so they are handled twice.",
    "dropped": "{other} has added to it since, and {task} drops that unseen.",
    "same-successor": "{other} has added the next item, and {task} adds another that was worked out for that place.",
}
_OTHER_CAME_FIRST = ("half-done", "half-undone", "changed-before", "future-before", "future-soon")
_VERBS = {
    "read": "reads",
    "write": "writes",
    "update": "updates",
    "add": "adds to it",
    "delete": "deletes",
    "clear": "clears it",
    "reorder": "reorders it",
    "iterate": "iterates",
    "begin": "begins",
}
_ADVISES_A_LOCK = re.compile(r"(?:one lock from|under one threading\.Lock)[^.]*\.")  # to the end of that sentence
_CALLBACK = re.compile(r"^(?=loop callback\b)")
_SENTENCE_ON_NO_TASK = re.compile(r"(?:^|(?<=\. ))(?:the loop callback|unwatched code)")
_LONGEST_NAME = 40
PREDICTION = "This is a prediction: it did not happen in this run, but nothing orders the two."


class Step(NamedTuple):
    """One row of the story."""

    is_other: bool
    actor: str
    action: str
    place: Frame | None
    source: str
    access: Access | None


def title(finding: Finding) -> str:
    text = RULES[finding.kind].title.format(state=finding.state)
    return f"predicted: {text}" if finding.evidence is Evidence.PREDICTED else text


def actor_names(finding: Finding) -> tuple[str, str]:
    """The names of the task and of the other actor, told apart if they are the same."""
    mine = (finding.first or finding.then).task
    if finding.other is None:
        return _name(mine), "unwatched code"
    theirs = finding.other.task
    if _name(mine) == _name(theirs):
        return f"{_name(mine)} #{mine.id}", f"{_name(theirs)} #{theirs.id}"
    return _name(mine), _name(theirs)


def child_name(finding: Finding) -> str | None:
    """Of the task or job that made the last access for the one that made the first, unless one request has both."""
    child, other = finding.then.task, finding.other and finding.other.task
    if finding.first is None or child.id == finding.first.task.id or child.request:
        return None
    name = _short(child.name)
    return f"{name} #{child.id}" if name in (_name(finding.first.task), other and _name(other)) else name


def _name(task: Task) -> str:
    return task.request or _short(task.name)


def _short(name: str) -> str:
    """trio and anyio name a task after its function, with the whole module path."""
    name = name.removeprefix("__main__.")
    if len(name) > _LONGEST_NAME and " " not in name:
        name = name.rpartition(".")[2] or name
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def hint(finding: Finding) -> str:
    return " ".join(advice(finding))


def advice(finding: Finding) -> tuple[str, str]:
    task, other = (_CALLBACK.sub("the ", name) for name in actor_names(finding))
    rule = RULES[finding.kind]
    harm = _HARMS.get(finding._cure, rule.harm).format(task=task, other=other)
    if finding.error:
        harm += f" {task} fails with {finding.error}."
    elif finding.harm is Harm.ERROR:
        harm += " What it needs is gone, which raises an error."
    elif finding.harm is Harm.REPEATED:
        harm += " Both do the work" + ("." if finding.store else ", and one result replaces the other.")
    harm = _SENTENCE_ON_NO_TASK.sub(lambda start: start[0].capitalize(), harm)
    fix = _ONE_TASK if finding.harm is Harm.REPEATED else rule.fix
    fix = CURES[finding._cure].format(name=finding.state.rpartition(".")[2]) if finding._cure in CURES else fix
    if (lock := _ADVISES_A_LOCK.search(fix)) and (writer := _writer_elsewhere(finding)):
        fix = f"{fix[: lock.end()]} The other writer, {writer}, needs that lock too.{fix[lock.end() :]}"
    return PREDICTION if finding.evidence is Evidence.PREDICTED else harm, fix


def _writer_elsewhere(finding: Finding) -> str | None:
    """The function of the other write, if a lock around the window would not also be around that."""
    if finding.other is None or finding.first is None:
        return None
    holders = [function for function in functions_of(finding.first) if function in functions_of(finding.then)]
    return finding.other.function if holders and holders[0] not in functions_of(finding.other) else None


def functions_of(access: Access) -> list[tuple[str, str]]:
    return [(frame.file, frame.function) for frame in (access, *access.stack)]


def proof(finding: Finding) -> list[str]:
    """How a doubled call showed it."""
    given = finding._proof
    if not given:
        return []
    rows = [("Doubled", given.get("call")), ("At once", given.get("at_once")), ("In turn", given.get("in_turn"))]
    rows += [("Made to suspend", ", ".join(map(str, given.get("suspended", ()))))]
    return [f"{label + ':':17}{value}" for label, value in rows if value]


def regression_test(finding: Finding) -> list[str]:
    test = finding._proof.get("test")
    return [f"To keep this as a regression test, mark {test} with", "  @pytest.mark.awaitsan_twice"] if test else []


def left_out(count: int) -> str:
    return f"{plural(count, 'occurrence')} of further findings were left out, over the limit for one process"


def steps(finding: Finding) -> list[Step]:
    task, other = actor_names(finding)

    def step(access: Access, is_other: bool = False) -> Step:
        action = f"{_VERBS.get(access.op, access.op)} {access._shown_value}".strip()
        if is_other and finding.evidence is Evidence.PREDICTED:
            action = f"could {access.op} here"
        elif is_other and finding.error == "InvalidStateError":
            action = "cancels or settles it"
        elif access is finding.then and access.op == "iterate":
            action = "goes on iterating"
        elif access is finding.then and finding._cure == "never-woken":
            action = "waits in vain"
        elif access is finding.then and finding._cure == "loser":
            action = "fails before this"
        elif access.op == "begin" and finding._cure == "callback":
            action = "is registered"
        elif finding._cure == "future-soon" and not is_other:
            action = "fails in it" if access is finding.then else "registers a callback"
        elif access is finding.then and finding.kind is Kind.FAILED_USE:
            action = "fails"
        actor = other if is_other else (access is finding.then and child_name(finding)) or task
        return Step(is_other, actor, action, access, access.source, access)

    if finding.kind is Kind.SHARED_SESSION and finding.other:
        opens, joins = step(finding.other, True), step(finding.then)
        return [opens._replace(action="has a transaction open"), joins._replace(action="uses the same session")]
    story = [step(finding.first)] if finding.first else []
    if finding.suspended:
        story.append(Step(False, task, "is suspended", finding.suspended, finding.suspended.source, None))
    unseen = "cancels it" if finding.kind is Kind.FAILED_USE else "changes it"
    theirs = step(finding.other, True) if finding.other else Step(True, other, unseen, None, "", None)
    story.insert(0 if finding._cure in _OTHER_CAME_FIRST else len(story), theirs)
    then = step(finding.then)
    if (assigned := finding._assigned) and (assigned.file, assigned.line) != (finding.then.file, finding.then.line):
        story.append(
            Step(False, then.actor, "adds" if finding.then.op == "add" else "assigns", assigned, assigned.source, None)
        )
    return [*story, then]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def sightings(count: int, processes: int, first_seen: str | None, last_seen: str | None) -> str:
    seen = f"Seen {plural(count, 'time')} in {plural(processes, 'process')}"
    if first_seen is None or last_seen is None:
        return seen
    first, last = (when[:19].replace("T", " ") for when in (first_seen, last_seen))
    return f"{seen}, at {first} UTC" if first == last else f"{seen}, first {first}, last {last} UTC"
