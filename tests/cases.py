"""Builds the cases of the rules' tables."""

from awaitsan.rules.case import Case

OBJECT, ANOTHER = 1j, 2j  # the tokens of two objects


def case(**facts):
    """`then_op=...` sets `then.op`."""
    parts = Case()._asdict()
    for name, value in facts.items():
        part, field = name.split("_", 1)
        parts[part] = parts[part]._replace(**{field: value})
    return Case(**parts)
