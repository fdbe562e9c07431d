"""What awaitsan loads or parses in the middle of a program's work does not disturb that."""

import ast
import os
from pathlib import Path

import pytest

import awaitsan
from awaitsan.stores import statements
from awaitsan.stores.parsing import Parser
from awaitsan.stores.rows import MOST_AT_ONCE
from awaitsan.stores.shapes import Parameter, Shape

SHOP = """
import asyncio, aiosqlite

async def sell(db):
    ((stock,),) = await db.execute_fetchall("SELECT stock FROM items WHERE id = 1")
    await db.execute("UPDATE items SET stock = ? WHERE id = 1", [stock - 1])
    await db.commit()

async def main():
    async with aiosqlite.connect(":memory:") as db:
        await db.executescript("CREATE TABLE items (id, stock); INSERT INTO items VALUES (1, 5)")
        await asyncio.gather(sell(db), sell(db))

async def load(path):
    with open(path) as file:
        return file.read()
"""


@pytest.mark.parametrize("command", [["pytest", "--awaitsan-warn"], ["awaitsan", "run", "-m", "pytest"]])
@pytest.mark.parametrize("call", ["load('absent')", "main()"])
def test_a_mock_of_open_is_not_called(project, command, call):
    project.write("shop.py", SHOP)
    source = f"""
        import asyncio, shop
        from unittest.mock import mock_open, patch

        def test_it():
            with patch("builtins.open", mock_open()) as opened:
                asyncio.run(shop.{call})
            assert opened.call_count == {call.count("absent")}
        """
    project.write("test_shop.py", source)
    assert "1 passed" in project.python("-m", *command).stdout


def test_a_module_of_the_project_with_a_standard_name_runs_only_when_the_program_imports_it(project):
    project.write("calendar.py", "print('my calendar')")
    assert project.watch(f"{SHOP}asyncio.run(main())\nprint('sold')\nimport calendar") == "sold\nmy calendar\n"
    assert len(project.findings()) == 1


def test_sql_is_named_as_unwatched_if_such_a_module_keeps_the_parser_from_loading(project):
    project.write("decimal.py", "")
    project.watch(f"import decimal\n{SHOP}asyncio.run(main())")
    assert "sqlglot cannot be imported" in project.records("summary")[-1]["skipped"]["SQL"]


@pytest.mark.parametrize("package", ["backends", "loading", "ordering", "probes", "runtime", "stores", "watching"])
def test_each_import_in_a_function_is_one_that_a_fork_waits_for(package):
    paths = list(Path(awaitsan.__file__).with_name(package).glob("*.py"))
    assert paths
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        blocks = [node for node in nodes if isinstance(node, ast.With) and "late.importing" in ast.unparse(node.items)]
        guarded = {part for block in blocks for part in ast.walk(block)}
        in_functions = {part for node in nodes if isinstance(node, ast.FunctionDef) for part in ast.walk(node)}
        imports = [node for node in in_functions - guarded if isinstance(node, ast.Import | ast.ImportFrom)]
        assert [ast.unparse(node) for node in imports] == [], path.name


@pytest.mark.skipif(os.name == "nt", reason="it forks")
def test_a_fork_while_another_thread_loads_the_parser(project):
    source = """
import os, signal, sys, threading

thread = threading.Thread(target=lambda: asyncio.run(main()))
thread.start()
while "sqlglot" not in sys.modules:
    thread.join(0.001)
if not os.fork():
    signal.alarm(30)
    asyncio.run(main())
    os._exit(0)
print(os.wait()[1])
"""
    assert project.watch(SHOP + source) == "0\n"


def test_a_mock_of_a_client_is_left_alone_and_the_client_is_watched_after_it(project):
    source = """
import awaitsan
from unittest.mock import AsyncMock, patch

with patch.object(aiosqlite.Connection, "_execute", AsyncMock()) as mock, awaitsan.watch():
    asyncio.run(aiosqlite.Connection._execute(aiosqlite.Connection, 1))
    print(aiosqlite.Connection._execute is mock)
with awaitsan.watch() as found:
    asyncio.run(main())
print(len(found))
"""
    project.write("app.py", SHOP + source)
    assert project.python("app.py").stdout == "True\n1\n"


@pytest.mark.parametrize(
    "statement",
    [
        "/* ALTER TABLE t ADD COLUMN b */\n" * 60,
        "SELECT 1 FROM (SELECT 1) " + " ".join(f"JOIN (SELECT 1) t{n}" for n in range(40)),
        "SELECT " + "date(" * 40 + "1" + ")" * 40,
    ],
)
def test_a_statement_on_which_a_parser_can_backtrack_for_ever(project, statement):
    source = f"""
        import asyncio, aiosqlite, contextlib

        async def main():
            async with aiosqlite.connect(":memory:") as db:
                with contextlib.suppress(aiosqlite.OperationalError):
                    await db.execute({statement!r})
            print("done")

        asyncio.run(main())
        """
    assert project.watch(source) == "done\n"


def test_only_the_first_rows_of_a_bulk_insert_are_parsed_and_later_parameters_keep_their_numbers():
    rows = ", ".join(["(?, lower('a)'))"] * 1000)
    writes = statements.shape_of(f"INSERT INTO t (a, b) VALUES {rows} ON CONFLICT (a) DO UPDATE SET b = ?", "").writes
    assert len(writes) == MOST_AT_ONCE + 1
    assert writes[0].values == {"b": Parameter(1000)}


def test_the_remembered_shapes_are_bounded_by_their_size(monkeypatch):
    parsed, parser = [], Parser({})
    monkeypatch.setattr(statements, "shape_of", lambda statement, dialect: parsed.append(statement[:3]) or Shape())
    for number in [0, 0, *range(2, 900), 0]:
        parser.shape_of(f"{number:03}" + " " * 40_000, "")
        parser.shape_of("hot", "")
    assert (parsed.count("000"), parsed.count("hot")) == (2, 1)


@pytest.mark.parametrize(("definition", "is_loaded"), [("", False), ("start = lambda: None", True)])
def test_a_script_that_only_starts_cached_modules_needs_no_rewriter(project, definition, is_loaded):
    source = (project.root / "main.py").read_text()
    project.write("main.py", f"{source}{definition}\nimport sys\nprint('awaitsan.rewrite.compiler' in sys.modules)")
    runs = [project.awaitsan("run", "main.py") for _ in range(2)]
    assert [run.stdout for run in runs] == ["1\nTrue\n", f"1\n{is_loaded}\n"]
    assert "1 finding; 2 modules watched" in runs[1].stderr
