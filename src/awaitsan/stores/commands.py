"""What each Redis command reads or writes. To add one, add a line to `COMMANDS`; an unknown one does nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat, takewhile
from typing import Any

from awaitsan.finding import Store
from awaitsan.rules.case import ABSENT, UNKNOWN, Token
from awaitsan.rules.stores import Change
from awaitsan.stores.rows import ALL, MOST_AT_ONCE, SCORE, Condition, Mutation, Row, Selection, Table
from awaitsan.stores.values import token_of

Words = Sequence[Any]  # those after the command's name
Key = Callable[[object], Table]
Effects = Iterator[Selection | Mutation]

_SCORE_OPTIONS = frozenset({b"NX", b"XX", b"GT", b"LT", b"CH", b"INCR"})
_MOST_VALUES_SEEN = 64  # of a hash that is read whole


def _token(value: Any) -> Token:
    """What is sent as a number or as text comes back as bytes."""
    kind = type(value)
    if issubclass(kind, int | float) and kind is not bool:
        return token_of(str(token_of(value)).encode())
    if issubclass(kind, str):
        return token_of(str.encode(value, "utf-8", "replace"))
    return ABSENT if value is None else token_of(value) if issubclass(kind, bytes | bytearray | memoryview) else UNKNOWN


def _field(name: object) -> str:
    return f"field {_token(name)!r}"


def _to_fields(table: Table, change: Change, names: Words, values: Iterable[Token]) -> Mutation:
    noted = dict(zip(map(_field, names[:MOST_AT_ONCE]), values, strict=False))
    return Mutation(table, change, noted, is_partial=len(names) > MOST_AT_ONCE)


def _get(key: Key, words: Words, reply: Any) -> Effects:
    yield Selection(key(words[0]), rows=[{ALL: _token(reply)}])


def _get_each(key: Key, words: Words, reply: Any) -> Effects:
    for name, value in zip(words, reply, strict=False):
        yield from _get(key, [name], value)


def _exists(key: Key, words: Words, reply: Any) -> Effects:
    row, is_each_there = {ALL: UNKNOWN if reply else ABSENT}, reply == len(words)
    for name in words:
        yield Selection(key(name), rows=[row], is_only_a_test=True, has_only_found_it=is_each_there)


def _whole(is_test: bool, key: Key, words: Words, reply: Any) -> Effects:
    fields = islice(reply.items(), _MOST_VALUES_SEEN) if type(reply) is dict else []
    row = {_field(name): _token(value) for name, value in fields}
    is_from_the_start = len(words) == 1 or _token(words[1]) == _token(0)
    is_empty = is_from_the_start and type(reply) in (int, list, dict, set) and not reply
    rows: list[Row] = [{ALL: ABSENT} if is_empty else row]
    yield Selection(key(words[0]), rows=rows, is_only_a_test=is_test, is_all_members=type(reply) in (dict, set))


def _get_fields(key: Key, words: Words, reply: Any) -> Effects:
    row = dict(zip(map(_field, words[1:]), map(_token, reply if type(reply) is list else [reply]), strict=False))
    yield Selection(key(words[0]), columns=tuple(row), rows=[row])


def _has_field(key: Key, words: Words, reply: Any) -> Effects:
    row = {_field(words[1]): UNKNOWN if reply else ABSENT}
    yield Selection(key(words[0]), columns=tuple(row), rows=[row], is_only_a_test=True, has_only_found_it=bool(reply))


def _get_score(key: Key, words: Words, reply: Any) -> Effects:
    row = {_field(words[1]): ABSENT if reply is None else float(reply)}
    yield Selection(key(words[0]), columns=tuple(row), rows=[row])


def _by_score(is_test: bool, key: Key, words: Words, reply: Any) -> Effects:
    where = _bound(words[1], "ge", "gt"), _bound(words[2], "le", "lt")
    yield Selection(key(words[0]), where, rows=[{}], is_only_a_test=is_test)


def _by_rank(key: Key, words: Words, reply: Any) -> Effects:
    options = set(map(_token, words[3:]))
    if b"BYSCORE" in options:
        yield from _by_score(False, key, [words[0], words[2], words[1]] if b"REV" in options else words, reply)
    elif b"BYLEX" not in options:
        yield from _whole(False, key, words, reply)


def _bound(word: Any, inclusive: str, exclusive: str) -> Condition:
    text = _token(word)
    if type(text) is not bytes:
        return Condition(SCORE, "", UNKNOWN)
    return Condition(SCORE, exclusive if text.startswith(b"(") else inclusive, float(text.removeprefix(b"(")))


def _set_scores(key: Key, words: Words, reply: Any) -> Effects:
    options = set(takewhile(_SCORE_OPTIONS.__contains__, map(_token, words[1:])))
    pairs = words[1 + len(options) :]
    is_new = b"CH" not in options and reply == len(pairs) // 2
    change = Change.COMPUTE if options & {b"INCR", b"GT", b"LT"} else Change.INSERT if is_new else Change.SET
    if reply or b"NX" not in options:
        scores = repeat(UNKNOWN) if change is Change.COMPUTE else map(_score, pairs[::2])
        mutation = _to_fields(key(words[0]), change, pairs[1::2], scores)
        mutation.is_conditional, mutation.needs_it_there = b"NX" in options, b"XX" in options
        yield mutation


def _score(word: Any) -> Token:
    return float(word) if type(word) in (int, float, str, bytes) else UNKNOWN


def _increment_score(key: Key, words: Words, reply: Any) -> Effects:
    yield Mutation(key(words[0]), Change.COMPUTE, {_field(words[2]): _score(reply)})


def _set(key: Key, words: Words, reply: Any) -> Effects:
    options = {word.upper() for word in words[2:] if type(word) is str} | {
        w.decode("latin-1") for w in words[2:] if type(w) is bytes
    }
    is_conditional = not options.isdisjoint({"NX", "IFEQ", "IFDEQ"})
    if not (reply is None and "GET" not in options) and not (is_conditional and "GET" in options and reply is not None):
        yield Mutation(
            key(words[0]), Change.SET, {ALL: _token(words[1])}, is_conditional=is_conditional or "GET" in options
        )


def _set_at(position: int, is_conditional: bool, key: Key, words: Words, reply: Any) -> Effects:
    if reply or not is_conditional:
        yield Mutation(key(words[0]), Change.SET, {ALL: _token(words[position])}, is_conditional=is_conditional)


def _set_each(key: Key, words: Words, reply: Any) -> Effects:
    for name, value in zip(words[::2], words[1::2], strict=False):
        yield Mutation(key(name), Change.SET, {ALL: _token(value)})


def _set_fields(is_conditional: bool, key: Key, words: Words, reply: Any) -> Effects:
    if reply or not is_conditional:
        mutation = _to_fields(key(words[0]), Change.SET, words[1::2], map(_token, words[2::2]))
        mutation.is_conditional = is_conditional
        yield mutation


def _increment(key: Key, words: Words, reply: Any) -> Effects:
    yield Mutation(key(words[0]), Change.COMPUTE, {ALL: _token(reply)})


def _increment_field(key: Key, words: Words, reply: Any) -> Effects:
    yield Mutation(key(words[0]), Change.COMPUTE, {_field(words[1]): _token(reply)})


def _change_whole(change: Change, key: Key, words: Words, reply: Any) -> Effects:
    yield Mutation(key(words[0]), change, {ALL: UNKNOWN})


def _change_members(change: Change, key: Key, words: Words, reply: Any) -> Effects:
    token = ABSENT if change is Change.DELETE else True
    if reply or change is Change.INSERT:
        mutation = _to_fields(key(words[0]), change, words[1:], repeat(token))
        mutation.tells_who_was_first = change is Change.INSERT
        yield mutation


def _delete(key: Key, words: Words, reply: Any) -> Effects:
    yield from (Mutation(key(name), Change.DELETE, {ALL: ABSENT}) for name in words if reply)


def _script(key: Key, words: Words, reply: Any) -> Effects:
    """It shows its keys, and not what it did there. So it counts as having changed them, unless it declines."""
    text = words[0] if type(words[0]) is str else words[0].decode("latin-1") if type(words[0]) is bytes else ""
    has_no_result = "redis." in text and "return" not in text  # of a hash or a name, nothing is known
    for name in words[2 : 2 + int(words[1])] if reply is not None or has_no_result else ():
        yield Mutation(key(name), Change.COMPUTE, {ALL: UNKNOWN})


_FAMILIES: dict[str, Callable[[Key, Words, Any], Effects]] = {
    "GET GETEX": _get,
    "MGET": _get_each,
    "EXISTS": _exists,
    "HGETALL HVALS HKEYS SMEMBERS LRANGE LINDEX ZREVRANGE": partial(_whole, False),
    "HLEN SCARD LLEN STRLEN ZCARD": partial(_whole, True),
    "HGET HMGET": _get_fields,
    "HEXISTS SISMEMBER": _has_field,
    "ZRANGE": _by_rank,
    "ZRANGEBYSCORE": partial(_by_score, False),
    "ZCOUNT": partial(_by_score, True),
    "ZSCORE": _get_score,
    "SET": _set,
    "SETEX PSETEX LSET": partial(_set_at, 2, False),
    "SETNX": partial(_set_at, 1, True),
    "MSET": _set_each,
    "HSET HMSET": partial(_set_fields, False),
    "HSETNX": partial(_set_fields, True),
    "ZADD": _set_scores,
    "ZINCRBY": _increment_score,
    "INCR INCRBY INCRBYFLOAT DECR DECRBY": _increment,
    "HINCRBY HINCRBYFLOAT": _increment_field,
    "APPEND GETSET LPOP RPOP LREM LTRIM SPOP ZPOPMIN ZPOPMAX": partial(_change_whole, Change.COMPUTE),
    "LPUSH RPUSH": partial(_change_whole, Change.INSERT),
    "SADD": partial(_change_members, Change.INSERT),
    "SREM HDEL ZREM": partial(_change_members, Change.DELETE),
    "DEL UNLINK GETDEL": _delete,
    "EVAL EVALSHA FCALL": _script,
}
COMMANDS = {name: effects for names, effects in _FAMILIES.items() for name in names.split()}


def effects_of(server: object, words: Words, reply: object) -> Effects:
    name = words[0].decode("latin-1") if type(words[0]) is bytes else words[0]
    effects = COMMANDS.get(name.upper()) if type(name) is str else None
    if effects is not None and len(words) > 1 and not isinstance(reply, Exception):
        try:
            yield from effects(lambda key: Table(Store.REDIS, server, _token(key)), words[1:], reply)
        except (IndexError, TypeError, ValueError):
            return  # a custom callback has changed the reply
