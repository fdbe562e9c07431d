"""The report for a terminal."""

import os
import re
from collections.abc import Sequence
from typing import IO, Any

from awaitsan.report import wording
from awaitsan.report.model import Access, Finding, Frame

# Control characters and bidirectional overrides, with which a task's name could redraw the screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_PLUMBING = re.compile(
    r"(^|/)(asyncio|concurrent|trio|anyio|uvloop|_pytest|pluggy|pytest_asyncio)/|^<|^(threading|contextlib)\.py"
)
_MOST_FRAMES = 6
BOLD, DIM, RED, YELLOW, CYAN = "1", "2", "1;31", "33", "36"


def wants_colour(stream: IO[Any] | None) -> bool:
    try:
        is_terminal = stream is not None and stream.isatty()
    except (AttributeError, ValueError):
        return False
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: " " if match[0] == "\t" else ascii(match[0])[1:-1], text)


def render(finding: Finding, colour: bool = False, notes: Sequence[str] = ()) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if colour and text else text

    story = wording.steps(finding)
    actions = [printable(f"{'    ' * step.is_other}{step.actor} {step.action}") for step in story]
    places = [printable(where(step.place, step.access is not None)) if step.place else "" for step in story]
    lines = [paint(f"awaitsan: {printable(wording.title(finding))}", RED), ""]
    for step, action, place in zip(story, actions, places, strict=True):
        left = paint(action.ljust(max(map(len, actions))), YELLOW if step.is_other else CYAN)
        lines.append(
            f"  {left}   {place.ljust(max(map(len, places)))}   {paint(printable(step.source), BOLD)}".rstrip()
        )
    lines += ["", *(f"  {printable(sentence)}" for sentence in wording.advice(finding)), ""]
    details = [*_origins(finding), *notes, f"Fingerprint {finding.fingerprint} [{finding.kind}]"]
    lines += [paint(f"  {printable(line)}", DIM) for line in details]
    return "\n".join(lines) + "\n"


def where(frame: Frame, with_function: bool = True) -> str:
    return f"{frame.path}:{frame.line}" + (f" in {frame.function}" if with_function else "")


def _origins(finding: Finding) -> list[str]:
    task, other = wording.actor_names(finding)
    lines = _origin(task, finding.then, finding.first)
    return lines + (_origin(other, finding.other) if finding.other else [])


def _origin(name: str, access: Access, first: Access | None = None) -> list[str]:
    parts = []
    if first is not None and _own(first.stack) != _own(access.stack) and _own(first.stack):
        parts += _chain("first called from", first.stack) + _chain("then called from", access.stack)
    else:
        parts += _chain("called from", access.stack)
    parts += _chain("created at", access.task.created)
    parts += [f"{key} = {value}" for key, value in access.task.context.items()]
    return [f"{name}:", *(f"  {part}" for part in parts)] if parts else []


def _own(frames: Sequence[Frame]) -> list[Frame]:
    return [frame for frame in frames if not _PLUMBING.search(frame.path)]


def _chain(label: str, frames: Sequence[Frame]) -> list[str]:
    shown = _own(frames) or (list(frames[:1]) if label == "created at" else [])
    lines = [f"{label if index == 0 else 'from':>{len(label)}} {where(frame)}" for index, frame in enumerate(shown)]
    if len(lines) > _MOST_FRAMES:
        lines[_MOST_FRAMES:] = [f"{'':{len(label)}} and {len(lines) - _MOST_FRAMES} more"]
    return lines
