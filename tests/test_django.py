"""Races through Django's ORM, which runs each query on a thread."""

import pytest
from servers import postgres_folder  # noqa: F401 - fixtures
from storing import CHECK, LOST, TABLES, found

SETUP = f"""
import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import IntegrityError, connection, models, transaction

POSTGRES = dict(ENGINE="django.db.backends.postgresql", NAME="postgres", USER="test", HOST=os.environ["HOST"])
SQLITE = dict(ENGINE="django.db.backends.sqlite3", NAME="test.db")
settings.configure(DATABASES=dict(default=POSTGRES if os.environ["HOST"] else SQLITE))
django.setup()

class Item(models.Model):
    stock, price, name = models.IntegerField(null=True), models.IntegerField(null=True), models.TextField(null=True)

    class Meta:
        app_label, db_table = "shop", "items"

connect = contextlib.nullcontext

@sync_to_async
def prepare():
    for statement in {TABLES}:
        connection.cursor().execute(statement)

@sync_to_async
def sell(item, count, refreshes=False, fails=False):
    with transaction.atomic():
        if refreshes:
            item.refresh_from_db()
        item.stock -= count
        item.save()
        transaction.set_rollback(fails)

@sync_to_async
def unpack():
    first, second = Item.objects.order_by("id")
    return first

@sync_to_async
def set_stock(item, stock):
    item.stock = stock
    item.save()
"""
GET = "item = await Item.objects.aget(id=1); await both(); "
ROW = "await Item.objects.filter(id=1{}).aupdate(stock={})"
ADD = "if not await Item.objects.filter(id=3).aexists():;     await both();     "
CASES = {
    "read, change, save": (GET + "item.stock -= n; await item.asave()", (LOST, "items.stock")),
    "computed by the database": (GET + ROW.format("", "models.F('stock') - n"), None),
    "on the old value": (GET + ROW.format(", stock=item.stock", "item.stock - n"), None),
    "all columns are saved": (
        GET + "if n == 1:;     item.stock = 0; else:;     item.price = 0; await item.asave()",
        LOST,
    ),
    "only its own is": (
        GET + "name = ('stock', 'price')[n - 1]; setattr(item, name, 0); await item.asave(update_fields=[name])",
        None,
    ),
    "only its key is used": (GET + "await Item.objects.aupdate_or_create(pk=item.pk, defaults={'stock': n})", None),
    "set by unwatched code": (GET + "exec('item.stock = n'); await item.asave()", None),
    "on a thread": (GET + "await sell(item, n)", (LOST, "items.stock")),
    "refreshed there": (GET + "await sell(item, n, refreshes=True)", None),
    "rolled back there": (GET + "await sell(item, n, fails=True)", None),
    "given an old value": (GET + "await set_stock(item, item.stock - n)", (LOST, "items.stock")),
    "given a new one": (GET + "await set_stock(item, n)", None),
    "in bulk": (GET + "item.stock -= n; await Item.objects.abulk_update([item], ['stock'])", (LOST, "items.stock")),
    "in bulk, each its own": (
        GET + "items = [item async for item in Item.objects.all()]; items[n - 1].stock -= n; "
        "await Item.objects.abulk_update([items[n - 1]], ['stock'])",
        None,
    ),
    "unpacked": ("item = await unpack(); await both(); await sell(item, n)", (LOST, "items.stock")),
    "unpacked, and refreshed": ("item = await unpack(); await both(); await sell(item, n, refreshes=True)", None),
    "a violation escapes": (ADD + "await Item.objects.acreate(id=3)", (CHECK, "items.id")),
    "a violation is handled": (
        ADD + "with contextlib.suppress(IntegrityError):;         await Item.objects.acreate(id=3)",
        None,
    ),
    "get or create": (ADD + "await Item.objects.aget_or_create(id=3)", None),
}


@pytest.mark.parametrize(
    ("name", "database"),
    [(name, "sqlite") for name in CASES] + [(name, "postgres") for name in list(CASES)[:3] + list(CASES)[-3:]],
)
def test_its_orm(project, request, name, database):
    body, expected = CASES[name]
    findings = found(
        project, SETUP, body, HOST=request.getfixturevalue("postgres_folder") if database == "postgres" else ""
    )
    # Either call may come second, and so decide which column is lost.
    assert [finding[0] if expected == LOST else finding for finding in findings] == [expected] * bool(expected)


def test_a_violation_that_django_handles_is_no_finding(project):
    # The mock stands for a first look that comes just before the other's insert.
    body = "if not await Item.objects.filter(id=3).aexists():;     await both();     "
    body += "with mock.patch.object(models.QuerySet, 'get', side_effect=[Item.DoesNotExist, None]):;         "
    body += "await Item.objects.aget_or_create(id=3)"
    assert found(project, SETUP + "from unittest import mock", body, HOST="") == []


def test_its_warnings_and_a_tests_mocks_see_no_hook(project):
    program = (
        SETUP
        + """
import os, warnings
from unittest import mock
from django.db.backends.utils import CursorWrapper

cursor, database = mock.MagicMock(), mock.MagicMock()
CursorWrapper(cursor, database).execute("SELECT 1")
CursorWrapper(cursor, connection).execute("SELECT 1")
print(cursor.mock_calls, database.mock_calls)

class Noisy(models.Value):
    def as_sql(self, *arguments):
        for depth in range(1, 12):
            warnings.warn("old", stacklevel=depth)
        return super().as_sql(*arguments)

prepare.func()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    Item.objects.annotate(noise=Noisy(1)).first()
print([(os.path.basename(warning.filename), warning.lineno) for warning in caught][:8])
"""
    )
    project.write("main.py", ("import contextlib, os" + program).encode())
    plain, watched = project.python("main.py", HOST=""), project.awaitsan("run", "main.py", HOST="")
    assert (watched.returncode, watched.stdout) == (0, plain.stdout) and "compiler.py" in plain.stdout, plain.stderr


NUMBERED = """
import threading
turns = threading.Barrier(2)

def add_numbered(item, step):
    highest = Item.objects.aggregate(models.Max("price"))
    item.price = highest["price__max"] + step
    turns.wait()
    item.save()
"""


@pytest.mark.parametrize(("step", "expected"), [("1", [(CHECK, "items.price")]), ("n", [])])
def test_a_next_number(project, postgres_folder, step, expected):  # noqa: F811
    body = f"await asyncio.to_thread(add_numbered, Item(id=n + 5), {step})"
    assert found(project, SETUP + NUMBERED, body, HOST=postgres_folder) == expected


@pytest.mark.parametrize(("fields", "expected"), [(None, [(LOST, "items.stock")]), (["name"], [])])
def test_a_second_save_sends_the_old_value_again(project, fields, expected):
    first = "item = await Item.objects.aget(id=1); item.stock -= 1; await item.asave(); saved.set(); await both()"
    second = f"item.name = 'done'; await item.asave(update_fields={fields})"
    rival = "await saved.wait(); await asyncio.sleep(0); " + ROW.format("", "models.F('stock') + 100")
    lines = ["if n == 1:", *f"{first}; {second}".split("; ")]
    body = ";     ".join(lines) + "; else:;     " + f"{rival}; await both()".replace("; ", ";     ")
    assert found(project, SETUP + "saved = asyncio.Event()", body, HOST="") == expected
