"""A finding, and its form as a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import import_module
from typing import Any, Self

SCHEMA = 1

Record = dict[str, Any]
REACHED = ("never", "ran", "suspended", "contended")  # how far a window in the source has been tried


class Kind(StrEnum):
    """The rule that a finding breaks."""

    LOST_UPDATE = "lost-update"
    CHECK_THEN_ACT = "check-then-act"
    MUTATED_DURING_ITERATION = "mutated-during-iteration"
    CLOBBERED_WRITE = "clobbered-write"
    DATA_RACE = "data-race"
    FAILED_USE = "failed-use"
    SHARED_SESSION = "shared-session"


class Harm(StrEnum):
    """What a race led to."""

    LOST = "value-lost"
    REPEATED = "work-repeated"
    ERROR = "error-raised"


class Store(StrEnum):
    """Where state is kept, outside the process."""

    SQL = "sql"
    REDIS = "redis"
    FILE = "file"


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
    request: str | None = None  # the method and route of the web request that it serves


@dataclass(frozen=True)
class Suspension(Frame):
    source: str
    column: int = 1


@dataclass(frozen=True)
class Access(Frame):
    """One read or write, and who made it."""

    op: str
    source: str
    stack: tuple[Frame, ...]  # the callers, innermost first
    task: Task
    # For the terminal alone. Records hold no run-time value.
    _shown_value: str = field(default="", repr=False, compare=False)
    column: int = 1  # at which `source` starts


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
    store: Store | None = None
    harm: Harm | None = None  # where that is known
    error: str | None = None  # the name of the exception's class
    _cure: str = field(default="", repr=False, compare=False)  # a key of `wording.CURES`
    _proof: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)  # from a doubled call
    _assigned: Suspension | None = field(default=None, repr=False, compare=False)  # where an ORM got what `then` sends

    def __str__(self) -> str:
        """The report, as a terminal shows it."""
        # By name, because the report is built on this module.
        return str(import_module("awaitsan.report.text").render(self))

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
            "suspended": self.suspended and _line_record(self.suspended),
            "store": self.store and self.store.value,
            "harm": self.harm and self.harm.value,
            "error": self.error,
            **({"assigned": _line_record(self._assigned)} if self._assigned else {}),
            **({"cure": self._cure} if self._cure else {}),
            **({"proof": dict(self._proof)} if self._proof else {}),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Raises KeyError, TypeError, ValueError or AttributeError for a record that is not whole."""
        first, other = record["first"], record["other"]
        return cls(
            Kind(record["kind"]),
            Evidence(record["evidence"]),
            _text(record["fingerprint"]),
            _text(record["state"]),
            _access(first) if first else None,
            _access(other) if other else None,
            _access(record["then"]),
            _line(record.get("suspended")),
            int(record["count"]),
            Store(record["store"]) if record.get("store") else None,
            Harm(record["harm"]) if record.get("harm") else None,
            _text(record["error"]) if record.get("error") else None,
            _text(record.get("cure", "")),
            dict(record.get("proof", {})),
            _line(record.get("assigned")),
        )


def _frame_record(frame: Frame) -> Record:
    return {"file": frame.file, "line": frame.line, "function": frame.function, "path": frame.path}


def _line_record(line: Access | Suspension) -> Record:
    return {**_frame_record(line), "source": line.source, "column": line.column}


def _access_record(access: Access) -> Record:
    task = access.task
    created = [_frame_record(frame) for frame in task.created]
    request = {"request": task.request} if task.request else {}
    return {
        **_line_record(access),
        "op": access.op,
        "stack": [_frame_record(frame) for frame in access.stack],
        "task": {"id": task.id, "name": task.name, "created": created, "context": dict(task.context), **request},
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


def _line(record: Record | None) -> Suspension | None:
    if not record:
        return None
    return Suspension(*_place(record), _text(record.get("source", "")), int(record.get("column", 1)))


def _frames(records: list[Record]) -> tuple[Frame, ...]:
    return tuple(Frame(*_place(record)) for record in records)


def _access(record: Record) -> Access:
    given = record["task"]
    context, request = dict(given.get("context") or {}), _text(given.get("request") or "") or None
    task = Task(int(given["id"]), _text(given["name"]), _frames(given["created"]), context, request)
    op, source, column = _text(record["op"]), _text(record["source"]), int(record.get("column", 1))
    return Access(*_place(record), op, source, _frames(record["stack"]), task, column=column)
