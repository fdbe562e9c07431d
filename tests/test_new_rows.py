"""Which tests of a query's result another task's new row can overturn."""

import pytest
from servers import postgres_folder  # noqa: F401 - fixtures
from storing import CHECK, driver, found

BLOG = """
from sqlalchemy import ForeignKey, or_, select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, joinedload, mapped_column, relationship, selectinload
from sqlalchemy.pool import NullPool

class Base(DeclarativeBase):
    pass

class Post(Base):
    __tablename__ = "posts"
    id: Mapped[int] = mapped_column(primary_key=True)
    locked: Mapped[bool] = mapped_column(default=False)
    comments: Mapped[list["Comment"]] = relationship()

    def is_full(self):
        return len(self.comments) > 1

class Comment(Base):
    __tablename__ = "comments"
    id: Mapped[int] = mapped_column(primary_key=True)
    post_id: Mapped[int] = mapped_column(ForeignKey("posts.id"))
    author: Mapped[str]
    body: Mapped[str] = mapped_column(default="")

engine = create_async_engine(os.environ["URL"], poolclass=NullPool)
connect = async_sessionmaker(engine)

async def prepare():
    async with engine.begin() as db:
        await db.run_sync(Base.metadata.drop_all)
        await db.run_sync(Base.metadata.create_all)
    async with connect.begin() as db:
        db.add_all([Post(comments=[Comment(author="first")]), Post()])

async def load(db, key):
    result = await db.execute(select(Post).filter_by(id=key).options(selectinload(Post.comments)))
    return result.scalar_one_or_none()

async def comment_on(db, post):
    if len(post.comments) < 2:
        post.comments.append(Comment(author="a"))
"""
SQLITE = "sqlite+aiosqlite:///test.db"
ADD = "await both(); post.comments.append(Comment(author=str(n))); await db.commit()"
LOADS = {
    "by a further query": "await db.get(Post, 1, options=[selectinload(Post.comments)])",
    "with none yet, in a helper": "await load(db, 2)",
}
TESTS = {
    "post is None": False,
    "not post or post.locked": False,
    "post is None or len(post.comments) > 1": True,
    "post.is_full()": True,
    "any(comment.author == str(n) for comment in post.comments)": True,
}


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("load", LOADS)
def test_a_test_of_a_row_is_no_test_of_those_loaded_with_it(project, load, test):
    body = f"post = {LOADS[load]}; if {test}:;     return; {ADD}"
    assert found(project, BLOG, body, URL=SQLITE) == [(CHECK, "comments.post_id")] * TESTS[test]


def test_the_test_may_be_in_the_helper_that_adds(project):
    body = "post = await load(db, 1); await both(); await comment_on(db, post); await db.commit()"
    assert found(project, BLOG, body, URL=SQLITE) == [(CHECK, "comments.post_id")]


def test_a_library_may_load_the_children_in_a_task_of_its_own(project):
    project.write(
        "site-packages/loader.py",
        """
        import asyncio

        async def with_children(db):
            (parent,) = await db.execute_fetchall("SELECT id, name FROM items WHERE id = 1")
            await asyncio.gather(db.execute_fetchall("SELECT id, stock FROM items WHERE price IN (1)"))
            return parent
        """,
    )
    body = "async def handle():;     if (parent := await loader.with_children(db)) is None:;         return 404;     "
    body += "await both();     await db.execute('INSERT INTO items (price) VALUES (?)', parent[:1]); "
    body += "await asyncio.gather(handle())"
    assert found(project, driver("aiosqlite") + "import loader", body, PYTHONPATH="site-packages") == []


REPLY = "db.add(Comment(post_id=1, author={})); await db.commit()"
LATEST = "select(Comment).filter_by(post_id=1).order_by(Comment.id.desc()).limit(1)"
ROWS = {
    "a parent": ("select(Comment).filter_by(post_id=1, id=1)", "row is None or row.body", "row.author", False),
    "the latest is there": (LATEST, "row is None", "'a'", False),
    "the latest is tested": (LATEST, "row.author == 'a'", "'a'", True),
    "the latest is built on": (LATEST, "row is None", "row.author + 'a'", True),
    "it has expired": ("select(Comment).filter_by(post_id=1)", "row and row.body", "'a'", True),
    "a lone value": ("select(Comment.author).filter_by(post_id=1)", "row is None", "'a'", False),
    "a lone value is compared": (
        "select(Comment.author).filter_by(post_id=1)",
        "row is None or row < 'b'",
        "'a'",
        True,
    ),
    "none is there": ("select(Comment).filter_by(post_id=1, author='a')", "row is not None", "'a'", True),
}


