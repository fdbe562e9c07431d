"""A finding, and its form as a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

SCHEMA = 1

Record = dict[str, Any]


class Kind(StrEnum):
    """The rule that a finding breaks."""

    LOST_UPDATE = "lost-update"
    CHECK_THEN_ACT = "check-then-act"
    MUTATED_DURING_ITERATION = "mutated-during-iteration"
    CLOBBERED_WRITE = "clobbered-write"
    DATA_RACE = "data-race"


class Evidence(StrEnum):
    """Whether the race happened, or only could have."""

    OBSERVED = "observed"
    PREDICTED = "predicted"


@dataclass(frozen=True)
class Frame:
    """A line of a function."""

    file: str
    line: int
    function: str
    path: str  # relative to the project, or to where the library is installed


@dataclass(frozen=True)
class Task:
    """A task, callback or thread, and where it was started."""

    id: int
    name: str
    created: tuple[Frame, ...]
    context: Mapping[str, Any]


@dataclass(frozen=True)
class Suspension(Frame):
    source: str


@dataclass(frozen=True)
class Access(Frame):
    """One read or write, and who made it."""

    op: str
    source: str
    stack: tuple[Frame, ...]  # the callers, innermost first
    task: Task
    # For the terminal alone. Records hold no run-time value.
    _shown_value: str = field(default="", repr=False, compare=False)


@dataclass
class Finding:
    """One bug: `first` and `then` by one task, and `other` by another actor in between."""

    kind: Kind
    evidence: Evidence
    fingerprint: str
    state: str
    first: Access | None
    other: Access | None
    then: Access
    suspended: Suspension | None
    count: int = 1

    def to_record(self) -> Record:
        return {
            "schema": SCHEMA,
            "type": "finding",
            "kind": self.kind.value,
            "evidence": self.evidence.value,
            "fingerprint": self.fingerprint,
            "state": self.state,
            "count": self.count,
            "first": self.first and _access_record(self.first),
            "other": self.other and _access_record(self.other),
            "then": _access_record(self.then),
            "suspended": self.suspended and {**_frame_record(self.suspended), "source": self.suspended.source},
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Raises KeyError, TypeError, ValueError or AttributeError for a record that is not whole."""
        first, other, suspended = record["first"], record["other"], record.get("suspended")
        return cls(
            Kind(record["kind"]),
            Evidence(record["evidence"]),
            _text(record["fingerprint"]),
            _text(record["state"]),
            _access(first) if first else None,
            _access(other) if other else None,
            _access(record["then"]),
            Suspension(*_place(suspended), _text(suspended.get("source", ""))) if suspended else None,
            int(record["count"]),
        )


def _frame_record(frame: Frame) -> Record:
    return {"file": frame.file, "line": frame.line, "function": frame.function, "path": frame.path}


def _access_record(access: Access) -> Record:
    task = access.task
    created = [_frame_record(frame) for frame in task.created]
    return {
        **_frame_record(access),
        "op": access.op,
        "source": access.source,
        "stack": [_frame_record(frame) for frame in access.stack],
        "task": {"id": task.id, "name": task.name, "created": created, "context": dict(task.context)},
    }


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, got {type(value).__name__}")
    return value.encode("utf-8", "replace").decode()


def _place(record: Record) -> tuple[str, int, str, str]:
    return (
        _text(record["file"]),
        int(record["line"]),
        _text(record["function"]),
        _text(record.get("path") or record["file"]),
    )


def _frames(records: list[Record]) -> tuple[Frame, ...]:
    return tuple(Frame(*_place(record)) for record in records)


def _access(record: Record) -> Access:
    given = record["task"]
    task = Task(int(given["id"]), _text(given["name"]), _frames(given["created"]), dict(given.get("context") or {}))
    return Access(*_place(record), _text(record["op"]), _text(record["source"]), _frames(record["stack"]), task)
