"""A fault inside the sanitizer is told once, and never reaches the program."""

import os
import sys
import traceback
from contextlib import suppress
from functools import partial
from io import TextIOWrapper
from types import FrameType
from typing import TextIO

OWN_FOLDER = os.path.dirname(os.path.abspath(__file__)) + os.sep
DISGUISE = "<awaitsan, for importlib._bootstrap>"  # the file name of a wrapper that warnings must skip
_MOST_TOLD = 20
# A fake file system does not replace these.
_status_of, _write, _is_inheritable = partial(os.fstat), partial(os.write), partial(os.get_inheritable)
# The tests set this, so that a fault cannot pass as silence.
_IS_FATAL = bool(os.environ.get("_AWAITSAN_FAULTS_ARE_FATAL"))

_import = partial(__import__)
_told: set[tuple[str, int]] = set()


def fault(error: BaseException) -> None:
    pass_on_if_the_programs(error)
    with suppress(AttributeError, TypeError, RecursionError):  # at exit, or at the end of the stack
        # These are the program's own limits, which it is about to meet itself.
        if not isinstance(error, RecursionError | MemoryError) and not sys.is_finalizing():
            _tell_once(error)


def pass_on_if_the_programs(error: BaseException) -> None:
    """An error of the program's own can strike inside the sanitizer too."""
    try:
        if not _is_the_programs(error):
            return
    except (AttributeError, TypeError, RecursionError):
        return
    raise error


def _is_the_programs(error: BaseException) -> bool:
    """A signal handler raised it, or another thread sent it to this one."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(_is_signal_handler(frame) for frame in frames if not _is_own(frame)):
        return True
    home = type(error).__module__.partition(".")[0]
    return home not in sys.stdlib_module_names and home != "awaitsan" and _is_own(frames[-1])


def _is_own(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("awaitsan.")


def _is_signal_handler(frame: FrameType) -> bool:
    """It was called with the frame that it interrupted."""
    values = list(frame.f_locals.values())
    given = [item for value in values for item in (value if type(value) is tuple else (value,))]
    return any(item is frame.f_back for item in given if item is not None) and int in map(type, given)


def _tell_once(error: BaseException) -> None:
    if isinstance(error, RuntimeError) and "during iteration" in str(error):
        return  # another thread changed a container under the probe
    if _IS_FATAL:
        traceback.print_exception(error, file=sys.__stderr__)
        os._exit(70)
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    place = os.path.basename(frame.f_code.co_filename), line
    if place not in _told and len(_told) < _MOST_TOLD:
        _told.add(place)
        # The message is left out, because it may quote one of the program's keys or values.
        tell(f"internal {type(error).__name__} at {place[0]}:{line}. The program goes on; a race may be missed.")


def tell(message: str) -> None:
    """One line on standard error, if there is one."""
    write_error(f"awaitsan: {message}\n")


def error_target(stream: TextIO | None = None) -> list[int]:
    """What standard error leads to. A test runner, for one, points it elsewhere for a while."""
    try:
        status = _status_of((stream or sys.stderr).fileno())
    except (OSError, ValueError, AttributeError):
        return []
    return [status.st_dev, status.st_ino]


def write_error(text: str, stream: TextIO | None = None) -> None:
    with suppress(OSError, ValueError, AttributeError, RuntimeError, LookupError, TypeError):
        stream = stream or sys.stderr
        encoding = getattr(stream, "encoding", None) or "utf-8"
        encoded = text.encode(encoding, "backslashreplace")
        if stream is sys.__stderr__ and type(stream) is TextIOWrapper and os.name == "posix":
            _write_past_the_buffer(stream, encoded)
        else:
            stream.write(encoded.decode(encoding))
            stream.flush()


def _write_past_the_buffer(stream: TextIO, encoded: bytes) -> None:
    """What a failed write leaves there would change the exit status to 120."""
    descriptor = stream.fileno()
    if _is_inheritable(descriptor):  # or it was closed, and a file of the program's has got its number
        stream.flush()
        while encoded:
            encoded = encoded[_write(descriptor, encoded) :]


def hide_own_frame(error: BaseException) -> None:
    """Call this before a bare `raise` in a wrapper, so that the traceback is the one the program would have had."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next


def let_finalizers_import() -> None:
    """In the constructor of each of our named tuples, which has no built-ins.

    The collector can run there, and a finalizer in C imports through the frame that is running, as to give a warning.
    """
    for kind in tuple.__subclasses__():
        if type(kind) is type and str(vars(kind).get("__module__")).startswith("awaitsan."):
            with suppress(AttributeError, KeyError):  # a later Python may make them some other way
                vars(kind)["__new__"].__func__.__globals__["__builtins__"]["__import__"] = _import
