"""Races on Redis keys."""

import pytest
from servers import redis_socket  # noqa: F401 - fixtures
from storing import CHECK, LOST, REDIS, found

KEY = "Redis key"
COUNT = "v = int(await db.get(key) or 0); await both(); "
AT_ONCE = "await db.ping(); await together.wait(); "  # so one write is sent before the other read is answered
SESSION = "await db.hsetnx(key, 'user', 1); await together.wait(); data = await db.hgetall(key); await both(); "
SCORE = "v = await db.zscore(key, 'a') or 0; await both(); "
RENEW = "await db.zadd(key, {'a': 9}, nx=True); await together.wait(); " + SCORE
RENEW += "await (db.zadd(key, {'a': v + 1}, xx=True) if asyncio.current_task() is arrived[1] else "
BOOK = "at = {slot}; if not await db.zcount(key, at, f'({{at + 10}}'):;     await both();     "
BOOK += "await db.zadd(key, {{n: at}})"
ROOM = "if await db.scard(key) >= 1:;     return; await both(); "
UNDO = "if count > 1:;     await db.srem(key, n)"
SCRIPT = 'await (db.set(key, v + 1) if asyncio.current_task() is arrived[1] else db.eval("{}", 1, key))'
IN_REDIS = {
    "get then set": (COUNT + "await db.set(key, v + 1)", LOST),
    "a length, and a push at once": (AT_ONCE + "if await db.llen(key) < 1:;     await db.rpush(key, n)", CHECK),
    "a length, and a push elsewhere": (AT_ONCE + "if await db.llen(key) < 1:;     await db.rpush('log', n)", None),
    "no hash, and a field at once": (AT_ONCE + "if not await db.hgetall(key):;     await db.hset(key, 'a', n)", CHECK),
    "no hash, and one guarded": (AT_ONCE + "if not await db.hgetall(key):;     await db.hsetnx(key, 'a', n)", None),
    "still there": (COUNT + "if await db.exists(key) or n:;     await db.set(key, v + 1)", LOST),
    "still the same": (COUNT + "if int(await db.get(key) or 0) == v:;     await db.set(key, v + 1)", None),
    "increment": (COUNT + "await db.incr(key)", None),
    "a script": (COUNT + "await db.eval(\"return redis.call('incr', KEYS[1])\", 1, key)", None),
    "another's script": (COUNT + SCRIPT.format("return redis.call('incr', KEYS[1])"), LOST),
    "another's script with no result": (COUNT + SCRIPT.format("redis.call('incr', KEYS[1])"), LOST),
    "another's script that declines": (COUNT + SCRIPT.format("return nil"), None),
    "a value of its own": (COUNT + "await db.set(key, n)", None),
    "multi": (COUNT + "await db.pipeline().set(key, v + 1).execute()", LOST),
    "watch": (
        "p = db.pipeline(); await p.watch(key); v = int(await p.get(key) or 0); await both(); p.multi(); "
        "with contextlib.suppress(Exception):;     await p.set(key, v + 1).execute()",
        None,
    ),
    "one field": ("v = int(await db.hget(key, 'f') or 0); await both(); await db.hset(key, 'f', v + 1)", LOST),
    "in comprehensions": (
        "v = [int(await db.get(k) or 0) for k in [key]]; await both(); [await db.set(key, old + 1) for old in v]",
        LOST,
    ),
    "in comprehensions, unrelated": (
        "v = [int(await db.get(k) or 0) for k in [key]]; await both(); [await db.set(key, new) for new in [n]]",
        None,
    ),
    "two fields": ("v = int(await db.hget(key, n) or 0); await both(); await db.hset(key, n, v + 1)", None),
    "exists then set": ("if not await db.exists(key):;     await both();     await db.set(key, 1)", CHECK),
    "set if absent": ("if not await db.exists(key):;     await both();     await db.set(key, n, nx=True)", None),
    "a cache": ("if v := await db.get(key):;     return v; await both(); await db.set(key, 'same')", None),
    "a count is reported and reset": (
        "v = await db.get(key); await asyncio.sleep(0, v); await both(); "
        "await (db.set(key, 0) if asyncio.current_task() is arrived[1] else db.incr(key))",
        LOST,
    ),
    "a count is only reset": (
        "await db.get(key); await both(); "
        "await (db.set(key, 0) if asyncio.current_task() is arrived[1] else db.incr(key))",
        None,
    ),
    "a hit only ends the call": ("if await db.get(key):;     return 409; await both(); await db.set(key, 'x')", CHECK),
    "a mark that a helper fetches": (
        "async def mark(): return await db.get(key); if await mark():;     return; await both(); await db.set(key, 1)",
        CHECK,
    ),
    "a mark that chooses the answer": (
        "async def send():;     if await db.get(key):;         return 409;     await both();     "
        "await db.set(key, 'x');     return 200; return await send()",
        CHECK,
    ),
    "members are counted after": (
        ROOM + "_, count = await db.pipeline().sadd(key, n).scard(key).execute(); " + UNDO,
        None,
    ),
    "members are not": (ROOM + "_, count = await db.pipeline().sadd(key, n).scard('other').execute(); " + UNDO, CHECK),
    "one member": ("if not await db.sismember(key, 1):;     await both();     await db.sadd(key, 1)", CHECK),
    "two members": ("if not await db.sismember(key, n):;     await both();     await db.sadd(key, n)", None),
    "a member that is claimed": (
        "if not await db.sismember(key, 1):;     await both();     if await db.sadd(key, 1):;         await db.ping()",
        None,
    ),
    "a member in a pipeline": (
        "if not await db.sismember(key, 1):;     await both();     "
        "return (await db.pipeline().sadd(key, 1).incr('votes').execute())[1]",
        CHECK,
    ),
    "a range of scores": (BOOK.format(slot="10"), CHECK),
    "two ranges of scores": (BOOK.format(slot="10 * n"), None),
    "room in a set": (
        "if await db.scard(key) < 1:;     await both();     if await db.sadd(key, n):;         pass",
        CHECK,
    ),
    "a session is touched": (SESSION + "if data:;     await db.hset(key, 'seen', n)", None),
    "a session is there": (SESSION.replace("hgetall", "exists") + "if data:;     await db.hset(key, 'seen', n)", None),
    "a session is taken": (SESSION + "if data and b'seen' not in data:;     await db.hset(key, 'seen', n)", CHECK),
    "a session has room": (SESSION + "if len(data) < 2:;     await db.hset(key, 'seen', n)", CHECK),
    "a score": (SCORE + "await db.zadd(key, {'a': v + 1})", LOST),
    "a heartbeat": (
        "await db.zadd(key, {'a': 9}, nx=True); await together.wait(); if await db.zscore(key, 'a'):;     "
        "await both();     await db.zadd(key, {'a': n}, xx=True)",
        None,
    ),
    "a score whose member is raised": (RENEW + "db.zincrby(key, 5, 'a'))", LOST),
    "a score whose member is gone": (RENEW + "db.zrem(key, 'a'))", None),
    "a member that is only counted": (
        "if not await db.sismember(key, 1):;     await both();     return await db.sadd(key, 1)",
        CHECK,
    ),
    "the best score": (SCORE + "await db.zadd(key, {'a': v + n}, gt=True)", None),
    "a score that is raised": (SCORE + "await db.zincrby(key, v + 1, 'a')", None),
    "a sliding window": ("if await db.zcard(key) < 1:;     await both();     await db.zadd(key, {n: n})", CHECK),
    "a window that is only counted": ("await db.zcard(key); await both(); await db.zadd(key, {n: n})", None),
    "room in a list": ("if await db.llen(key) < 1:;     await both();     await db.rpush(key, n)", CHECK),
    "push alone": ("await db.llen(key); await both(); await db.rpush(key, n)", None),
    "an unknown command": (COUNT + "await db.execute_command('SETRANGE', key, 0, v + 1)", None),
    "on threads": (
        "b = Blocking(unix_socket_path=os.environ['SOCKET']); v = int(await asyncio.to_thread(b.get, key) or 0); "
        "await both(); await asyncio.to_thread(b.set, key, v + 1)",
        LOST,
    ),
}


