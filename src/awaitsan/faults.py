"""A fault inside the sanitizer is told once, and never reaches the program."""

import os
import sys
import traceback
from contextlib import suppress
from time import monotonic

_told: set[tuple[str, int]] = set()
_MOST_TOLD = 20

# The tests set this, so that a fault cannot pass as silence.
_IS_FATAL = bool(os.environ.get("_AWAITSAN_FAULTS_ARE_FATAL"))


class _Grace:
    until = 0.0


def expect_faults_briefly() -> None:
    """The tables are about to be emptied from another thread, under any probe that is in the middle of one."""
    _Grace.until = monotonic() + 0.5


def fault(error: BaseException) -> None:
    with suppress(Exception):
        if monotonic() < _Grace.until:
            return
        if isinstance(error, RecursionError | MemoryError) or sys.is_finalizing():
            return  # the program's own limits, which it is about to meet itself
        if isinstance(error, RuntimeError) and "during iteration" in str(error):
            return  # another thread changed a table under the probe, which then saw one access less
        place = traceback.extract_tb(error.__traceback__)[-1]
        key = place.filename, place.lineno or 0
        if _IS_FATAL:
            traceback.print_exception(error, file=sys.__stderr__)
            os._exit(70)
        if key not in _told and len(_told) < _MOST_TOLD:
            _told.add(key)
            # The message is left out, because it may quote one of the program's keys or values.
            where = f"{os.path.basename(key[0])}:{key[1]}"
            tell(f"internal {type(error).__name__} at {where}. The program goes on; a race may be missed.")


def tell(message: str) -> None:
    """One line on standard error, if there is one."""
    write_error(f"awaitsan: {message}\n")


def error_target() -> list[int]:
    """What standard error leads to. A test runner, for one, points it elsewhere for a while."""
    try:
        status = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError, AttributeError):
        return []
    return [status.st_dev, status.st_ino]


def write_error(text: str) -> None:
    with suppress(Exception):
        stream = sys.stderr
        encoding = getattr(stream, "encoding", None) or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def hide_own_frame(error: BaseException) -> None:
    """Call this before a bare `raise` in a wrapper, so that the traceback is the one the program would have had."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next
