"""The pytest plugin, judged by pytest's own JUnit XML."""

import json
import textwrap
from xml.etree import ElementTree

import pytest

HEADLINE = "lost update of Account.balance"
RACY_AND_CLEAN = """
import asyncio, bank

def test_racy():
    asyncio.run(bank.race())

def test_clean():
    asyncio.run(bank.Account().deposit(1))
"""
PLUGINS = ["asyncio", "trio", "anyio", "xdist", "pytest_cov"]


def run_pytest(project, source, *words, plugin=None):
    """Run `source` as a test file. The result's `problems` maps each test to its failures' text, or to ""."""
    project.write("test_it.py", source)
    unwanted = [f"-pno:{name}" for name in PLUGINS if name != plugin]
    run = project.python("-m", "pytest", "--junitxml=junit.xml", "--strict-markers", *unwanted, *words)
    run.output = run.stdout + run.stderr
    assert (project.root / "junit.xml").exists(), run.output
    run.problems = {}
    for case in ElementTree.parse(project.root / "junit.xml").iter("testcase"):
        text = "".join(child.text for child in case if child.tag in ("failure", "error"))
        run.problems[case.get("name")] = run.problems.get(case.get("name"), "") + text
    run.failed = {name for name, text in run.problems.items() if text}
    run.raced = {name for name, text in run.problems.items() if HEADLINE in text}
    return run


def test_it_does_nothing_unless_asked_and_leaves_the_cache_clean(project):
    source = RACY_AND_CLEAN + textwrap.dedent(
        """
        def test_code_is_plain():
            assert test_racy.__code__.co_names == ("asyncio", "run", "bank", "race")
            assert not [name for name in [*globals(), *vars(bank)] if "awaitsan" in name]
        """
    )
    assert "test_racy" in run_pytest(project, source, "--awaitsan").raced
    plain = project.python("-m", "pytest", *(f"-pno:{name}" for name in PLUGINS))
    assert plain.returncode == 0, plain.stdout
    assert "awaitsan:" not in plain.stdout + plain.stderr
    assert "test_racy" in run_pytest(project, source, "--awaitsan").raced


@pytest.mark.parametrize("mode", ["strict", "auto"])
def test_pytest_asyncio_with_every_loop_scope(project, mode):
    scopes = ["function", "class", "module", "package", "session"]
    source = "import bank, pytest\n"
    for scope in scopes:
        marker = "" if (mode, scope) == ("auto", "function") else f"@pytest.mark.asyncio(loop_scope={scope!r})"
        source += f"{marker}\nclass Test_{scope}:\n"
        source += f"    async def test_racy_{scope}(self): await bank.race()\n"
        source += f"    async def test_clean_{scope}(self): await bank.Account().deposit(1)\n"
    run = run_pytest(project, source, "--awaitsan", f"--asyncio-mode={mode}", plugin="asyncio")
    assert run.returncode == 1
    assert len(run.problems) == 10
    assert run.raced == run.failed == {f"test_racy_{scope}" for scope in scopes}, run.output


@pytest.mark.parametrize(
    ("plugin", "racy"), [("anyio", {"test_racy[asyncio]", "test_racy[trio]"}), ("trio", {"test_racy"})]
)
def test_anyio_and_trio(project, plugin, racy):
    project.write(
        "bank.py", (project.root / "bank.py").read_text().replace("asyncio", "anyio").replace("p(0)", "p(0.01)")
    )
    source = f"""
        import anyio, bank, pytest
        pytestmark = pytest.mark.{plugin}

        async def test_racy():
            account = bank.Account()
            async with anyio.create_task_group() as group:
                group.start_soon(account.deposit, 1)
                group.start_soon(account.deposit, 1)

        async def test_clean():
            await bank.Account().deposit(1)
        """
    run = run_pytest(project, source, "--awaitsan", plugin=plugin)
    assert run.raced == run.failed == racy, run.output


