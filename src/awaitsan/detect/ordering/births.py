"""The probe on expressions that make objects. One with no weak reference may have the address of a dead one."""

import sys
from collections.abc import Callable
from typing import Any

from awaitsan.detect.live import live
from awaitsan.detect.patience import LONG_PATIENCE, patience
from awaitsan.detect.sites import Site
from awaitsan.detect.table import find_box
from awaitsan.detect.values import unchanged, weak_offset
from awaitsan.faults import fault

_IMMUTABLE = frozenset(map(id, (int, float, bool, str, bytes, tuple, type(None))))


class BirthSite(Site):
    __slots__ = ("born",)

    def wake(self) -> None:
        super().wake()
        self.born: Callable[[Any], Any] = self._look_at

    def _look_at(self, value: Any) -> Any:
        """An object that nothing else refers to is new, whatever was known about its address."""
        try:
            history = live.history
            if history is not None and id(value) in history.objects and sys.getrefcount(value) <= _UNSHARED:
                history.forget(value)
                if (box := find_box(value)) is not None:
                    box.close()
            elif not self.is_pinned:
                self._learn_from(type(value))
        except Exception as error:
            fault(error)
        return value

    def _learn_from(self, kind: type) -> None:
        self.is_pinned = id(kind) not in _IMMUTABLE and not weak_offset(kind)
        self.misses += 1
        if self.misses > LONG_PATIENCE and not self.is_pinned:
            self.born = unchanged
            patience.wake_later(self)


class _Calibration:
    def references(self, value: object) -> int:
        return sys.getrefcount(value)


_UNSHARED = _Calibration().references([])
