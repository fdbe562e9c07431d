"""Another tool's import hook keeps its effect, and its modules are watched too, or named."""

import textwrap

import pytest

TYPED = """
    import asyncio

    class Account:
        balance: int = 0

        def get(self) -> int:
            return self.balance

        async def deposit(self, amount: int) -> None:
            before: int = self.get()
            {gap}
            self.balance = before + amount

    async def race():
        account = Account()
        calls = (account.deposit(amount) for amount in (1, 1, 1.5))
        return [type(result).__name__ for result in await asyncio.gather(*calls, return_exceptions=True)]

    def make_check():
        def check(number: int) -> None:
            pass
        return check
"""
OWN_HOOK = """
import importlib.machinery, importlib.util, sys

class Loader({base}):
    {body}

class Finder:
    def find_spec(name, path, target=None):
        if name == "shop.typed":
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            spec.loader = Loader(name, spec.origin)
            return spec

sys.meta_path.insert(0, Finder)
"""
WRAPS = """def __init__(self, *given): self.inner = importlib.machinery.SourceFileLoader(*given)
    def create_module(self, spec): pass
    def exec_module(self, module): """
DERIVED = "importlib.machinery.SourceFileLoader"
TYPEGUARD = "import typeguard; typeguard.install_import_hook('shop')"
HOOKS = {
    "typeguard": (TYPEGUARD, "TypeCheckError"),
    "beartype": ("import beartype.claw; beartype.claw.beartype_package('shop')", "BeartypeCallHintParamViolation"),
    "wrapper": (OWN_HOOK.format(base="", body=WRAPS + "self.inner.exec_module(module)"), "NoneType"),
    "subclass": (OWN_HOOK.format(base=DERIVED, body="pass"), "NoneType"),
}
RUN = "\nimport asyncio, shop.typed\nprint(asyncio.run(shop.typed.race())[-1])"


def write_shop(project, is_racy=True):
    project.write("shop/__init__.py", "")
    project.write("shop/typed.py", TYPED.format(gap="await asyncio.sleep(0)" if is_racy else "pass"))


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("name", HOOKS)
def test_both_hooks_apply(project, name, is_racy):
    hook, outcome = HOOKS[name]
    write_shop(project, is_racy)
    for _ in ("cold", "cached"):
        (project.root / "out.jsonl").unlink(missing_ok=True)
        assert project.watch(hook + RUN) == f"{outcome}\n"
        assert [finding["state"] for finding in project.findings()] == ["Account.balance"] * is_racy
        assert project.records("summary")[-1]["skipped"] == {}


@pytest.mark.parametrize("before", ["", "import shop.typed"])
@pytest.mark.parametrize("name", HOOKS)
def test_watching_may_begin_after_the_other_hook(project, name, before):
    hook, outcome = HOOKS[name]
    write_shop(project)
    project.write("app.py", f"{hook}\n{before}\nimport awaitsan; awaitsan.install(report='out.jsonl'){RUN}")
    assert project.python("app.py").stdout == f"{outcome}\n"
    assert [finding["state"] for finding in project.findings()] == ["Account.balance"]


def test_the_cache_keeps_each_hooks_code_apart(project):
    write_shop(project)
    for hook, outcome in [HOOKS["typeguard"], HOOKS["subclass"], ("", "NoneType"), HOOKS["typeguard"]]:
        assert project.watch(hook + RUN) == f"{outcome}\n"


@pytest.mark.parametrize(
    ("base", "body", "reason"),
    [
        ("", WRAPS + "self.inner.exec_module(module)", None),
        ("", WRAPS + "exec(open(self.inner.path).read(), vars(module))", "loaded by __main__.Loader"),
        (
            DERIVED,
            "def source_to_code(self, data, path, *_): return compile(data.replace(b'1.5', b'[]'), path, 'exec')",
            "Loader gives other code than its source compiles to",
        ),
    ],
)
def test_a_module_that_cannot_be_shared_is_named(project, base, body, reason):
    write_shop(project)
    source = OWN_HOOK.format(base=base, body=body) + RUN + "\n(lambda: sys.argv)()"
    assert project.watch(source) == project.python("app.py").stdout
    assert project.records("summary")[-1]["skipped"].get("shop.typed") == reason
    assert len(project.findings()) == (reason is None)


COUNTS = """def source_to_code(self, data, path, *_):
        print("compiled")
        return compile(__import__("ast").parse(data.replace(b"1.5", b"2.5")), path, "exec")"""
MARSHALS = "def get_code(self, name): import marshal; return marshal.loads(marshal.dumps(super().get_code(name)))"


