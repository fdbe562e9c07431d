"""The process is left alone: its signals, forks, files, settings and the libraries that look at its code."""

import os
import signal
import stat
import textwrap
import zipfile

import pytest

posix = pytest.mark.skipif(os.name == "nt", reason="it needs POSIX signals, forks or permissions")
MODES = {
    "default": [],
    "production": ["--sample-rate", "1"],
    "sampled": ["--sample-rate", "0.01"],
    "ordering": ["--predict", "--strict"],
}
PROGRAMS = {
    "an error from a signal handler": """
        def expire(*_):
            raise TimeoutError

        async def spin(account):  # apart, since CPython 3.13 lets the error escape a `with` around the loop itself
            deadline = time.monotonic() + 1
            while time.monotonic() < deadline:
                account.balance = max(account.balance, 1)

        async def main():
            signal.signal(signal.SIGALRM, expire)
            account, overruns = bank.Account(), 0
            for _ in range(30):
                with contextlib.suppress(TimeoutError):
                    signal.setitimer(signal.ITIMER_REAL, 0.002)
                    await spin(account)
                    overruns += 1
            print(overruns)

        asyncio.run(main())
        """,
    "a blocked signal": """
        async def main():
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(0.1)
            print(signal.sigwait({signal.SIGUSR1}), signal.getsignal(signal.SIGTERM))

        asyncio.run(main())
        """,
    "a fork": """
        asyncio.run(asyncio.sleep(0.01))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if os.fork() == 0:
                os._exit(0)
        print(os.wait()[1], caught)
        """,
    "SIGTERM": """
        async def main():
            os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(5)

        asyncio.run(main())
        """,
    "a mocked open": """
        from unittest import mock
        with mock.patch("builtins.open") as opened, mock.patch("os.open") as raw:
            import other
        print(opened.call_count, raw.call_count)
        """,
    "a task with a name of its own making": """
        class Job(asyncio.Task):
            def get_name(self):
                print("asked")

        async def main():
            account = bank.Account()
            await Job(account.deposit(1))
            print(account.balance)

        asyncio.run(main())
        """,
    "an error that watches its attributes": """
        class Odd(Exception):
            def __getattribute__(self, name):
                print(name)
                return super().__getattribute__(name)

        async def fail(account):
            await asyncio.create_task(account.deposit(1))
            try:
                raise Odd(account.balance.real)
            except Exception:
                print("caught")

        asyncio.run(fail(bank.Account()))
        """,
    "a warning from a library that is hooked": """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import cloudpickle
        print([os.path.basename(item.filename) for item in caught])
        """,
    "another thread's loop": """
        loop, account = asyncio.new_event_loop(), bank.Account()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        for _ in range(3):
            asyncio.run_coroutine_threadsafe(account.deposit(1), loop).result()
        print(account.balance)
        """,
    "a portal, and a thread that calls back": """
        import anyio.from_thread, anyio.to_thread
        account = bank.Account()

        def job():
            account.balance += 1
            anyio.from_thread.run(account.deposit, 1)
            account.balance += 1

        async def main():
            await anyio.to_thread.run_sync(job)
            await asyncio.to_thread(setattr, account, "balance", account.balance + 1)
            await account.deposit(1)

        with anyio.from_thread.start_blocking_portal() as portal:
            for _ in range(3):
                portal.call(main)
        print(account.balance)
        """,
    "the locals of a call that exits": """
        import atexit

        def main():
            stop = threading.Event()
            threading.Thread(target=stop.wait, args=[30]).start()
            connection = type("Connection", (), {"__del__": lambda self: print("closed") or stop.set()})()
            sys.exit(0)

        atexit.register(print, "exit handler")
        main()
        """,
    "the locals of a job that fails": """
        import gc
        from concurrent.futures import ThreadPoolExecutor

        def job():
            connection = type("Connection", (), {"__del__": lambda self: print("closed")})()
            raise ValueError

        gc.disable()
        with ThreadPoolExecutor(1) as pool, contextlib.suppress(ValueError):
            pool.submit(job).result()
        print("end")
        """,
    "a finder that warns": """
        class Moved:
            def find_spec(self, name, path=None, target=None):
                if name == "colorsys":
                    warnings.warn("moved", DeprecationWarning, stacklevel=2)

        sys.meta_path.insert(len(sys.meta_path) - 1, Moved())
        with warnings.catch_warnings(record=True) as caught:
            import colorsys
        print([os.path.basename(warning.filename) for warning in caught])
        print(sys.meta_path[0].find_spec(fullname="absent", path=None))
        """,
    "a compiled file whose source has changed": """
        import pathlib, py_compile, runpy

        pathlib.Path("made.py").write_text("print('old')")
        py_compile.compile("made.py", "old.pyc")
        pathlib.Path("made.py").write_text("print('new')")
        runpy.run_path("old.pyc")
        """,
}
OPENING = "import asyncio, contextlib, os, signal, sys, threading, time, warnings\nimport bank\n"