@pytest.mark.parametrize("name", IN_REDIS)
def test_redis(project, redis_socket, name):  # noqa: F811
    body, kind = IN_REDIS[name]
    setup = REDIS + "key = 'terces'[::-1]"
    kinds = [kind for kind, _ in found(project, setup, body, SOCKET=redis_socket)]
    assert kinds == [kind] * bool(kind)
    assert "secret" not in (project.root / "out.jsonl").read_text()


GATHERED = "old = []; for field in range({}):;     old.append(int(await db.hget('key', field) or 0)); "
PASSED_OVER = "old = [int(await db.hget('key', 0) or 0)]; for field in range(1, {}):;     await db.hget('key', field); "


@pytest.mark.parametrize(
    ("reads", "field", "expected", "is_any_forgotten"),
    [
        (GATHERED.format(100), 0, [LOST], False),
        (GATHERED.format(100), "n", [], False),
        (GATHERED.format(300), 0, [], True),
        (PASSED_OVER.format(300), 0, [LOST], False),
    ],
)
def test_later_reads_of_a_key_hide_no_earlier_one(project, redis_socket, reads, field, expected, is_any_forgotten):  # noqa: F811
    body = f"{reads}await both(); await db.hset('key', {field}, old[{field}] + 1)"
    findings = found(project, REDIS, body, SOCKET=redis_socket)
    assert [kind for kind, _ in findings] == expected
    assert bool(project.records("summary")[-1]["forgotten"]) == is_any_forgotten


