"""What the names of built-in functions and container methods mean for shared state."""

import re

from awaitsan.plan import KEYS, SHAPE, TRUTH

ADDERS = frozenset({"append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"})
TAKERS = frozenset({"pop", "popleft", "popitem", "take_bytes"})
REMOVERS = frozenset({"remove", "discard", "clear", "difference_update", "intersection_update"})
REORDERERS = frozenset({"sort", "reverse", "rotate", "move_to_end"})
RESIZERS = ADDERS | TAKERS | REMOVERS
MUTATORS = RESIZERS | REORDERERS | {"symmetric_difference_update", "subtract"}

_OF_TWO_SETS = ("union", "difference", "intersection", "symmetric_difference", "issubset", "issuperset", "isdisjoint")
WHOLE_METHODS = {
    "keys": KEYS,
    **dict.fromkeys(("items", "values", "copy", "index", "count", "most_common", "total", *_OF_TWO_SETS), 0),
}

# Functions that read their whole argument and keep no reference to it.
CONSUMERS = {
    "len": SHAPE,
    "bool": SHAPE | TRUTH,
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "sorted", "sum", "min", "max", "any", "all"), KEYS),
    **dict.fromkeys(("join", "deque", "extend", "enumerate", "zip", "reversed", "iter"), KEYS),
    **dict.fromkeys(("dict", "str", "repr", "bytes", "copy", "deepcopy", "dumps"), 0),
}
# These read their whole argument too. Any that is no consumer may do more with it.
READING_FUNCTIONS = {
    **CONSUMERS,
    **dict.fromkeys(("map", "filter", "chain", "islice", "batched", "groupby", "reduce"), KEYS),
    **dict.fromkeys(("choice", "choices", "sample"), KEYS),
    **dict.fromkeys(("mean", "fmean", "median", "fsum", "nsmallest", "nlargest"), KEYS),
    **dict.fromkeys(("bisect", "bisect_left", "bisect_right"), KEYS),
    **dict.fromkeys(("defaultdict", "OrderedDict", "Counter", "bytearray"), 0),
}
READING_METHODS = {
    **dict.fromkeys(("join", "extend", "extendleft", "fromkeys", *_OF_TWO_SETS), KEYS),
    **dict.fromkeys(("difference_update", "intersection_update", "symmetric_difference_update"), KEYS),
    **dict.fromkeys(("update", "copy", "deepcopy", "dumps"), 0),
}
# These give a position in a list, or the next key of a dict.
LOCATORS = frozenset({"index", "enumerate", "bisect", "bisect_left", "bisect_right", "len", "max"})
INSPECTORS = frozenset({"isinstance", "issubclass", "type", "id", "callable", "cast", "super", "range"})
GIVE_SCALARS = frozenset({"len", "bool", "int", "float", "str", "repr", "hasattr", "any", "all"})
MAKE_NO_CONTAINER = INSPECTORS | GIVE_SCALARS | {"bytes"}
SNAPSHOTS = frozenset({"list", "tuple", "set", "frozenset", "sorted", "dict", "range", "copy", "split", "splitlines"})
CONSTRUCTORS = frozenset({"list", "dict", "set", "deque", "defaultdict", "OrderedDict", "Counter", "bytearray"})

# Functions that change their first argument, and the method that each stands for.
MUTATING_FUNCTIONS = {
    **dict.fromkeys(("heappush", "heappush_max", "insort", "insort_left", "insort_right"), "insert"),
    **dict.fromkeys(("heappop", "heappop_max"), "popleft"),
    **dict.fromkeys(("heapify", "heapify_max", "heapreplace", "heapreplace_max"), "sort"),
    **dict.fromkeys(("heappushpop", "heappushpop_max", "shuffle"), "sort"),
}

# A call through one of these names is taken for a method of a built-in type, unless the module assigns that name.
BUILTIN_METHODS = frozenset(name for kind in (str, bytes, dict, list, set) for name in dir(kind)) | MUTATORS
GIVE_NOTHING_SHARED = MAKE_NO_CONTAINER.union(READING_FUNCTIONS, BUILTIN_METHODS)

LOOKUP_ERRORS = frozenset({"KeyError", "IndexError", "LookupError"})
is_an_error = re.compile(r"(?:Error|Violation)$").search  # by its name
is_a_retry = re.compile(r"retr[yi]|backoff", re.IGNORECASE).search
is_a_negation = re.compile(r"(?:^|_)not_|unless|giveup").search  # in the terms of a retry
means_absence = re.compile(r"(?:\b|[a-z])Not?[A-Z]|Missing").search  # as an error's name does in `RowNotFound`
# Such a function tells its outcome by raising.
is_a_guard = re.compile(r"_*(?:check|ensure|enforce|require|verify|validate|assert|raise)(?:_|$)").match
TOLERATED_ERRORS = LOOKUP_ERRORS | {"ValueError", "AttributeError"}
CATCH_ALL_ERRORS = frozenset({"", "Exception", "BaseException"})
CLOCKS = frozenset({"time", "monotonic", "perf_counter", "now", "utcnow", "current_time"})
LOG_LEVELS = frozenset({"debug", "info", "warning", "error", "exception", "critical"})
is_a_logger = re.compile(r"(?:\b|_)log(?:ger|ging)?_*\.\w+$", re.IGNORECASE).search  # with its method

REFLECTORS = frozenset({"getattr", "hasattr", "setattr", "delattr"})
OUTCOMES = frozenset({"set_result", "set_exception"})
SETTLERS = OUTCOMES | {"cancel"}  # each works on a future only once
SENDERS = frozenset({"put", "put_nowait", "send", "send_nowait", "set_result"})  # give an object to another task
SPAWNERS = frozenset({"create_task", "ensure_future", "start_soon"})
JOINERS = frozenset({"shield", "wait_for", "gather", "wrap_future"})  # await what they are given
HARMLESS_TWICE = JOINERS | {"sleep", "wait", "wait_closed", "checkpoint", "acquire", "cancel", "suppress", "getattr"}
REGISTRARS = frozenset({"add_done_callback", "call_soon", "call_soon_threadsafe", "call_later", "call_at"})

# Decorators that compile a function's bytecode, and would choke on probes.
JIT_DECORATORS = frozenset(
    {"jit", "njit", "vectorize", "guvectorize", "cfunc", "stencil", "jitclass", "script", "compile", "kernel"}
    | {"overload_method", "register_jitable", "pjit", "function"}
)
