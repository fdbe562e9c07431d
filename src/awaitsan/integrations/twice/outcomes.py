"""What came of two calls, in words that can be compared between processes, with none of the program's values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from awaitsan.finding import Record
from awaitsan.report.wording import plural
from awaitsan.watching.tracebacks import is_on_purpose

_SCALARS = (int, float, str, bytes, bool, type(None))
_DEEPEST = 4
_NO_REFUSALS = (RuntimeError, AssertionError, StopAsyncIteration)  # these tell of misuse, or of the end


class Ending(NamedTuple):
    result: object
    error: Exception | None = None


def results_of(endings: list[Ending]) -> str:
    errors = sorted(type(ending.error).__name__ for ending in endings if ending.error is not None)
    if errors:
        return f"both raise {' and '.join(dict.fromkeys(errors))}" if len(errors) > 1 else f"one raises {errors[0]}"
    first, second = (ending.result for ending in endings)
    statuses = sorted(filter(None, map(_status_of, (first, second))))
    if len(statuses) == 2 and statuses[0] != statuses[1]:
        return f"they answer {statuses[0]} and {statuses[1]}"
    if statuses:
        return f"both answer {statuses[0]}, {'alike' if _answer(first) == _answer(second) else 'differently'}"
    if first is None and second is None:
        return "both return None"
    if first is second and type(first) not in _SCALARS:
        return "both return the same object"
    is_alike = _content(first, _DEEPEST) == _content(second, _DEEPEST)
    if type(first) in (*_SCALARS, tuple, list, dict) or not is_alike:
        return "both return equal values" if is_alike else "they return different values"
    return "they return two objects"


def raised_on_purpose_in(ending: Ending) -> str | None:
    """The file whose `raise` refused the call."""
    entry = None if ending.error is None else ending.error.__traceback__
    if entry is None or type(ending.error) in _NO_REFUSALS:
        return None
    while entry.tb_next is not None:
        entry = entry.tb_next
    return entry.tb_frame.f_code.co_filename if is_on_purpose(entry) else None


def errors_of(endings: list[Ending]) -> str:
    """For two different calls, whose results cannot be compared."""
    pairs = zip(("first", "second"), endings, strict=True)
    errors = [f"the {name} raises {type(ending.error).__name__}" for name, ending in pairs if ending.error is not None]
    return " and ".join(errors) or "neither raises"


def _status_of(result: object) -> int:
    with suppress(Exception):
        status = getattr(result, "status_code", None) or getattr(result, "status", None)
        return status if type(status) is int and hasattr(result, "headers") else 0
    return 0


def _answer(response: object) -> object:
    headers = sorted((str(name).lower(), str(value)) for name, value in getattr(response, "headers", {}).items())
    body = getattr(response, "_content", None) or getattr(response, "_body", None)
    return [pair for pair in headers if pair[0] != "date"], body


def _content(value: object, depth: int) -> object:
    if type(value) in _SCALARS:
        return value
    if not depth:
        return type(value)
    if isinstance(value, list | tuple):
        return [_content(item, depth - 1) for item in value]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return id(value) if not fields else [(_content(key, 0), _content(item, depth - 1)) for key, item in fields.items()]


def difference(at_once: Mapping[str, object], in_turn: Mapping[str, object], site: str) -> tuple[str, str] | None:
    """How the two runs read, if the race at this site made a difference."""
    pairs = [(str(at_once["results"]), str(in_turn["results"]))]
    fakes = [_table(outcome, "fakes") for outcome in (at_once, in_turn)]
    extra = {name: fakes[0].get(name, 0) - fakes[1].get(name, 0) for name in sorted({*fakes[0], *fakes[1]})}
    # Work that is done twice says more than the clean-up that it leaves out.
    if name := max(filter(extra.get, extra), key=extra.__getitem__, default=None):
        pairs.append(
            (
                f"{name} is called {plural(fakes[0].get(name, 0), 'time')}",
                f"it is called {plural(fakes[1].get(name, 0), 'time')}",
            )
        )
    states = [str(_table(outcome, "states").get(site, "the state is not written")) for outcome in (at_once, in_turn)]
    pairs += [(states[0], states[1])] * (states[0] != states[1])
    if site in (files := _table(in_turn, "files")) and files[site] != _table(at_once, "files").get(site):
        pairs.append(("the file ends up one way", "it ends up another way"))
    if all(mine == theirs for mine, theirs in pairs):
        return None
    return "; ".join(pair[0] for pair in pairs), "; ".join(pair[1] for pair in pairs)


def difference_from_both(at_once: Mapping[str, object], in_turn: list[Record]) -> tuple[str, str] | None:
    """For a pair, either order is right."""
    results = [str(outcome.get("results", "")) for outcome in in_turn]
    if at_once["results"] in results or not all(results):
        return None
    return str(at_once["results"]), f"{results[0]}; in the other order, {results[1]}"


def _table(outcome: Mapping[str, object], name: str) -> Mapping[str, int]:
    table = outcome.get(name, {})
    assert isinstance(table, dict)
    return table
