"""The few things that the compiled build does through CPython's C interface. `native.pxi` is this file's twin."""

import gc
import sys
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TypeVar

IS_COMPILED = False

Entry = TypeVar("Entry")

address_of: Callable[[object], int] = id
is_tracked: Callable[[object], bool] = gc.is_tracked
# In the compiled build, each of these numbers changes whenever the thing in its name does. Here, 0 means unknown.
step_version: Callable[[], int] = int
thread_version: Callable[[], int] = int

_OWN_PACKAGES = frozenset({"awaitsan.watching", "awaitsan.probes", "awaitsan.ordering"})
_getframe, _get = sys._getframe, object.__getattribute__
_mro, _namespace = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__
_class_name, _weak_offset = vars(type)["__name__"].__get__, vars(type)["__weakrefoffset__"].__get__
_flags, _ALLOWS_SUBCLASSES = vars(type)["__flags__"].__get__, 1 << 10


def program_frame() -> FrameType:
    """The frame that called the probe."""
    frame = _getframe(2)
    while dict.get(frame.f_globals, "__package__") in _OWN_PACKAGES and frame.f_back is not None:
        frame = frame.f_back
    return frame


def offset_in(frame: FrameType) -> int:
    return frame.f_lasti


def caller_of(frame: FrameType) -> FrameType | None:
    return frame.f_back


def code_in(frame: FrameType) -> CodeType:
    return frame.f_code


def flags_of(code: CodeType) -> int:
    return code.co_flags


def last_constant(code: CodeType) -> object:
    return code.co_consts[-1] if code.co_consts else None


def is_compiled() -> bool:
    return IS_COMPILED


def class_with(kind: type, name: str) -> type | None:
    """The first of the class and its bases that has this name."""
    for base in bases_of(kind):
        if name in _namespace(base):
            return base
    return None


def class_value(kind: type, name: str, default: object) -> object:
    """What the class or one of its bases has under this name. No descriptor runs."""
    holder = class_with(kind, name)
    return default if holder is None else _namespace(holder)[name]


is_subclass: Callable[[type, type], bool] = issubclass  # of a built-in class, which has no say in it


def bases_of(kind: object) -> tuple[type, ...]:
    """Itself first."""
    bases: tuple[type, ...] = _mro(kind)
    return bases


def is_descriptor(value: object) -> bool:
    return class_value(type(value), "__get__", None) is not None


def is_class(candidate: object) -> bool:
    return issubclass(type(candidate), type)


def name_of_class(kind: object) -> str:
    name: str = _class_name(kind)
    return name


def has_weak_list(kind: type) -> bool:
    """Not a generator or its like, which has a finalizer and allows no subclass.

    That finalizer runs after the weak references were cleared, so one that a probe made there would be left dangling.
    """
    return bool(_weak_offset(kind)) and bool(_flags(kind) & _ALLOWS_SUBCLASSES or "__del__" not in _namespace(kind))


def refers_to(reference: "weakref.ref[object]", target: object) -> bool:
    return reference() is target


def _references(value: object) -> int:
    return sys.getrefcount(value)


_UNSHARED = (lambda value: _references(value))([])


def is_unshared(value: object) -> bool:
    """Whether only the probe that asks refers to it."""
    return sys.getrefcount(value) <= _UNSHARED


def has_one_holder(value: object) -> bool:
    """Besides a local of the function that asks."""
    return sys.getrefcount(value) <= _UNSHARED + 1


def own_value(owner: object, name: str, default: object) -> object:
    """What the instance itself keeps under this name, unless a descriptor has been added to its class."""
    if is_descriptor(class_value(type(owner), name, None)):
        return default
    return dict.get(_get(owner, "__dict__"), name, default)


handled_error: Callable[[], BaseException | None] = sys.exception


def value_in(variable: ContextVar[Entry | None]) -> Entry | None:
    return variable.get()


def has_only_plain_keys(table: dict[object, object]) -> bool:
    return all(type(key) is str or type(key) is int for key in list(dict.keys(table)))


referents: Callable[[object], list[object]] = gc.get_referents


def slot_value(owner: object, name: str, default: object) -> object:
    try:
        return _get(owner, name)
    except AttributeError:
        return default


def identity_of(value: object) -> complex:
    return complex(0, id(value))


def is_identity_of(token: object, value: object) -> bool:
    return type(token) is complex and token.imag == id(value)


weak_reference: Callable[[object, object], "weakref.ref[object]"] = weakref.ref  # type: ignore[assignment]


def hasten_sigterm(seconds: int) -> None:
    """For the handler that was just set, which never runs if the signal misses the main thread's wait.

    After SIGTERM, an alarm wakes that thread each second, and in the end kills the process. Only C can set one then.
    A fork that still has the handler dies at once.
    """


def is_sigterm_taken() -> bool:
    """By a handler that was set in C, as faulthandler's is. `signal.getsignal` knows nothing of that."""
    return False


class Table(dict[int, Entry]):
    """A dict whose keys are addresses or other machine integers."""

    __slots__ = ()

    def put(self, key: int, entry: Entry) -> None:
        self[key] = entry

    def remove(self, key: int, entry: Entry) -> bool:
        """Unless another has taken its place."""
        return self.get(key) is entry and self.pop(key, None) is not None

    def entries(self) -> list[Entry]:
        return list(self.values())

    def is_empty(self) -> bool:
        return not self