READ_EACH = {
    "one command": "old = await db.mget(keys); ",
    "a pipeline": "p = db.pipeline(); for key in keys:;     p.get(key); old = await p.execute(); ",
}
WRITE_EACH = {
    "one command": "await db.mset(new)",
    "a pipeline": "p = db.pipeline(); for key in new:;     p.set(key, new[key]); await p.execute()",
}


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("position", [0, 500, 999])
@pytest.mark.parametrize("way", READ_EACH)
def test_each_key_of_a_large_command_counts(project, redis_socket, way, position, is_racy):  # noqa: F811
    keys = f"keys = [f'{{n}}-{{i}}' for i in range(1000)]; keys[{position}] = {'0' if is_racy else 'n'}; "
    new = "new = {key: int(value or 0) + 1 for key, value in zip(keys, old)}; "
    body = f"{keys}{READ_EACH[way]}await both(); {new}{WRITE_EACH[way]}"
    findings = found(project, REDIS, body, SOCKET=redis_socket)
    assert [kind for kind, _ in findings] == [LOST] * is_racy
    assert project.records("summary")[-1]["forgotten"] == 0


@pytest.mark.parametrize("is_racy", [True, False])
def test_each_field_of_a_large_pipeline_counts(project, redis_socket, is_racy):  # noqa: F811
    fields = f"fields = [{'0' if is_racy else 'n'}, *[f'{{n}}-{{i}}' for i in range(2000)]]; p = db.pipeline(); "
    body = f"{fields}for field in fields:;     p.hget('key', field); old = await p.execute(); await both(); "
    body += "await db.hset('key', fields[0], int(old[0] or 0) + 1)"
    findings = found(project, REDIS, body, SOCKET=redis_socket)
    assert [kind for kind, _ in findings] == [LOST] * is_racy
    assert project.records("summary")[-1]["forgotten"] == 0


