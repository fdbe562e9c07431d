"""Appends records to a JSON Lines file that several processes may share."""

from json import dumps

from awaitsan.faults import tell
from awaitsan.finding import Record
from awaitsan.system import append_line


class RecordFile:
    """The file is opened for each record, since daemons close descriptors that they do not know."""

    def __init__(self, path: str, mode: int = 0o666) -> None:
        self.path = path
        self._mode = mode
        self._has_failed = False

    def check(self) -> None:
        """Raises OSError if records could not be written."""
        append_line(self.path, b"", self._mode)

    def append(self, record: Record) -> None:
        try:
            append_line(self.path, dumps(record).encode() + b"\n", self._mode)
        except OSError as error:
            if not self._has_failed:
                self._has_failed = True
                tell(f"cannot write to {self.path}: {error.strerror}")
