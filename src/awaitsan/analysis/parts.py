"""Tells the parts of a tuple, a dict or a record apart, while a local holds it as the source spelt it out."""

import ast
from ast import Constant, Name

from awaitsan.analysis import syntax
from awaitsan.analysis.state import FlowState, union


def _parts_of(name: str, key: str = "") -> str:
    """Stands among the locals for what was in the tuple, dict or record that one was given, or in one part of that."""
    return f"{name}={key}"


def is_a_part(local: str) -> bool:
    return "=" in local


class PartFlow(FlowState):
    def note_display(self, node: ast.expr, keys: list[str], values: list[ast.expr], parts: list[int]) -> None:
        """A literal may only hold the place for what a helper works out from the rest."""
        triples, everything = zip(keys, values, parts, strict=True), union(parts)
        if everything:
            self.displays[node] = {key: everything if syntax.is_literal(item) else part for key, item, part in triples}

    def note_parts(self, name: str, value: ast.expr | None) -> None:
        parts = self.displays.get(value, {})
        everything = union(parts.values())
        if everything or _parts_of(name) in self.locals:
            self.bind(_parts_of(name), everything)
            for key, sources in parts.items():
                self.bind(_parts_of(name, key), sources)

    def part_of(self, whole: ast.expr, sources: int, key: ast.expr) -> int:
        if type(key) is Constant and type(whole) is Name:
            return sources & ~self.only_in_other_parts(whole.id, repr(key.value))
        return sources

    def note_store_within(self, name: str, sources: int) -> None:
        if sources & self.locals.get(_parts_of(name), 0):  # one part goes into another
            self.note_parts(name, None)

    def only_in_other_parts(self, name: str, key: str) -> int:
        """What was tested may have had a say in any part."""
        everything = self.locals.get(_parts_of(name), 0)
        if not everything:
            return 0
        return everything & ~self.locals.get(_parts_of(name, key), everything) & ~self.whole_bits(self.facts.branched)