@posix
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_same_as_a_plain_run(project, name, mode):
    project.write("other.py", "def f(o):\n    return o.x\n")
    project.write("cloudpickle.py", "import warnings\nwarnings.warn('old', DeprecationWarning, 2)\n")
    project.write("main.py", OPENING + textwrap.dedent(PROGRAMS[name]))
    watched, plain = project.awaitsan("run", *MODES[mode], "main.py"), project.python("main.py")
    assert plain.returncode == (-signal.SIGTERM if name == "SIGTERM" else 0), plain.stderr
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout), watched.stderr


def test_a_pickled_function_runs_where_awaitsan_is_not_loaded(project):
    send = "def f(o):\n    return [o.real for _ in 'ab'], (lambda: o.imag)()\n"
    project.write("main.py", f"import cloudpickle\n{send}open('f', 'wb').write(cloudpickle.dumps(f))\n")
    assert project.awaitsan("run", "main.py").returncode == 0
    receive = "import pickle, sys; print(pickle.load(open('f', 'rb'))(3), 'awaitsan' in sys.modules)"
    assert project.python("-c", receive).stdout == "([3, 3], 0) False\n"


def test_a_library_that_reads_bytecode_gets_the_original(project):
    source = """
        from pony import orm
        db = orm.Database("sqlite", ":memory:")

        class Person(db.Entity):
            age = orm.Required(int)

        def adults():
            return Person.select(lambda p: p.age > 17).count(), orm.select(p.age for p in Person if p.age < 9)[:]

        db.generate_mapping(create_tables=True)
        with orm.db_session:
            Person(age=5), Person(age=50)
            print(*map(str, adults()))
        """
    project.write("main.py", source)
    plain = project.python("main.py")
    if plain.returncode:
        pytest.skip("Pony does not support this Python")
    assert project.awaitsan("run", "main.py").stdout == plain.stdout == "1 [5]\n"


@posix
def test_the_cache_is_as_private_as_the_source(project):
    (project.root / "bank.py").chmod(0o600)
    project.awaitsan("run", "main.py")
    assert {stat.S_IMODE(path.stat().st_mode) for path in project.root.glob("__pycache__/bank.*awaitsan*")} == {0o600}


MOCKED = "os.getcwd os.stat os.lstat os.path.exists os.path.isfile os.path.realpath os.path.abspath os.path.join"


@pytest.mark.parametrize("target", [*MOCKED.split(), "hashlib.sha256", "json.dumps", "builtins.open"])
def test_a_mock_is_not_called_and_hides_no_race(project, target):
    project.write("pyproject.toml", "[tool.awaitsan]\nexclude = ['nothing']\n")
    project.write("shop/bank.py", (project.root / "bank.py").read_text())
    project.write(
        "main.py",
        f"""
        import asyncio, awaitsan
        from unittest import mock

        awaitsan.install(report="out.jsonl")
        with mock.patch("{target}") as fake:
            import shop.bank
            asyncio.run(shop.bank.race())
            with awaitsan.watch() as findings:
                asyncio.run(shop.bank.race())
        print(fake.mock_calls, [finding.fingerprint for finding in findings])
        """,
    )
    run = project.python("main.py")
    assert run.stdout == "[] ['83e29eeb2f1d5bf6']\n", run.stderr
    assert [finding["fingerprint"] for finding in project.findings()] == ["83e29eeb2f1d5bf6"]


@posix
@pytest.mark.parametrize("options", ["", "sample_rate=1"])
def test_a_deleted_working_directory_stops_nothing(project, options):
    project.write(
        "main.py",
        f"""
        import asyncio, awaitsan, os
        os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
        awaitsan.install(on_finding=lambda finding: print(finding.state), {options})
        import bank
        asyncio.run(bank.race())
        """,
    )
    run = project.python("main.py")
    assert run.returncode == 0, run.stderr
    assert "Account.balance" in run.stdout.splitlines()


