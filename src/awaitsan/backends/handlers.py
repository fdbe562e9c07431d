"""Reads from the bytecode of unwatched code which errors are handled around one instruction."""

import dis
from functools import lru_cache
from types import CodeType
from typing import Any

_MATCHES = "CHECK_EXC_MATCH", "CHECK_EG_MATCH"
_CATCH_ALL = "Exception", "BaseException"


@lru_cache(maxsize=256)
def errors_named_at(code: CodeType, offset: int) -> frozenset[str]:
    listing: Any = dis.Bytecode(code)
    instructions = {instruction.offset: instruction for instruction in listing}

    def handler_of(place: int) -> int | None:
        return next((entry.target for entry in listing.exception_entries if entry.start <= place < entry.end), None)

    # The clauses of one `try` share their own handler, which cleans up after them.
    named_under: dict[int | None, set[str]] = {}
    loaded: set[str] = set()
    for place, instruction in instructions.items():
        if instruction.is_jump_target or instruction.opname == "PUSH_EXC_INFO":  # as each clause begins
            loaded = set()
        if instruction.opname in _MATCHES:
            # A variable, or a test in the body, may stand for any error that the function mentions.
            is_vague = not loaded.isdisjoint((*_CATCH_ALL, *code.co_varnames, *code.co_cellvars))
            named_under.setdefault(handler_of(place), set()).update(code.co_names if is_vague else loaded)
        elif instruction.opname.startswith("LOAD_") and type(instruction.argval) is str:
            loaded.add(instruction.argval)
    named: set[str] = set()
    handler = handler_of(offset)
    for _ in listing.exception_entries:
        if handler is None:
            break
        outer = handler_of(handler)
        if instructions[handler].opname == "PUSH_EXC_INFO":
            named |= named_under.get(outer, set())
            if instructions[handler + 2].opname == "WITH_EXCEPT_START" and "suppress" in code.co_names:
                named.update(code.co_names)
        handler = outer
    return frozenset(named)