@pytest.mark.parametrize(("body", "printed"), [(COUNTS, "compiled\n"), (MARSHALS, "")])
def test_the_other_loader_works_once_and_on_plain_code(project, body, printed):
    write_shop(project)
    assert project.watch(OWN_HOOK.format(base=DERIVED, body=body) + RUN) == f"{printed}NoneType\n"
    assert len(project.findings()) == 1


@pytest.mark.parametrize("hook", ["typeguard", "subclass"])
def test_a_reloaded_module_is_still_watched(project, hook):
    write_shop(project)
    project.watch(f"{HOOKS[hook][0]}\nimport importlib, shop.typed; importlib.reload(shop.typed){RUN}")
    assert len(project.findings()) == 1


def test_a_module_is_named_if_it_ran_even_once_it_is_gone(project):
    write_shop(project)
    project.write("shop/broken.py", "def")
    hook = OWN_HOOK.format(base="", body=WRAPS + "exec(open(self.inner.path).read(), vars(module))")
    failure = "try: import shop.broken\nexcept SyntaxError: pass"
    project.watch(f"{TYPEGUARD}{hook}{RUN}\n(lambda: sys.modules.pop('shop.typed'))()\n{failure}")
    assert list(project.records("summary")[-1]["skipped"]) == ["shop.typed"]


def test_code_that_is_not_asked_for_in_order_to_run_it_is_plain(project):
    source = f"import importlib.machinery, marshal\ncode = {DERIVED}('bank', 'bank.py').get_code('bank')\n"
    assert project.watch(source + "(lambda: print(marshal.loads(marshal.dumps(code)) == code))()") == "True\n"


def test_a_pickled_function_keeps_the_other_hooks_work(project):
    write_shop(project)
    copy = "check = cloudpickle.loads(cloudpickle.dumps(shop.typed.make_check()))"
    source = f"{TYPEGUARD}{RUN}\nimport cloudpickle\n{copy}\ntry: check('')\nexcept typeguard.TypeCheckError: print(1)"
    assert project.watch(source) == "TypeCheckError\n1\n"


@pytest.mark.parametrize("name", ["typeguard", "beartype", "subclass"])
def test_a_loader_is_left_as_it_was(project, name):
    write_shop(project)
    source = f"""{HOOKS[name][0]}
import importlib.util, marshal
spec = importlib.util.find_spec("shop.typed")
names, module = set(vars(spec.loader)), importlib.util.module_from_spec(spec)
marshal.dumps(spec.loader.get_code(spec.name))
print(set(vars(spec.loader)) == names)
spec.loader.exec_module(module)
(lambda: print(set(vars(spec.loader)) == names, module.Account().get()))()
"""
    assert project.watch(source) == "True\nTrue 0\n"


def test_a_module_that_is_made_and_never_run_is_not_named(project):
    write_shop(project)
    made = "import importlib.util as util; lazy = util.module_from_spec(util.find_spec('shop.typed'))"
    project.watch(f"{TYPEGUARD}\n{made}\nimport bank; bank.Account()")
    assert project.records("summary")[-1]["skipped"] == {}


def test_a_module_that_runpy_runs(project):
    write_shop(project)
    project.watch(f"{TYPEGUARD}\nimport asyncio, runpy\nasyncio.run(runpy.run_module('shop.typed')['race']())")
    assert len(project.findings()) == 1


@pytest.mark.parametrize(
    ("change", "is_named"),
    [
        ("import typeguard; Account.deposit = typeguard.typechecked(Account.deposit)", True),
        ("import cloudpickle as pickle; Account.deposit = pickle.loads(pickle.dumps(Account.deposit))", True),
        ("import beartype; Account.deposit = beartype.beartype(Account.deposit)", False),
    ],
)
def test_a_coroutine_that_has_lost_its_probes_is_named(project, change, is_named):
    project.watch(f"{textwrap.dedent(TYPED).format(gap='await asyncio.sleep(0)')}\n{change}\nAccount().get()")
    reasons = project.records("summary")[-1]["skipped"]
    assert reasons == ({"__main__": "Account.deposit is not what its source compiles to now"} if is_named else {})


def test_a_process_that_starts_no_task_names_nothing(project):
    project.write(
        "app.py",
        "import awaitsan; awaitsan.install(report='out.jsonl')"
        + textwrap.dedent(TYPED).format(gap="await asyncio.sleep(0)"),
    )
    assert project.python("app.py").returncode == 0
    assert project.records("summary")[-1]["skipped"] == {}


def test_test_files_are_watched_when_pytest_itself_is_run(project):
    project.write(
        "test_it.py", textwrap.dedent(TYPED).format(gap="await asyncio.sleep(0)") + "def test(): asyncio.run(race())"
    )
    project.awaitsan("run", "--report", "out.jsonl", "-m", "pytest")
    assert [finding["state"] for finding in project.findings()] == ["Account.balance"]
    assert project.records("summary")[-1]["skipped"] == {}
