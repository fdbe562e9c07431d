"""Swaps the placeholders in compiled code for the live objects that they stand for."""

from types import CodeType
from typing import Any

from awaitsan.detect.attributes import AttributeSite
from awaitsan.detect.containers import ContainerSite
from awaitsan.detect.gates import Gate, Stretch
from awaitsan.detect.iteration import IterationSite
from awaitsan.detect.live import live, name_for
from awaitsan.detect.ordering.probes import OrderSite
from awaitsan.detect.sites import Function, Row, Site
from awaitsan.detect.steps import StepSite
from awaitsan.instrument.catalog import PLACEHOLDER

Unlinked = tuple[CodeType, list[Row], dict[tuple[int, str], int]]

_SITES: dict[str, type[Site]] = {
    "attribute": AttributeSite,
    "container": ContainerSite,
    "iteration": IterationSite,
    "step": StepSite,
    "gate": Gate,
    "stretch": Stretch,
    "order": OrderSite,
}


def link(unlinked: Unlinked) -> CodeType:
    module, rows, functions = unlinked
    objects: list[Any] = []
    for row in rows:
        kind = row[0]
        if kind in _SITES:
            objects.append(_SITES[kind](objects[row[2]], row[1]))
        elif kind == "function":
            objects.append(Function(module.co_filename, row[1]))
        else:
            objects.append(name_for(row[1]) if kind == "name" else live)
    start = len(PLACEHOLDER)

    def linked(code: CodeType) -> CodeType:
        constants = list(code.co_consts)
        for index, constant in enumerate(constants):
            if type(constant) is bytes:
                if constant.startswith(PLACEHOLDER) and constant[start:].isdigit():
                    constants[index] = objects[int(constant[start:])]
            elif type(constant) is CodeType:
                constants[index] = linked(constant)
        # The last constant tells, for any frame, which watched function it runs.
        if (function := functions.get((code.co_firstlineno, code.co_name))) is not None:
            constants.append(objects[function])
        elif code.co_name == "<lambda>":
            constants += [item.function for item in constants if isinstance(item, Site)][:1]
        return code.replace(co_consts=tuple(constants))

    return linked(module)