def test_unittest_threads_fixtures_and_markers(project):
    source = """
        import asyncio, threading, unittest
        import awaitsan, bank, pytest

        def race():
            asyncio.run(bank.race())

        class TestCase(unittest.IsolatedAsyncioTestCase):
            async def test_unittest(self):
                await bank.race()

            async def test_unittest_clean(self):
                await bank.Account().deposit(1)

        @pytest.fixture
        def before():
            race()

        @pytest.fixture
        def after():
            yield
            race()

        def test_setup(before): pass
        def test_teardown(after): pass
        def test_clean(): pass

        def test_thread():
            thread = threading.Thread(target=race)
            thread.start()
            thread.join()

        def test_fails_anyway():
            race()
            assert "own" == "failure"

        @pytest.mark.awaitsan_ignore
        def test_ignored(after): race()

        @pytest.mark.awaitsan_ignore("lost-update")
        def test_kind_ignored(): race()

        @pytest.mark.awaitsan_ignore("check-then-act")
        def test_other_kind_ignored(): race()

        def test_watched():
            with awaitsan.watch() as findings:
                race()
            assert len(findings) == 1
        """
    run = run_pytest(project, source, "--awaitsan")
    expected = ["unittest", "setup", "teardown", "thread", "fails_anyway", "other_kind_ignored"]
    assert run.raced == run.failed == {f"test_{name}" for name in expected}, run.output
    assert "'own' == 'failure'" in run.problems["test_fails_anyway"]


def test_xfail_does_not_hide_a_finding(project):
    source = """
        import asyncio, bank, pytest

        @pytest.mark.xfail(strict=True)
        def test_known_race():
            asyncio.run(bank.race())

        @pytest.mark.xfail
        def test_fails_for_another_reason():
            asyncio.run(bank.race())
            assert False
        """
    run = run_pytest(project, source, "--awaitsan")
    assert "XPASS" not in run.stdout
    assert run.raced == {"test_known_race", "test_fails_for_another_reason"}, run.output
    assert run.returncode == 1


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_subtest_fails_only_for_its_own_race(project):
    source = """
        import asyncio, bank

        def test_each(subtests):
            for name in ("racy", "clean", "again"):
                with subtests.test(name):
                    asyncio.run(bank.Account().deposit(1) if name == "clean" else bank.race())
        """
    lines = run_pytest(project, source, "--awaitsan").stdout.splitlines()
    failed = [line.split()[0] for line in lines if line.startswith(("SUBFAILED", "FAILED"))]
    assert failed == ["SUBFAILED[racy]", "SUBFAILED[again]", "FAILED"]
    assert sum("write is lost" in line for line in lines) == 1


@pytest.mark.parametrize("hook", ["pytest_collection_finish", "pytest_runtest_logfinish", "pytest_sessionfinish"])
def test_a_finding_that_no_test_owns_fails_the_run(project, hook):
    project.write("conftest.py", f"import asyncio, bank\n\ndef {hook}():\n    asyncio.run(bank.race())\n")
    run = run_pytest(project, "def test_one(): pass\ndef test_two(): pass\n", "--awaitsan")
    assert run.failed == set()
    assert run.returncode != 0
    assert HEADLINE in run.output


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_test_files_and_conftest_are_watched_and_keep_assertion_detail(project, mode):
    bank = (project.root / "bank.py").read_text()
    project.write("conftest.py", f"import pytest\n{bank}\n@pytest.fixture\ndef shared():\n    return race\n")
    tests = """
        def test_conftest(shared): asyncio.run(shared())
        def test_own(): asyncio.run(race())

        def test_detail():
            async def check(account):
                await account.deposit(3)
                assert account.balance + 1 == 5
            asyncio.run(check(Account()))
        """
    run = run_pytest(project, bank + textwrap.dedent(tests), "--awaitsan", f"--import-mode={mode}")
    assert run.raced == {"test_conftest", "test_own"}, run.output
    assert "assert (3 + 1) == 5" in run.problems["test_detail"]


