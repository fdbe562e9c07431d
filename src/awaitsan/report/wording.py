"""The sentences that every format uses for a finding."""

from typing import NamedTuple

from awaitsan.report.model import Access, Evidence, Finding, Frame, Kind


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
        "Check again after the await, claim the state before it, or hold one lock from the check to the act.",
    ),
    Kind.MUTATED_DURING_ITERATION: Rule(
        "{state} mutated during iteration",
        "A task goes on through a container that another actor changed during an await.",
        "{other} changes the container under {task}'s loop, which may then skip items, meet new ones or raise.",
        "Loop over a copy, such as list(...).",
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
}

_VERBS = {
    "read": "reads",
    "write": "writes",
    "update": "updates",
    "add": "adds to it",
    "delete": "deletes",
    "clear": "clears it",
    "reorder": "reorders it",
    "iterate": "iterates",
}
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
        return _short(mine.name), "unwatched code"
    theirs = finding.other.task
    if _short(mine.name) == _short(theirs.name):
        return f"{_short(mine.name)} #{mine.id}", f"{_short(theirs.name)} #{theirs.id}"
    return _short(mine.name), _short(theirs.name)


def _short(name: str) -> str:
    """trio and anyio name a task after its function, with the whole module path."""
    name = name.removeprefix("__main__.")
    if len(name) > _LONGEST_NAME and " " not in name:
        name = name.rpartition(".")[2] or name
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def hint(finding: Finding) -> str:
    return " ".join(advice(finding))


def advice(finding: Finding) -> tuple[str, str]:
    task, other = actor_names(finding)
    rule = RULES[finding.kind]
    harm = PREDICTION if finding.evidence is Evidence.PREDICTED else rule.harm.format(task=task, other=other)
    return harm, rule.fix


def steps(finding: Finding) -> list[Step]:
    task, other = actor_names(finding)

    def step(access: Access, is_other: bool = False) -> Step:
        action = f"{_VERBS.get(access.op, access.op)} {access._shown_value}".strip()
        if is_other and finding.evidence is Evidence.PREDICTED:
            action = f"could {access.op} here"
        elif access is finding.then and access.op == "iterate":
            action = "goes on iterating"
        is_child = not is_other and finding.first is not None and access.task.id != finding.first.task.id
        return Step(
            is_other,
            other if is_other else _short(access.task.name) if is_child else task,
            action,
            access,
            access.source,
            access,
        )

    story = [step(finding.first)] if finding.first else []
    if finding.suspended:
        story.append(Step(False, task, "is suspended", finding.suspended, finding.suspended.source, None))
    story.append(step(finding.other, True) if finding.other else Step(True, other, "changes it", None, "", None))
    return [*story, step(finding.then)]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def sightings(count: int, processes: int, first_seen: str | None, last_seen: str | None) -> str:
    seen = f"Seen {plural(count, 'time')} in {plural(processes, 'process')}"
    if first_seen is None or last_seen is None:
        return seen
    first, last = (when[:19].replace("T", " ") for when in (first_seen, last_seen))
    return f"{seen}, at {first} UTC" if first == last else f"{seen}, first {first}, last {last} UTC"
