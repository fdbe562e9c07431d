"""What is known about a client's objects, for as long as each lives."""

import weakref
from functools import partial
from typing import Generic, TypeVar

Value = TypeVar("Value")


class ByIdentity(Generic[Value]):
    """A `WeakKeyDictionary` would call the `__hash__` and `__eq__` of the program's subclasses."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Value, object]] = {}

    def put(self, owner: object, value: Value) -> None:
        self._entries[id(owner)] = value, weakref.ref(owner, partial(self._entries.pop, id(owner)))

    def get(self, owner: object) -> Value | None:
        return self._entries.get(id(owner), (None,))[0]

    def pop(self, owner: object) -> Value | None:
        return self._entries.pop(id(owner), (None,))[0]

    def values(self) -> list[Value]:
        return [value for value, _ in list(self._entries.values())]
