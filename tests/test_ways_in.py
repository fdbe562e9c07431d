"""A verdict is the same however watching began, and however the code was loaded."""

import pytest

SHOP = """
import asyncio, threading, types

class Shop:
    stock = 0

shop = Shop()
{helpers}

async def sell():
    {body}

async def main():
    await asyncio.gather(sell(), sell())
"""
LAMBDAS = "zero, current, name = lambda: 0, lambda: shop.stock, lambda: shop.__class__.__name__"
STEP = "@types.coroutine\ndef put(value):\n    yield\n    shop.stock = {}"
JOB = """
both = threading.Barrier(2)
def job():
    stock = shop.stock
    both.wait()
    {}
"""
# The helpers and the body of a racy program, and then of its twin.
SHAPES = {
    "lambdas on one line": (
        (LAMBDAS, "old = current() + zero(); await asyncio.sleep(0); shop.stock = old + 1"),
        (LAMBDAS, "old = shop.stock; await asyncio.sleep(0); shop.stock = max(current(), old + len(name()))"),
    ),
    "a generator as a coroutine": (
        (STEP.format("value + 1"), "await put(shop.stock)"),
        (STEP.format("1"), "await put(shop.stock)"),
    ),
    "jobs on threads": (
        (JOB.format("shop.stock = stock + 1"), "await asyncio.to_thread(job)"),
        (JOB.format("shop.stock = 1"), "await asyncio.to_thread(job)"),
    ),
}
BY_PATH = """
spec = importlib.util.spec_from_file_location("shop", "shop.py")
shop = importlib.util.module_from_spec(spec)
spec.loader.exec_module(shop)
"""
WAYS = {
    "early": "install(); import shop",
    "late": "import shop; install()",
    "debug hook": "install(only_in_debug=True); import shop",
    "by its path": "install()" + BY_PATH,
    "reloaded": "import shop; install(); importlib.reload(shop)",
    "in another mode later": "import shop; install()\nwith awaitsan.watch(predict=True): pass",
}
OPENING = """
import asyncio, awaitsan, functools, importlib.util, pathlib
install = functools.partial(awaitsan.install, report="out.jsonl")
"""


def run(project, shape, program):
    project.write("shop.py", SHOP.format(helpers=shape[0], body=shape[1]))
    project.write("main.py", f"{OPENING}{program}\nasyncio.run(shop.main(), debug=True)\nprint(shop.shop.stock)\n")
    done = project.python("-B", "main.py")
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_racy", [True, False])
def test_the_verdict_is_the_same(project, shape, way, is_racy):
    done = run(project, SHAPES[shape][not is_racy], WAYS[way])
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"] * is_racy, done.stderr
    summary = project.records("summary")[-1]
    assert ("shop" in summary["modules"], summary["skipped"]) == (True, {})
    assert summary["functions_run"] >= 3


PLAIN = ("", "old = shop.stock; await asyncio.sleep(0); shop.stock = old + 1")
EDIT = "\nfile = pathlib.Path('shop.py'); file.write_text(file.read_text().replace('old + 1', 'old + 50'))\n"


def test_a_module_that_was_edited_before_watching_began_is_named(project):
    done = run(project, PLAIN, f"import shop{EDIT}install()")
    assert done.stdout == "1\n"
    assert "shop ran unwatched: sell is not what its source compiles to now" in done.stderr


@pytest.mark.parametrize(
    ("later", "stock"),
    [("importlib.reload(shop)\nwith awaitsan.watch(): pass", 50), ("with awaitsan.watch(predict=True): pass", 1)],
)
def test_an_edit_takes_effect_with_a_reload_and_only_then(project, later, stock):
    assert run(project, PLAIN, f"import shop; install(){EDIT}{later}").stdout == f"{stock}\n"


def test_functions_outlive_a_reload_of_their_emptied_module(project):
    emptied = "pathlib.Path('shop.py').write_text(''); importlib.reload(shop)"
    program = f"import shop; install(); importlib.reload(shop); {emptied}\nwith awaitsan.watch(): pass"
    assert run(project, PLAIN, program).stdout == "1\n"
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"]


@pytest.mark.parametrize(("value", "kinds"), [("old + 1", ["lost-update"]), ("1", [])])
def test_a_task_of_another_thread_can_write_during_an_await_that_does_not_suspend(project, value, kinds):
    project.watch(f"""
        import asyncio, threading, types

        shop = types.SimpleNamespace(stock=0)

        async def restock():
            shop.stock = 10

        async def ask():
            thread = threading.Thread(target=asyncio.run, args=(restock(),))
            thread.start()
            thread.join()

        async def sell():
            old = shop.stock
            await ask()
            shop.stock = {value}

        asyncio.run(sell())
    """)
    assert [finding["kind"] for finding in project.findings()] == kinds


@pytest.mark.parametrize(("home", "is_watched"), [("common", True), ("site-packages/common", False)])
def test_a_package_that_is_linked_into_the_project_is_watched_unless_it_is_installed(project, home, is_watched):
    folder = project.root.parent / home
    folder.mkdir(parents=True)
    (project.root / "bank.py").rename(folder / "bank.py")
    (project.root / "common").symlink_to(folder)
    project.watch("import asyncio\nfrom common import bank\nasync def main(): await bank.race()\nasyncio.run(main())")
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"] * is_watched


@pytest.mark.parametrize(("flags", "times"), [([], 0), (["-X", "no_debug_ranges"], 1)])
def test_an_interpreter_without_columns_is_named(project, flags, times):
    assert project.python(*flags, "-B", "-m", "awaitsan", "run", "main.py").stderr.count("no_debug_ranges") == times
