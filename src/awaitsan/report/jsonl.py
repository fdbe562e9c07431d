"""Appends records to a JSON Lines file that several processes may share."""

import json
from os import O_APPEND, O_CREAT, O_RDWR, close, fstat, lseek, read, write
from os import open as open_descriptor
from stat import S_ISREG

from awaitsan.faults import tell
from awaitsan.report.model import Record


class RecordFile:
    """The file is opened for each record, since daemons close descriptors that they do not know."""

    def __init__(self, path: str, mode: int = 0o666) -> None:
        self.path = path
        self._mode = mode
        self._has_failed = False

    def check(self) -> None:
        """Raises OSError if records could not be written."""
        close(open_descriptor(self.path, O_RDWR | O_APPEND | O_CREAT, self._mode))

    def append(self, record: Record) -> None:
        line = json.dumps(record).encode() + b"\n"
        try:
            descriptor = open_descriptor(self.path, O_RDWR | O_APPEND | O_CREAT, self._mode)
            try:
                # One write for the whole line, so that those of other processes cannot land inside it.
                write(descriptor, b"\n" + line if _ends_torn(descriptor) else line)
            finally:
                close(descriptor)
        except OSError as error:
            if not self._has_failed:
                self._has_failed = True
                tell(f"cannot write to {self.path}: {error.strerror}")


def _ends_torn(descriptor: int) -> bool:
    status = fstat(descriptor)
    if not S_ISREG(status.st_mode) or not status.st_size:
        return False
    lseek(descriptor, status.st_size - 1, 0)
    # If the size has moved, another process was in the middle of its line.
    return read(descriptor, 1) != b"\n" and fstat(descriptor).st_size == status.st_size
