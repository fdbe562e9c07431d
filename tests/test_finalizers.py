"""Code that runs as an object dies does what it would without the sanitizer."""

import pytest
from storing import ORM

DYING = """
import asyncio, sys, warnings, weakref

seen, queue = {{}}, asyncio.Queue()

def look(dying):
    seen["last"] = dying.__name__
    dying.__name__ = seen.get(dying, "looked at")
    seen[dying] = dying.__name__
    queue.put_nowait(dying)
    del seen[dying]
    queue.get_nowait()
    print(weakref.getweakrefcount(dying))

async def stream():
    yield

async def main():
    sys.set_asyncgen_hooks(finalizer=look)
    warnings._showwarnmsg = lambda message: look(message.source)
    seen["last"] = None
    {abandon}

asyncio.run(main())
"""


@pytest.mark.parametrize("options", [(), ("--predict", "--strict")])
@pytest.mark.parametrize("abandon", ["await anext(stream())", "asyncio.sleep(0)"])
def test_no_weak_reference_to_a_dying_generator_is_left_dangling(project, abandon, options):
    assert project.watch(DYING.format(abandon=abandon), *options) == "0\n"


NEVER_AWAITED = """
import asyncio, gc, sys, warnings

warnings.simplefilter("ignore")
sys.unraisablehook = lambda event: print(event.exc_type.__name__)
classes = [kind for kind in tuple.__subclasses__() if kind.__module__.startswith("awaitsan.")]
names = {kind.__name__ for kind in classes}
assert names >= {"Case", "Influence", "Condition", "Shape"}, names

for kind in classes:
    if ".analysis." not in kind.__module__:  # the collector is paused for that
        held = [asyncio.sleep(0)]
        exec("held.clear()", kind.__new__.__globals__, {"held": held})

def done():
    print("done", file=sys.stdout)

done()
"""


def test_a_finalizer_can_warn_wherever_the_collector_runs_it(project, monkeypatch):
    monkeypatch.setenv("URL", "sqlite+aiosqlite:///test.db")
    assert project.watch("import os\n" + ORM + NEVER_AWAITED) == "done\n"
