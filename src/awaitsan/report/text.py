"""The report for a terminal."""

import os
import re
from collections.abc import Sequence
from typing import IO, Any

from awaitsan.finding import Access, Finding, Frame
from awaitsan.report import wording

# Control characters and bidirectional overrides, with which a task's name could redraw the screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LIBRARY = re.compile(r"[/\\](site-packages|dist-packages|[Ll]ib[/\\]python3[.\d]*t?|Lib)[/\\]|^<|^uvloop/")
_MOST_FRAMES = 4
BOLD, DIM, RED, YELLOW, CYAN = "1", "2", "1;31", "33", "36"


def wants_colour(stream: IO[Any] | None) -> bool:
    try:
        is_terminal = stream is not None and stream.isatty()
    except (AttributeError, ValueError):
        return False
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: " " if match[0] == "\t" else ascii(match[0])[1:-1], text)


def render(finding: Finding, colour: bool = False, notes: Sequence[str] = (), all_frames: bool = False) -> str:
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
    if proof := wording.proof(finding):
        lines += [*(f"  {printable(line)}" for line in proof), ""]
    details = [*_Stacks(finding, all_frames).lines(), *notes, f"Fingerprint {finding.fingerprint} [{finding.kind}]"]
    lines += [paint(f"  {printable(line)}", DIM) for line in details]
    lines += [f"  {printable(line)}" for line in wording.regression_test(finding)]
    return "\n".join(lines) + "\n"


def where(frame: Frame, with_function: bool = True) -> str:
    return f"{frame.path}:{frame.line}" + (f" in {frame.function}" if with_function else "")


class _Stacks:
    """Where each of the two was called from and started, with the frames of libraries folded."""

    def __init__(self, finding: Finding, all_frames: bool) -> None:
        self._finding, self._all_frames, self._folded = finding, all_frames, 0
        # A library that has the race is as good as the user's own code.
        self._packages = {_package(access) for access in (finding.first, finding.other, finding.then) if access}

    def lines(self) -> list[str]:
        finding = self._finding
        task, other = wording.actor_names(finding)
        if finding.first is not None and (child := wording.child_name(finding)):
            lines = self._origin(task, finding.first) + self._origin(child, finding.then)
        else:
            lines = self._origin(task, finding.then, finding.first)
        lines += self._origin(other, finding.other) if finding.other else []
        if self._folded:
            lines.append(f"{wording.plural(self._folded, 'more frame')} folded: the setting all-frames shows them")
        return lines

    def _origin(self, name: str, access: Access, first: Access | None = None) -> list[str]:
        if first is not None and self._own(first.stack) not in ([], self._own(access.stack)):
            parts = self._chain("first called from", first.stack) + self._chain("then called from", access.stack)
        else:
            parts = self._chain("called from", access.stack)
        parts += self._chain("created at", access.task.created)
        parts += [f"{key} = {value}" for key, value in access.task.context.items()]
        return [f"{name}:", *(f"  {part}" for part in parts)] if parts else []

    def _own(self, frames: Sequence[Frame]) -> list[Frame]:
        return [f for f in frames if self._all_frames or not _LIBRARY.search(f.file) or _package(f) in self._packages]

    def _chain(self, label: str, frames: Sequence[Frame]) -> list[str]:
        shown = self._own(frames)[: None if self._all_frames else _MOST_FRAMES]
        self._folded += sum(frame not in shown and _package(frame) != "asyncio" for frame in frames)
        return [f"{label if index == 0 else 'from':>{len(label)}} {where(frame)}" for index, frame in enumerate(shown)]


def _package(frame: Frame) -> str:
    return frame.path.partition("/")[0]
