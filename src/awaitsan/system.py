"""Files, paths, clocks and forks, past the program's mocks.

Tools such as pyfakefs and freezegun search every module for the real functions and replace them. They do not look
inside a `partial`, nor does a patch on `builtins` or `os` reach one.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec
from stat import S_ISREG
from types import SimpleNamespace
from typing import Any

_open, _close, _read, _write = partial(os.open), partial(os.close), partial(os.read), partial(os.write)
_seek, _status_of, _replace, _unlink = partial(os.lseek), partial(os.fstat), partial(os.replace), partial(os.unlink)
_make_folder, _status_at = partial(os.mkdir), partial(os.stat)
_msvcrt = import_module("msvcrt") if os.name == "nt" else None
_BINARY = getattr(os, "O_BINARY", 0)
_TO_READ, _TO_CREATE = os.O_RDONLY | _BINARY, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_TO_APPEND = os.O_RDWR | os.O_APPEND | os.O_CREAT | _BINARY
_get_folder = partial(os.getcwd)

now, monotonic, sleep, utc = partial(time.time), partial(time.monotonic), partial(time.sleep), partial(time.gmtime)
process_id, random_bytes = partial(os.getpid), partial(os.urandom)


def current_folder() -> str:
    """One that has been deleted gets a name under which there is nothing."""
    try:
        return _get_folder()
    except FileNotFoundError:
        return os.sep + "deleted working directory"


def _own_path_module() -> Any:
    """The functions of `os.path` call each other and those of `os`, so only a second copy is out of a patch's reach."""
    spec = os.path.__spec__
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["os"] = SimpleNamespace(**vars(os) | {"getcwd": current_folder})
    return SimpleNamespace(**vars(module))


_path = _own_path_module()
real_path: Callable[[str], str] = partial(_path.realpath)
normal_path: Callable[[str], str] = partial(_path.normpath)
absolute_path: Callable[[str], str] = partial(_path.abspath)
parent_of: Callable[[str], str] = partial(_path.dirname)
name_of: Callable[[str], str] = partial(_path.basename)
joined: Callable[[str, str], str] = partial(_path.join)

STANDARD_LIBRARY = parent_of(real_path(os.__file__))


def exists(path: str) -> bool:
    return _mode_at(path) != 0


def is_file(path: str) -> bool:
    return S_ISREG(_mode_at(path))


def _mode_at(path: str) -> int:
    try:
        return _status_at(path).st_mode
    except (OSError, ValueError):
        return 0


def read_file(path: str) -> bytes:
    descriptor = _open(path, _TO_READ)
    try:
        return b"".join(iter(partial(_read, descriptor, _status_of(descriptor).st_size + 1024), b""))
    finally:
        _close(descriptor)


def permissions_of(path: str) -> int:
    return _status_at(path).st_mode & 0o666


def replace_file(path: str, content: bytes, mode: int) -> None:
    """No reader ever sees half of it."""
    draft = f"{path}.{random_bytes(4).hex()}"
    _make_folders(parent_of(path))
    descriptor = _open(draft, _TO_CREATE, mode)
    try:
        with memoryview(content) as rest:
            written = 0
            while written < len(content):
                written += _write(descriptor, rest[written:])
        _close(descriptor)
        descriptor = -1
        _replace(draft, path)
    except BaseException:
        with suppress(OSError):
            if descriptor >= 0:
                _close(descriptor)
            _unlink(draft)
        raise


def _make_folders(folder: str) -> None:
    try:
        _make_folder(folder)
    except FileNotFoundError:
        if parent_of(folder) == folder:
            raise
        _make_folders(parent_of(folder))
        _make_folders(folder)
    except FileExistsError:
        pass


def append_line(path: str, line: bytes, mode: int) -> None:
    """One write for the whole line, so that those of other processes cannot land inside it."""
    descriptor = _open(path, _TO_APPEND, mode)
    try:
        if line:
            _in_turn(descriptor, lambda: _write(descriptor, b"\n" + line if _ends_torn(descriptor) else line))
    finally:
        _close(descriptor)


def _in_turn(descriptor: int, action: Callable[[], object]) -> None:
    """On Windows an append is a seek and then a write, so writers take turns at a byte far beyond the end."""
    if _msvcrt is None:
        action()
        return
    locking, beyond = _msvcrt.locking, (1 << 31) - 2
    _seek(descriptor, beyond, 0)
    locking(descriptor, _msvcrt.LK_LOCK, 1)
    try:
        action()
    finally:
        _seek(descriptor, beyond, 0)
        locking(descriptor, _msvcrt.LK_UNLCK, 1)


def _ends_torn(descriptor: int) -> bool:
    status = _status_of(descriptor)
    if not S_ISREG(status.st_mode) or not status.st_size:
        return False
    _seek(descriptor, status.st_size - 1, 0)
    # If the size has moved, another process was in the middle of its line.
    return _read(descriptor, 1) != b"\n" and _status_of(descriptor).st_size == status.st_size


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)