def test_a_fake_file_system_loses_no_finding(project):
    project.write("test_it.py", "import asyncio, bank\n\ndef test_race(fs):\n    asyncio.run(bank.race())\n")
    project.python("-m", "pytest", "--awaitsan-warn", "--awaitsan-report=out.jsonl")
    assert len(project.findings()) == 1


def test_a_finding_is_printed_from_inside_a_fake_file_system(project):
    imports = "import asyncio, bank\nfrom pyfakefs.fake_filesystem_unittest import Patcher\n"
    project.write("main.py", imports + "with Patcher(): asyncio.run(bank.race())\n")
    run = project.awaitsan("run", "main.py")
    assert (run.returncode, run.stderr.count("lost update of")) == (66, 1)


@pytest.mark.parametrize("rate", ["0.01", "0"])
def test_settings_for_tests_never_stop_a_service(project, rate):
    project.write("pyproject.toml", '[tool.awaitsan]\nbaseline = "absent"\nprovoke = true\nseed = "x"\n')
    project.write("main.py", "import awaitsan\nawaitsan.install()\nprint('serving')\n")
    run = project.python("main.py", AWAITSAN_SAMPLE_RATE=rate, AWAITSAN_VERSION="1")
    assert (run.returncode, run.stdout) == (0, "serving\n")
    assert project.python("main.py", AWAITSAN_SAMPLE_RATE=rate, AWAITSAN_SUMMARY_INTERVAL="x").returncode == 1


@pytest.mark.parametrize("options", [[], ["--sample-rate", "1"]])
def test_it_runs_without_what_windows_lacks(project, options):
    lacking = "import asyncio, os, random, signal, logging\ndel os.fork, os.register_at_fork, signal.pthread_sigmask\n"
    project.write(
        "start.py",
        lacking + "import sys, awaitsan.cli\nsys.exit(awaitsan.cli.main())\n"
        if os.name != "nt"
        else "import awaitsan.__main__",
    )
    run = project.python("start.py", "run", "--report", "out.jsonl", *options, "main.py")
    assert (run.stdout, len(project.findings())) == ("1\n", 1), run.stderr


@posix
def test_a_launcher_with_its_script_zipped_onto_it_is_a_command(project):
    launcher = project.write("bin/serve", b"MZ not a script")
    with zipfile.ZipFile(launcher, "a") as archive:
        archive.writestr("__main__.py", "import os, sys\nsys.path.append(os.getcwd())\nimport main\n")
    launcher.chmod(0o755)
    assert project.awaitsan("run", "serve", PATH=str(launcher.parent)).returncode == 66


@posix
def test_appends_take_turns_where_they_are_not_atomic(tmp_path, monkeypatch):
    from awaitsan import system

    class Windows:
        LK_LOCK, LK_UNLCK, calls = "lock", "unlock", []

        def locking(self, descriptor, mode, length):
            self.calls.append((mode, os.fstat(descriptor).st_size))

    monkeypatch.setattr(system, "_msvcrt", Windows())
    system.append_line(str(tmp_path / "report"), b"{}\n", 0o600)
    assert Windows.calls == [("lock", 0), ("unlock", 3)]


@posix
def test_provoking_allows_for_a_timer_that_is_due_at_once(project):
    main = "async def main():\n    asyncio.get_running_loop().call_later(0, int)\n    await bank.race()\n"
    project.write("main.py", f"import asyncio, bank, uvloop\n{main}uvloop.run(main())\n")
    assert project.awaitsan("run", "--provoke", "main.py").returncode == 66


def test_a_fault_is_fatal_under_the_tests_switch_in_production_too(project):
    breaking = "from awaitsan.runtime.process import Process\nProcess.instance.watch.context = lambda: 1 / 0\n"
    project.write("main.py", f"import asyncio, bank\n{breaking}print(asyncio.run(bank.race()))\n")
    assert project.awaitsan("run", "--sample-rate", "1", "main.py").returncode == 70
    run = project.awaitsan("run", "--sample-rate", "1", "main.py", _AWAITSAN_FAULTS_ARE_FATAL="")
    assert (run.returncode, run.stdout, run.stderr.count("internal ZeroDivisionError")) == (0, "1\n", 1)


