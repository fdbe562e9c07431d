"""What each synchronisation primitive does to the order of actors. To add one, add a line to `CLASSES`."""

from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple

SEND: Final = 1  # what came before this call is ordered before a later RECEIVE on the same object
RECEIVE: Final = 2
ACQUIRE: Final = 4
RELEASE: Final = 8


class Primitive(NamedTuple):
    methods: Mapping[str, int]
    shared_part: str = ""  # the attribute that the two ends of a channel have in common
    mutex_part: str = ""  # the attribute that holds a condition's lock
    free: Callable[[Any], float] | None = None  # how many more holders it would admit


def _each(action: int, *names: str) -> dict[str, int]:
    return dict.fromkeys(names, action)


_HOLDING = {
    **_each(ACQUIRE, "__enter__", "acquire", "acquire_nowait", "acquire_on_behalf_of"),
    **_each(RELEASE, "__exit__", "release", "release_on_behalf_of"),
}
LOCK = Primitive(_HOLDING)
SEMAPHORE = Primitive(_HOLDING, free=lambda item: item.value if hasattr(item, "value") else item._value)
LIMITER = Primitive(_HOLDING, free=lambda item: item.available_tokens)
CONDITION = Primitive(
    {**_HOLDING, **_each(SEND, "notify", "notify_all"), **_each(RELEASE | RECEIVE | ACQUIRE, "wait", "wait_for")},
    mutex_part="_lock",
)
EVENT = Primitive({"set": SEND, **_each(RECEIVE, "wait", "is_set")})
BARRIER = Primitive(_each(SEND | RECEIVE, "wait", "__enter__"))
QUEUE = Primitive({**_each(SEND, "put", "put_nowait", "task_done"), **_each(RECEIVE, "get", "get_nowait", "join")})
CHANNEL = Primitive(
    {
        **_each(SEND, "send", "send_nowait", "close", "aclose", "__exit__"),
        **_each(RECEIVE, "receive", "receive_nowait", "__anext__"),
    },
    shared_part="_state",
)
FUTURE = Primitive({**_each(SEND, "set_result", "set_exception"), **_each(RECEIVE, "result", "exception", "done")})

# By top-level package and class name, so that none of the libraries has to be imported. Subclasses count.
CLASSES: dict[tuple[str, str], Primitive] = {
    **{(package, "Lock"): LOCK for package in ("asyncio", "trio", "anyio")},
    ("trio", "StrictFIFOLock"): LOCK,
    ("_thread", "lock"): LOCK,
    ("_thread", "RLock"): LOCK,
    **{(package, "Semaphore"): SEMAPHORE for package in ("asyncio", "trio", "anyio", "threading")},
    **{(package, "CapacityLimiter"): LIMITER for package in ("trio", "anyio")},
    **{(package, "Condition"): CONDITION for package in ("asyncio", "trio", "anyio", "threading")},
    **{(package, "Event"): EVENT for package in ("asyncio", "trio", "anyio", "threading")},
    **{(package, "Barrier"): BARRIER for package in ("asyncio", "threading")},
    **{(package, "Queue"): QUEUE for package in ("asyncio", "queue")},
    ("_queue", "SimpleQueue"): QUEUE,
    **{("trio", f"Memory{end}Channel"): CHANNEL for end in ("Send", "Receive")},
    **{("anyio", f"MemoryObject{end}Stream"): CHANNEL for end in ("Send", "Receive")},
    **{(package, "Future"): FUTURE for package in ("_asyncio", "asyncio", "concurrent")},
}

# Calls that copy the context for a later callback, through code that cannot be patched.
REGISTERING = {"add_done_callback", "add_reader", "add_writer", "add_signal_handler"}
METHOD_NAMES = frozenset(name for primitive in CLASSES.values() for name in primitive.methods) | REGISTERING

_by_class: dict[tuple[int, str], Primitive | None] = {}
_MOST_CLASSES = 4096
_mro = type.__dict__["__mro__"].__get__
_name = type.__dict__["__name__"].__get__
_module = type.__dict__["__module__"].__get__


def primitive_of(candidate: object) -> Primitive | None:
    kind = type(candidate)
    key = id(kind), _name(kind)
    if key not in _by_class:
        if len(_by_class) > _MOST_CLASSES:
            _by_class.clear()
        known = (CLASSES.get((str(_module(base)).partition(".")[0], _name(base))) for base in _mro(kind))
        _by_class[key] = next(filter(None, known), None)
    return _by_class[key]


def is_lock(candidate: object) -> bool:
    return primitive_of(candidate) in (LOCK, CONDITION)
