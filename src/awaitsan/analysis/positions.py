"""Notices a write at a position, or under a next key, that was worked out before an await."""

import ast
from ast import Attribute, Call, Constant, Name, Subscript

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.bounds import BoundFlow
from awaitsan.analysis.facts import SiteFacts

_HEAD = Constant(0)


class PositionFlow(BoundFlow):
    def note_locator(self, call: Call, name: str, sources: int) -> None:
        """`sources` are those of the call's result. A helper's own stands for the reads that it returns."""
        if name in vocabulary.LOCATORS:
            self.locators |= sources & self.wholes
            self.lengths |= self.facts.points[call].bit if name == "len" else 0
            if name == "len" and call.args and type(local := call.args[0]) is Name and local.id not in self.aliases:
                self.own_sizes |= sources & ~self.whole_bits(self.locals.get(local.id, 0))
            match call:
                case Call(func=Attribute(attr="index", value=items), args=[Constant(value=mark), *_]) if not mark:
                    if search := self.facts.sites.get((items, "whole")):
                        search.flags |= plan.SEARCH
        elif name in self.scope.module.locators:
            self.locators |= self.facts.points[call].bit

    def counter_of(self, loop: ast.stmt, items: int) -> int:
        """A source of its own, since the count of `enumerate` says where an item is and has none of its value."""
        counter = self.derived(self.source(loop, "counter"))
        self.counters[counter] = items & self.locators
        return counter

    def note_index(self, write: SiteFacts, container: str, index: ast.expr, sources: int) -> None:
        """Of `items[index] = ...`, `del items[index]`, `pop` or `insert`."""
        fresh = sources & self.seen & ~self.aged
        write.flags |= plan.AT_A_FRESH_INDEX if fresh & self.locators else 0
        if not self.aged or fresh:
            return
        found = sources & self.locators
        for counter, items in self.counters.items():
            found |= items if counter & sources else 0
        if self._takes_off_the_head(write, index):
            found |= self.reads_of.get(f"{container}[0]", 0)
        stale = self.whole_bits(found & self.aged & ~self.validated)
        if stale and not self._has_looked_again(container):
            write.position = stale
            self.facts.indexes |= stale
            self.act(stale)
            self.note_write(container, stale, takes_away=True)

    def note_index_of_method(self, write: SiteFacts, call: Call) -> None:
        if write.label == "pop" and type(self.statement) is ast.Expr and self.statement.value is call:
            write.flags |= plan.DISCARDS
        if write.label == "append" and self.numbered:
            self.note_fresh_search(write)
        elif write.label == "popleft":
            self.note_index(write, write.text, _HEAD, 0)
        elif syntax.last_name(call) in ("pop", "insert") and call.args and (given := self.facts.points[call].arguments):
            self.note_index(write, write.text, call.args[0], given[0])

    def note_change_within(self, item: ast.expr) -> None:
        """As in `rows[index].done = True`."""
        if type(item) is Subscript and (read := self.facts.sites.get((item, "item"))):
            self.note_index(read, syntax.spelling(item.value), item.slice, self.facts.points[item].arguments[0])

    def stale_bounds_of(self, cut: Subscript) -> int:
        """What gave the bounds of a slice before an await. Or the read of a batch as long as what it cuts off."""
        assert type(cut.slice) is ast.Slice
        if stale := self.stale_bounds.get(cut.slice):
            return stale
        size = cut.slice.lower if type(cut.ctx) is ast.Load else cut.slice.upper
        if size is None or (cut.slice.lower and cut.slice.upper):
            return 0
        return self.batches.get((syntax.spelling(cut.value), ast.dump(size)), 0) & self.aged & ~self.validated

    def keeps_the_tail(self, value: ast.expr, container: str) -> bool:
        """Whether it ends with a slice that cuts off no more than was there before the await."""
        match value:
            case Subscript(slice=ast.Slice(lower=ast.expr() as start, upper=None, step=None) as cut):
                is_within = self.stale_bounds.get(cut) or (container, ast.dump(start)) in self.length_bounds
                return bool(is_within) and syntax.spelling(value) == container and not syntax.is_from_the_end(start)
            case ast.BinOp(op=ast.Add(), right=last) | ast.List(elts=[*_, ast.Starred(value=last)]):
                return self.keeps_the_tail(last, container)
        return False

    def note_fresh_search(self, append: SiteFacts) -> None:
        """As in `while number in numbers: number += 1`."""
        searches = self.membership_tests & self.facts.named.get(plan.state_name(append.text), 0)
        append.flags |= plan.AT_A_FRESH_INDEX if append.guards & searches & ~self.aged else 0

    def _takes_off_the_head(self, write: SiteFacts, index: ast.expr) -> bool:
        """And drops it unseen, so it must be meant to be the one that was looked at."""
        if type(index) is not Constant or type(index.value) is not int or index.value or write.bit:
            return False
        if type(self.statement) is ast.Expr:
            return self.statement.value is write.node and write.label != "insert"
        return type(self.statement) is ast.Delete

    def _has_looked_again(self, container: str) -> bool:
        """By a test since the last await, of that list or through a helper."""
        looks = self.calls_on.get("self", 0) | self.calls_on.get("", 0) & ~self.lengths
        for text, reads in self.reads_of.items():
            looks |= reads if text.startswith(f"{container}[") else 0
        return bool(self.guards & looks & ~self.aged)
