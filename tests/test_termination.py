"""A watched process ends as a plain one does: by SIGTERM, by an error, or with its standard error gone."""

import os
import signal

import pytest

from awaitsan.watching.native import IS_COMPILED

pytestmark = pytest.mark.skipif(os.name == "nt", reason="SIGTERM cannot be caught there")
needs_c = pytest.mark.skipif(not IS_COMPILED, reason="only the compiled part can act before Python's handler")

OPENING = """
import asyncio, itertools, multiprocessing, os, signal, subprocess, threading, time
asyncio.run(asyncio.sleep(0))
"""

FORKS = """
def fork():
    endings = set()
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(0.3,))
        child.start()
        child.terminate()
        child.join()
        endings.add(child.exitcode)
    print(endings, flush=True)
"""


IN_A_THREAD = "thread = threading.Thread(target=fork); thread.start(); thread.join()"


@pytest.mark.parametrize("start", ["fork()", pytest.param(IN_A_THREAD, marks=needs_c)], ids=["main", "thread"])
def test_a_new_fork_can_be_terminated(project, start):
    project.write("main.py", OPENING + FORKS + start + "\nsignal.raise_signal(signal.SIGTERM)")
    plain, watched = project.python("main.py"), project.awaitsan("run", "main.py")
    assert watched.stdout == plain.stdout == f"{{{-signal.SIGTERM}}}\n", watched.stderr
    assert watched.returncode == -signal.SIGTERM and "no findings" in watched.stderr


@needs_c
@pytest.mark.parametrize("before", ["", "signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))"])
def test_a_signal_that_misses_the_wait_still_ends_it(project, before):
    to_the_thread = "threading.Timer(0.2, signal.raise_signal, [signal.SIGTERM]).start()"
    project.write("main.py", f"{OPENING}{before}\n{to_the_thread}\nthreading.Event().wait()")
    run = project.awaitsan("run", "main.py")
    assert run.returncode == -signal.SIGTERM and "no findings" in run.stderr


@needs_c
def test_a_call_that_never_returns_is_killed_however_often_the_signal_comes(project):
    sender = "subprocess.Popen(['sh', '-c', f'exec >&- 2>&-; while sleep 0.5; kill {os.getpid()}; do :; done'])"
    project.write("main.py", f"{OPENING}{sender}\nsum(itertools.repeat(0))")
    assert project.awaitsan("run", "main.py").returncode == -signal.SIGTERM


TAKES_THE_SIGNAL = "import faulthandler; faulthandler.register(signal.SIGTERM)\n"
SURVIVES = "os.fork() or os._exit(0); signal.raise_signal(signal.SIGTERM); print('alive')"


@needs_c
@pytest.mark.parametrize("is_before_the_loop", [True, False])
def test_a_handler_that_was_set_in_c_stays(project, is_before_the_loop):
    parts = ["import signal\n", TAKES_THE_SIGNAL, OPENING] if is_before_the_loop else [OPENING, TAKES_THE_SIGNAL]
    project.write("main.py", "".join(parts) + SURVIVES)
    assert project.awaitsan("run", "main.py").stdout == "alive\n"


INTERRUPTS = "threading.Timer(0.3, lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(1))).start()"
ENDINGS = {
    "an exit handler that skips the flush": "atexit.register(os._exit, 0)",
    "an exit handler's child": "atexit.register(subprocess.run, ['echo', 'second'])",
    "an interrupt while threads are joined": f"atexit.register(print, 'late'); {INTERRUPTS}",
    "a message with no stream": "sys.stderr = None; sys.exit('message')",
    "a closed descriptor": "os.close(2)",
    "a broken pipe": "reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 2)",
    "a file with that descriptor": "os.close(2); os.open('data', os.O_WRONLY | os.O_TRUNC)",
}


@pytest.mark.parametrize("options", [(), ("--sample-rate", "0.01")], ids=["default", "sampled"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_it_ends_with_the_same_output_and_status(project, ending, options):
    project.write("main.py", f"{OPENING}import atexit, sys\nprint('first')\n{ENDINGS[ending]}")
    data = project.write("data", "")
    plain, watched = project.python("main.py"), project.awaitsan("run", *options, "main.py")
    assert (watched.returncode, watched.stdout, data.read_text()) == (plain.returncode, plain.stdout, "")


@pytest.mark.parametrize("failure", ["1 / 0", "sys.exit(3)"])
def test_a_hook_for_errors_may_fail_itself(project, failure):
    project.write("main.py", f"import sys\nsys.excepthook = lambda *_: {failure}\nraise KeyError")
    plain, watched = project.python("main.py"), project.awaitsan("run", "main.py")
    assert watched.returncode == plain.returncode
    assert watched.stderr.startswith(plain.stderr) and "no findings" in watched.stderr
