"""Reads records out of reports and mixed logs, one line at a time."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, Any

from awaitsan.errors import UsageError
from awaitsan.finding import SCHEMA, Record
from awaitsan.report.embedded import Line

LONGEST_LINE = 4_000_000


class Source:
    """One input. `-` is standard input."""

    def __init__(self, path: str, on_line: Callable[[], None] = lambda: None) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        self.torn = 0
        self.oversized = 0
        self._on_line = on_line

    def records(self) -> Iterator[Record]:
        for line in self.lines():
            yield from self.parse(line)

    def lines(self) -> Iterator[str]:
        try:
            with ExitStack() as stack:
                text = _as_text(sys.stdin.buffer if self.path == "-" else stack.enter_context(open(self.path, "rb")))
                while line := text.readline(LONGEST_LINE):
                    self._on_line()
                    if len(line) < LONGEST_LINE or line.endswith("\n"):
                        yield line
                        continue
                    self.oversized += 1
                    while line and not line.endswith("\n"):
                        line = text.readline(LONGEST_LINE)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.torn += 1  # a compressed file that was cut short; what came before stands
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None

    def parse(self, text: str) -> list[Record]:
        if "schema" not in text:
            return []
        line = Line(text)
        self.torn += line.is_torn
        if (schema := max((record["schema"] for record in line.records), default=0)) > SCHEMA:
            raise UsageError(
                f"{self.name} has records of schema {schema}, and this awaitsan reads {SCHEMA}: upgrade it"
            )
        return line.records

    def damage(self) -> str | None:
        counts = [(self.torn, "torn"), (self.oversized, "oversized")]
        parts = [f"{count} {what} line{'s' * (count != 1)}" for count, what in counts if count]
        return f"{self.name}: skipped {' and '.join(parts)}" if parts else None


def _as_text(stream: Any) -> IO[str]:
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = gzip.GzipFile(fileobj=stream)
    # PowerShell redirects to UTF-16.
    encoding = "utf-16" if stream.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(stream, encoding=encoding, errors="replace")