@pytest.mark.parametrize(("setting", "expected"), [("enable", "True"), ("disable", "False")])
def test_an_import_leaves_the_collector_as_it_was(project, setting, expected):
    project.write("main.py", f"import gc\ngc.{setting}()\nimport bank\nprint(gc.isenabled())\n")
    assert project.awaitsan("run", "main.py").stdout.strip() == expected


@pytest.mark.parametrize("words", [["main.py"], ["-m", "main"]])
def test_a_module_of_the_project_comes_before_a_standard_one_that_awaitsan_has_loaded(project, words):
    project.write("source/random.py", "MINE = True")
    project.write("source/dataclasses.py", "print('nobody imports this')")
    project.write("source/json/notes.txt", "")
    project.write("source/main.py", "import json, random\nprint(random.MINE, json.dumps(1))")
    start = "import os, sys; sys.path[0] = 'nowhere'; os.chdir('source'); from awaitsan.cli import main; main()"
    run = project.python("-c", start, "run", *words)
    assert run.stdout == "True 1\n"
    assert "2 modules watched" in run.stderr


def test_a_finding_stays_out_of_a_buffer_of_the_programs(project):
    project.write(
        "main.py",
        """
        import asyncio, bank, contextlib, io
        with contextlib.redirect_stderr(io.StringIO()) as buffer:
            asyncio.run(bank.race())
        print(repr(buffer.getvalue()))
        """,
    )
    run = project.awaitsan("run", "main.py")
    assert (run.stdout.splitlines()[-1], run.stderr.count("lost update")) == ("''", 1)


@posix
@pytest.mark.parametrize("script", ["main.py", "parent.py"])
@pytest.mark.parametrize(
    "ending", ["sys.exit(3)", "raise KeyboardInterrupt", "raise type('Shutdown', (KeyboardInterrupt,), {})"]
)
def test_a_program_and_its_child_end_as_they_would(project, script, ending):
    body = "def main():\n    log = open('log', 'w'); log.write('result')\n    " + ending
    project.write("main.py", f"import atexit, sys\natexit.register(lambda: print(open('log').read()))\n{body}\nmain()")
    project.write("parent.py", "import subprocess, sys\nprint(subprocess.run([sys.executable, 'main.py']).returncode)")
    watched, plain = project.awaitsan("run", script), project.python(script)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)


def test_a_summary_in_the_log_leaves_no_thread_behind(project):
    source = """
        import asyncio, logging, threading

        class Joining(logging.Handler):
            def emit(self, record):
                threading.current_thread().join(0) if record.threadName != "MainThread" else None
                logged.set()

        async def main():
            while not logged.is_set():
                await asyncio.sleep(0.01)

        logged = threading.Event()
        logging.basicConfig(level=logging.INFO, handlers=[Joining()])
        asyncio.run(main())
        for thread in threading.enumerate()[1:]:
            thread.join()
        print(threading.active_count(), threading.Thread().name)
        """
    project.write("main.py", source)
    assert project.awaitsan("run", "--sample-rate", "0.01", "main.py").stdout == "1 Thread-1\n"


def test_with_no_temporary_folder_the_program_runs(project):
    start = "import tempfile; tempfile._candidate_tempdir_list = list; from awaitsan.cli import main; main()"
    run = project.python("-c", start, "run", "main.py")
    assert (run.stdout, run.stderr.count("lost update")) == ("1\n", 1)
    assert "no temporary folder can be written" in run.stderr


def test_a_child_may_skip_its_first_line(project):
    project.write("child.py", "@echo off & python -x %0 & exit\nprint('ran')")
    project.write("main.py", "import subprocess, sys\nsubprocess.run([sys.executable, '-x', 'child.py'])")
    assert project.awaitsan("run", "main.py").stdout == "ran\n"


@pytest.mark.parametrize("given", ["'main.py'", "pathlib.Path('main.py')"])
def test_a_script_that_is_run_by_its_path_is_watched(project, given):
    project.write("outer.py", f"import pathlib, runpy\nrunpy.run_path({given})")
    project.write("main.py", (project.root / "bank.py").read_text() + "asyncio.run(race())\n")
    assert "lost update" in project.awaitsan("run", "outer.py").stderr
