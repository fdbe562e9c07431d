"""`install(only_in_debug=True)` watches exactly while the loop is in debug mode."""

import pytest

PROGRAM = """
import asyncio, logging, sys
import awaitsan, bank, uvloop

logging.basicConfig(stream=sys.stdout, format="%(name)s says %(message)s")
plain_code = bank.Account.deposit.__code__
awaitsan.install(only_in_debug=True, report="out.jsonl")
"""
LOGGED = "asyncio says awaitsan: lost update of Account.balance"

both_loops = pytest.mark.parametrize("loop", ["asyncio", "uvloop"])


@both_loops
@pytest.mark.parametrize(
    ("flags", "env", "arguments"),
    [([], {"PYTHONASYNCIODEBUG": "1"}, ""), (["-X", "dev"], {}, ""), ([], {}, "debug=True")],
    ids=["variable", "dev mode", "keyword"],
)
def test_debug_mode_turns_it_on(project, loop, flags, env, arguments):
    project.write("main.py", PROGRAM + f"{loop}.run(bank.race(), {arguments})\n")
    run = project.python(*flags, "main.py", **env)
    assert LOGGED in run.stdout, run.stderr
    assert "lost update" not in run.stderr
    assert "Warning" not in run.stderr


@both_loops
def test_set_debug_in_mid_run(project, loop):
    project.write(
        "main.py",
        PROGRAM
        + f"""
async def main():
    for debug, races in [(False, 1), (True, 2), (False, 4), (True, 8)]:
        asyncio.get_running_loop().set_debug(debug)
        for _ in range(races):
            await bank.race()

{loop}.run(main())
{loop}.run(bank.race())
""",
    )
    run = project.python("main.py")
    assert run.stdout.count(LOGGED) == 1, run.stderr
    assert list(project.records("summary")[-1]["counts"].values()) == [2 + 8]


@both_loops
def test_without_debug_mode_the_code_is_untouched(project, loop):
    project.write("main.py", PROGRAM + f"{loop}.run(bank.race())\nassert bank.Account.deposit.__code__ is plain_code\n")
    run = project.python("main.py")
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
