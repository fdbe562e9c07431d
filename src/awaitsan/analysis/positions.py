"""Notices a write to a list at a position that was found before an await."""

import ast
from ast import Call, Constant

from awaitsan.analysis import vocabulary
from awaitsan.analysis.comparisons import ComparisonFlow
from awaitsan.analysis.facts import SiteFacts

_HEAD = Constant(0)


class PositionFlow(ComparisonFlow):
    def note_locator(self, call: Call, name: str, sources: int) -> None:
        """`sources` are those of the call's result. A helper's own stands for the reads that it returns."""
        if name in vocabulary.LOCATORS or name == "len":
            self.locators |= sources & self.wholes
        elif name in self.scope.module.locators:
            self.locators |= self.facts.points[call].bit

    def counter_of(self, loop: ast.stmt, items: int) -> int:
        """A source of its own, since the count of `enumerate` says where an item is and has none of its value."""
        counter = self.derived(self.source(loop, "counter"))
        self.counters[counter] = items & self.locators
        return counter

    def note_index(self, write: SiteFacts, container: str, index: ast.expr | None, sources: int) -> None:
        """Of `items[index] = ...`, `del items[index]`, `pop` or `insert`."""
        if not self.aged or sources & self.seen & ~self.aged:
            return
        found = sources & self.locators
        for counter, items in self.counters.items():
            found |= items if counter & sources else 0
        if self._takes_off_the_head(write, index):
            found |= self.reads_of.get(f"{container}[0]", 0)
        stale = self.whole_bits(found & self.aged & ~self.validated)
        if stale and not self._has_looked_again(container):
            write.position = stale
            self.act(stale)
            self.note_write(container, stale, takes_away=True)

    def note_index_of_method(self, write: SiteFacts, call: Call, container: str) -> None:
        if write.label == "popleft":
            self.note_index(write, container, _HEAD, 0)
        elif write.label in ("pop", "insert") and call.args and (given := self.facts.points[call].arguments):
            self.note_index(write, container, call.args[0], given[0])

    def _takes_off_the_head(self, write: SiteFacts, index: ast.expr | None) -> bool:
        """And drops it unseen, so it must be meant to be the one that was looked at."""
        if type(index) is not Constant or type(index.value) is not int or index.value:
            return False
        if type(self.statement) is ast.Expr:
            return self.statement.value is write.node and write.label != "insert"
        return type(self.statement) is ast.Delete

    def _has_looked_again(self, container: str) -> bool:
        """By a test since the last await, of that list or through a helper."""
        looks = self.calls_on.get("self", 0) | self.calls_on.get("", 0)
        for text, reads in self.reads_of.items():
            looks |= reads if text.startswith(f"{container}[") else 0
        return bool(self.guards & looks & ~self.aged)
