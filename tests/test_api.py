"""The library: `install()`, `watch()` and the types."""

import pytest

import awaitsan


def test_public_names():
    types = ["Access", "Evidence", "Finding", "Frame", "Harm", "Kind", "Store", "Task", "UsageError"]
    assert sorted(awaitsan.__all__) == [*types, "install", "watch"]
    assert all(getattr(awaitsan, name).__doc__ for name in awaitsan.__all__)


def test_install_reaches_modules_imported_earlier_and_may_be_called_twice(project):
    project.write(
        "main.py",
        """
        import asyncio, bank, awaitsan
        awaitsan.install(report="out.jsonl")
        awaitsan.install(report="out.jsonl")
        print(asyncio.run(bank.race()))
        """,
    )
    run = project.python("main.py")
    assert (run.returncode, run.stdout) == (0, "1\n"), run.stderr  # install() never changes the status
    assert run.stderr.count("lost update of Account.balance") == 1
    assert len(project.records("finding")) == 1


def test_install_reaches_the_functions_below_it(project):
    source = (project.root / "bank.py").read_text()
    project.write("main.py", f"import awaitsan\nawaitsan.install()\n{source}asyncio.run(race())\n")
    run = project.python("main.py")
    assert run.returncode == 0, run.stderr
    assert "lost update of Account.balance" in run.stderr


def test_install_refuses_bad_options(project):
    project.write(
        "main.py",
        """
        import awaitsan
        for options in ({"sample_rate": 1.5}, {"sample_rate": float("nan")}, {"strict": 3}, {"inclde": ["bank"]}):
            try:
                awaitsan.install(**options)
            except (awaitsan.UsageError, TypeError) as error:
                print(error)
        """,
    )
    messages = project.python("main.py").stdout.splitlines()
    for name, message in zip(["sample_rate", "sample_rate", "strict", "inclde"], messages, strict=True):
        assert name in message


def test_watch_collects_typed_findings_that_fail_nothing(project):
    project.write(
        "main.py",
        """
        import asyncio, bank, awaitsan

        for _ in range(2):
            with awaitsan.watch() as findings:
                asyncio.run(bank.race())
            [finding] = findings
        assert isinstance(finding, awaitsan.Finding)
        assert isinstance(finding.first, awaitsan.Access)
        assert isinstance(finding.other.task, awaitsan.Task)
        assert isinstance(finding.suspended, awaitsan.Frame)
        assert finding.kind is awaitsan.Kind.LOST_UPDATE and finding.kind == "lost-update"
        assert finding.evidence is awaitsan.Evidence.OBSERVED
        assert (finding.state, finding.first.line, finding.then.line) == ("Account.balance", 9, 11)

        asyncio.run(bank.race())
        assert len(findings) == 1

        async def inside_a_loop():
            with awaitsan.watch() as findings:
                await bank.race()
            assert len(findings) == 1
            with awaitsan.watch() as findings:
                await bank.Account().deposit(1)
            assert findings == []

        asyncio.run(inside_a_loop())
        """,
    )
    run = project.python("main.py")
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_watch_keeps_its_findings_from_the_run_around_it(project):
    project.write("app.py", "import awaitsan\nwith awaitsan.watch() as found:\n    import main\nprint(len(found))\n")
    run = project.awaitsan("run", "app.py")
    assert (run.returncode, run.stdout) == (0, "1\n1\n"), run.stderr


def test_swapped_code_keeps_its_protection_from_keyboard_interrupt(project):
    project.write(
        "main.py",
        """
        import awaitsan, trio

        @trio.lowlevel.enable_ki_protection
        def critical(box):
            box.n = trio.lowlevel.currently_ki_protected()
            return box.n

        async def main():
            print(critical(main))

        before = critical.__code__
        with awaitsan.watch():
            trio.run(main)
        print(critical.__code__ is before)
        """,
    )
    run = project.python("main.py")
    assert run.stdout == "True\nFalse\n", run.stderr


@pytest.mark.parametrize("preparation", ["pass", "gc.freeze()"])
def test_watch_finds_the_functions_of_a_process_whose_loop_has_run(project, preparation):
    project.write(
        "main.py",
        f"""
        import asyncio, awaitsan, bank, gc
        from asyncio import Future

        async def wait():
            await asyncio.gather(*(asyncio.sleep(0.001) for _ in range(5)))

        ask = gc.get_referents
        gc.get_referents = lambda *all: print(all) if type(gc) in map(type, all) else ask(*all)  # some crash on it
        for _ in range(3):
            asyncio.run(wait())
            {preparation}
            with awaitsan.watch() as findings:
                asyncio.run(bank.race())
            print(len(findings))
        """,
    )
    run = project.python("main.py")
    assert (run.returncode, run.stdout, run.stderr) == (0, "1\n1\n1\n", "")


@pytest.mark.parametrize(("earlier", "later", "count"), [("exclude='bank'", "", 1), ("", "exclude='bank'", 0)])
def test_an_exclusion_is_for_its_own_block(project, earlier, later, count):
    source = f"""
        import asyncio, awaitsan, bank
        with awaitsan.watch({earlier}): pass
        with awaitsan.watch({later}) as found:
            asyncio.run(bank.race())
        print(len(found))
        """
    project.write("main.py", source)
    assert project.python("main.py").stdout == f"{count}\n"


def test_a_block_in_another_task_closes_no_window(project):
    source = """
        import asyncio, awaitsan, bank

        async def other():
            with awaitsan.watch(): pass

        async def main():
            account = bank.Account()
            await asyncio.gather(account.deposit(1), account.deposit(1), other())

        with awaitsan.watch() as found:
            asyncio.run(main())
        print(len(found))
        """
    project.write("main.py", source)
    assert project.python("main.py").stdout == "1\n"


@pytest.mark.parametrize("gap", ["await asyncio.sleep(0)", "pass"])
def test_functions_that_are_defined_inside_the_first_block_are_watched(project, gap):
    source = f"""
        import asyncio, awaitsan

        async def test():
            state = dict(count=0)
            with awaitsan.watch() as found:
                await asyncio.create_task(asyncio.sleep(0))

                async def bump(amount):
                    old = state["count"]; {gap}; state["count"] = old + amount

                await asyncio.gather(bump(1), bump(amount=1))
            print(state["count"] + len(found))

        asyncio.run(test())
        """
    project.write("main.py", source)
    assert project.python("main.py").stdout == "2\n"