def test_warn_report_and_baseline(project):
    run = run_pytest(project, RACY_AND_CLEAN, "--awaitsan-warn", "--awaitsan-report", "out.jsonl")
    assert run.returncode == 0, run.output
    assert HEADLINE in run.output
    assert "modules watched" in run.output
    [finding] = project.findings()
    assert "test_it.py::test_racy" in json.dumps(finding)

    run = run_pytest(project, RACY_AND_CLEAN, "--awaitsan", "--awaitsan-baseline=out.jsonl")
    assert run.returncode == 0, run.output
    assert HEADLINE not in run.output


def test_settings_apply_and_a_wrong_one_is_a_usage_error(project):
    assert run_pytest(project, RACY_AND_CLEAN, "--awaitsan", "--awaitsan-exclude=bank").returncode == 0
    project.write("pyproject.toml", "[tool.awaitsan]\nexlude = 'bank'\n")
    run = project.python("-m", "pytest", "--awaitsan", *(f"-pno:{name}" for name in PLUGINS))
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert "exlude" in run.stderr
    assert "Traceback" not in run.stderr


def test_xdist_workers_merge(project):
    source = RACY_AND_CLEAN + "\ndef test_racy_too():\n    test_racy()\n"
    run = run_pytest(project, source, "--awaitsan", "--awaitsan-report=out.jsonl", "-n2", plugin="xdist")
    assert run.raced == run.failed == {"test_racy", "test_racy_too"}, run.output
    [closing] = [line for line in run.output.splitlines() if "modules watched" in line]
    assert "1 finding" in closing
    assert "proves little" not in closing
    [merged] = json.loads(project.awaitsan("report", "out.jsonl", "--format", "json").stdout)
    assert merged["count"] == 2


def test_branch_coverage_is_unchanged(project):
    project.write(
        "cache.py",
        """
        import asyncio

        async def fetch(table, keys):
            for key in keys:
                if key not in table:
                    await asyncio.sleep(0)
                    table[key] = 0
                elif table[key] is None:
                    del table[key]
                table[key] += 1
            while table:
                async with asyncio.Lock():
                    table.popitem()
        """,
    )
    source = RACY_AND_CLEAN + "\ndef test_cache():\n    import cache\n    asyncio.run(cache.fetch({}, 'aba'))\n"

    def coverage(*words):
        run = run_pytest(project, source, "--cov=.", "--cov-branch", "--cov-report=json", *words, plugin="pytest_cov")
        return run.raced, json.loads((project.root / "coverage.json").read_text())["files"]

    assert coverage("--awaitsan") == ({"test_racy"}, coverage()[1])


@pytest.mark.parametrize(("words", "plugin"), [((), None), (("-n2",), "xdist")])
def test_it_names_the_tests_in_which_accesses_were_forgotten(project, words, plugin):
    source = """
        import asyncio

        async def work(table, keys):
            for key in range(keys):
                table[key] = key
            await asyncio.sleep(0)

        async def both(keys):
            await asyncio.gather(work({}, keys), work({}, keys))

        def test_wide():
            asyncio.run(both(40_000))

        def test_narrow():
            asyncio.run(both(4))
        """
    output = run_pytest(project, source, "--awaitsan", *words, plugin=plugin).output
    assert "old accesses had to be forgotten in:\n  test_it.py::test_wide\nawaitsan: " in output, output


@pytest.mark.parametrize("mode", ["rewrite", "plain"])
@pytest.mark.parametrize(("look", "is_racy"), [("assert account.balance == 1", False), ("pass", True)])
def test_an_assert_checks_again_whether_or_not_pytest_has_rewritten_it(project, mode, look, is_racy):
    source = f"""
        import asyncio, bank

        async def reset(account):
            if account.balance == 0:
                await asyncio.sleep(0.01)
                {look}
                account.balance = 5

        def test_it():
            async def main(account):
                await asyncio.gather(reset(account), account.deposit(1))
            asyncio.run(main(bank.Account()))
        """
    assert bool(run_pytest(project, source, "--awaitsan", f"--assert={mode}").failed) == is_racy