@pytest.mark.parametrize("name", ROWS)
def test_a_row_that_was_found_stays_found(project, name):
    query, test, author, is_racy = ROWS[name]
    body = f"row = await db.scalar({query}); if {test}:;     return; await both(); {REPLY.format(author)}"
    assert len(found(project, BLOG, body, URL=SQLITE)) == is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("missing", ["[name for name in names if name not in there]", "set(names) - there"])
def test_the_missing_ones_of_a_list_are_added_at_once(project, postgres_folder, missing, is_racy):  # noqa: F811
    body = f"names = ['first', f'a{{n}}', f'b{{{1 if is_racy else 'n'}}}']; "
    body += "there = set(await db.scalars(select(Comment.author).where(Comment.author.in_(names)))); await both(); "
    body += f"db.add_all([Comment(post_id=1, author=name) for name in {missing}]); await db.commit()"
    url = f"postgresql+asyncpg://test@/postgres?host={postgres_folder}"
    assert found(project, BLOG, body, URL=url) == [(CHECK, "comments.author")] * is_racy


def test_a_new_row_may_be_made_from_those_that_a_list_named(project):
    body = "rows = (await db.scalars(select(Comment).where(Comment.author.in_(['first', 'bot'])))).all(); "
    body += "await both(); db.add(Comment(post_id=1, author='bot', body=rows[0].body)); await db.commit()"
    assert found(project, BLOG, body, URL=SQLITE) == []


@pytest.mark.parametrize(("key", "expected"), [("new", []), ("None", [(CHECK, "items.price")])])
def test_a_row_of_a_batch_may_have_been_ignored(project, key, expected):
    body = "if not await db.execute_fetchall('SELECT id FROM items WHERE price IN (7, 8, 9)'):;     await both();     "
    body += "await db.executemany('INSERT OR IGNORE INTO items (id, price) VALUES (?, ?)', "
    assert found(project, driver("aiosqlite"), body + f"[({key}, new) for new in (7, 7 + n)])") == expected


@pytest.mark.parametrize(("test", "expected"), [("len(rows) == 0", 0), ("len(rows) > 2", 1), ("rows[0][1] == 0", 1)])
def test_a_listing_that_is_not_empty_stays_so(project, test, expected):
    body = f"rows = await db.execute_fetchall('SELECT id, stock FROM items WHERE price = 5'); if {test}:;     return; "
    body += "await both(); await db.execute('INSERT INTO items (stock, price) VALUES (0, 5)')"
    assert len(found(project, driver("aiosqlite"), body)) == expected


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("test", "given", "row"),
    [
        ("name = ? OR price = ?", "name, 10 + n", "name, 10 + n"),
        ("lower(name) = lower(?)", "name,", "name.upper() if n == 1 else name, 1"),
    ],
)
def test_two_rows_may_differ_and_still_meet_one_condition(project, test, given, row, is_racy):
    body = f"name = f'x{{{1 if is_racy else 'n'}}}'; "
    body += f"if not await db.execute_fetchall('SELECT 1 FROM items WHERE {test}', ({given})):;     await both();     "
    body += f"await db.execute('INSERT INTO items (name, price) VALUES (?, ?)', ({row}))"
    assert len(found(project, driver("aiosqlite"), body)) == is_racy


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_row_that_the_task_deletes_does_not_stay_found(project, is_racy):
    delete = "await db.execute('DELETE FROM items WHERE id = 1'); " * is_racy
    body = "if not await db.execute_fetchall('SELECT id, name FROM items WHERE price = 5'):;     return; await both(); "
    body += f"{delete}await db.execute('INSERT INTO items (name, price) VALUES (?, 5)', [str(n)])"
    assert found(project, driver("aiosqlite"), body) == [(CHECK, "items.price")] * is_racy
