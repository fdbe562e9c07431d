"""A comprehension is part of the function that it is written in, even where it has a frame of its own.

A generator expression always has one, and the others do up to Python 3.11. The function's frame then stands at the
comprehension as a whole, and only the inner frame says which call is under way.
"""

from types import CodeType, FrameType

from awaitsan.watching.native import caller_of, code_in

_NAMES = frozenset({"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"})


def is_comprehension(code: CodeType) -> bool:
    return code.co_name in _NAMES


def has_comprehension(code: CodeType) -> bool:
    return True in [type(constant) is CodeType and is_comprehension(constant) for constant in code.co_consts]


def is_written_in(inner: CodeType, outer: CodeType) -> bool:
    """A generator expression may be run by any function that it is handed to."""
    for constant in outer.co_consts:
        if type(constant) is CodeType and is_comprehension(constant):
            if constant is inner or is_written_in(inner, constant):
                return True
    return False


def whole_of(frame: FrameType) -> FrameType:
    """The frame that this one is part of, which is usually itself."""
    whole: FrameType | None = frame
    while whole is not None and is_comprehension(code_in(whole)):
        whole = caller_of(whole)
    if whole is not None and whole is not frame and is_written_in(code_in(frame), code_in(whole)):
        return whole
    return frame
