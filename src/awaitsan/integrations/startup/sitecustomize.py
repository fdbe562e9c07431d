"""`awaitsan run` puts this folder on PYTHONPATH, so that each Python child process is watched from its start."""

import os
import sys


def _join() -> None:
    try:
        from awaitsan.integrations.children import join_parent
    except (ImportError, SyntaxError):
        pass  # another interpreter, where awaitsan is not installed
    else:
        join_parent()


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    try:
        _join()
    except KeyboardInterrupt:
        import signal

        # A plain child would be in its program by now, and end by the signal. An error here gives status 1.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    # This module hides any other of its name. The import system takes whichever is in `sys.modules` afterwards.
    this = sys.modules.pop(__name__)
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
    except ImportError as error:
        sys.modules[__name__] = this
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    _start()