def test_keys_that_are_left_out_are_counted(project, redis_socket):  # noqa: F811
    body = "old = await db.mget(list(range(5000))); await both(); await db.set(4999, int(old[-1] or 0) + 1)"
    assert found(project, REDIS, body, SOCKET=redis_socket) == []
    assert project.records("summary")[-1]["forgotten"] == 2 * (5000 - 4096)


def test_a_bulk_load_hides_no_race(project, redis_socket):  # noqa: F811
    body = COUNT + "await db.set(key, v + 1); await db.mset(dict.fromkeys(range(9000), 0))"
    setup = REDIS + "key = 'k'"
    assert found(project, setup, body, SOCKET=redis_socket) == [(LOST, KEY)]


@pytest.mark.parametrize(("size", "expected", "forgotten"), [(200, [LOST], 0), (300, [], 1)])
def test_fields_that_are_left_out_are_counted(project, redis_socket, size, expected, forgotten):  # noqa: F811
    fields = f"{{f'{{n}}-{{i}}': 0 for i in range({size})}} | {{'a': v + 1}}"
    body = f"v = int(await db.hget('key', 'a') or 0); await both(); await db.hset('key', mapping={fields})"
    findings = found(project, REDIS, body, SOCKET=redis_socket)
    assert ([kind for kind, _ in findings], project.records("summary")[-1]["forgotten"]) == (expected, forgotten)


@pytest.mark.parametrize(
    ("options", "expected"), [([], [(LOST, KEY)]), (["--sample-rate", "1"], [(LOST, KEY)]), (["--no-stores"], [])]
)
def test_valkey_in_each_mode(project, redis_socket, options, expected):  # noqa: F811
    setup = REDIS.replace("redis", "valkey").replace("Redis", "Valkey") + "key = 'k'"
    assert found(project, setup, IN_REDIS["get then set"][0], *options, SOCKET=redis_socket) == expected


WRAPPER = """
async def load(key, db):
    return await db.get(key)

async def load_prefixed(key, db):
    return await db.get(f"hits:{key}")

async def relay(call, *arguments):
    return await call(*arguments)

async def load_with_a_key(key, db):
    return await load(key, db), object()
"""


@pytest.mark.parametrize(
    ("call", "name"),
    [("load('hits:a'", "Redis key 'hits:a'"), ("relay(load, 'hits:a'", KEY), ("load_prefixed('a'", "Redis key 'a'")],
)
def test_a_key_is_named_as_the_caller_of_a_wrapper_spells_it(project, redis_socket, call, name):  # noqa: F811
    body = f"v = await {call}, db); await both(); await db.set('hits:a', int(v or 0) + 1)"
    assert found(project, REDIS + WRAPPER, body, SOCKET=redis_socket) == [(LOST, name)]


@pytest.mark.parametrize(
    ("binding", "name"),
    [
        ("key = f'hits:{1}'  # of all", "Redis key f'hits:{1}'"),
        ("key: str = 'hits'", "Redis key 'hits'"),
        ("key = 'hits'; if not n:;     key = 'misses'", KEY),
        ("key = 'unused'; for key in ['hits']:;     pass", KEY),
        ("key = (;     'hits'; )", KEY),
    ],
)
def test_a_variable_named_key_is_named_by_what_it_holds(project, redis_socket, binding, name):  # noqa: F811
    assert found(project, REDIS, f"{binding}; {IN_REDIS['get then set'][0]}", SOCKET=redis_socket) == [(LOST, name)]


@pytest.mark.parametrize(("value", "is_racy"), [("int(v or 0) + n", True), ("id(other)", False)])
def test_only_one_part_of_a_pair_comes_from_the_read(project, redis_socket, value, is_racy):  # noqa: F811
    body = f"v, other = await load_with_a_key('k', db); await both(); await db.set('k', {value})"
    assert found(project, REDIS + WRAPPER, body, SOCKET=redis_socket) == [(LOST, "Redis key 'k'")] * is_racy
