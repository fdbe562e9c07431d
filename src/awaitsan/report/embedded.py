"""Finds the records in one line of a log, however a logger or a log store has wrapped them."""

import ast
import json
import re
from collections.abc import Iterator

from awaitsan.finding import Record

_DEEPEST = 12
_MOST_OPENINGS_TRIED = 16
_OPENING = re.compile(r'[{\["]')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FIELD = re.compile(r"(?:^|\s)(\w+)=")
_decoder = json.JSONDecoder()


class Line:
    def __init__(self, text: str) -> None:
        self.is_torn = False
        self.records = list(self._in_text(text, 0))

    def _in_text(self, text: str, depth: int) -> Iterator[Record]:
        if "schema" not in text:
            return
        if "schema=" in (plain := _COLOUR.sub("", text)) and _is_record(fields := _fields_of(plain)):
            yield fields
            return
        position = failures = 0
        is_whole = False
        while failures < _MOST_OPENINGS_TRIED and (opening := _OPENING.search(text, position)):
            try:
                value, position = _decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                position, failures = opening.end(), failures + 1
            else:
                is_whole |= value != "schema" and "schema" in text[opening.start() : position]
                yield from self._in_value(value, depth)
        self.is_torn |= not is_whole and '"schema"' in text

    def _in_value(self, value: object, depth: int) -> Iterator[Record]:
        if isinstance(value, dict) and _is_record(value):
            yield value
        elif isinstance(value, str) and depth < _DEEPEST:
            yield from self._in_text(value, depth + 1)
        elif isinstance(value, dict | list) and depth < _DEEPEST:
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._in_value(item, depth + 1)


def _is_record(value: Record) -> bool:
    return type(value.get("schema")) in (int, float) and value.get("type") in ("finding", "summary")


def _fields_of(text: str) -> Record:
    """From `key=value` pairs, as structlog's renderers for consoles write them."""
    fields: Record = {}
    marks, index = list(_FIELD.finditer(text)), 0
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    while index < len(marks):
        name, start = marks[index][1], marks[index].end()
        fields[name] = text[start : ends[index]].strip()
        is_quoted = text[start : start + 1] in "{['\""
        for last in range(index, len(marks) if is_quoted else index + 1):  # a value may itself hold `key=`
            try:
                value = ast.literal_eval(text[start : ends[last]].strip())
                is_nested = isinstance(value, str) and value[:1] in ("{", "[") and name != "state"
                fields[name] = fields[name] if name == "fingerprint" and not is_quoted else value
                fields[name], index = ast.literal_eval(value) if is_nested else fields[name], last
                break
            except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                continue
        index += 1
    return fields
