"""Swaps the placeholders in compiled code for the live objects that they stand for."""

from types import CodeType
from typing import Any

from awaitsan.detect.attributes import AttributeSite
from awaitsan.detect.containers import ContainerSite
from awaitsan.detect.gates import Gate, Stretch
from awaitsan.detect.iteration import IterationSite
from awaitsan.detect.live import live, name_for
from awaitsan.detect.sites import Function, Site
from awaitsan.detect.steps import StepSite
from awaitsan.instrument.catalog import index_in

Unlinked = tuple[CodeType, list[Any], dict[tuple[int, str], int], dict[tuple[int, str], CodeType]]

_SITES: dict[str, type[Site]] = {
    "attribute": AttributeSite,
    "container": ContainerSite,
    "iteration": IterationSite,
    "step": StepSite,
    "gate": Gate,
    "stretch": Stretch,
}


def link(unlinked: Unlinked) -> CodeType:
    module, rows, functions, originals = unlinked
    objects: list[Any] = [None] * len(rows)

    def make(index: int) -> Any:
        row = rows[index]
        if row[0] in ("order", "birth") and row[0] not in _SITES:
            from awaitsan.detect.ordering import births, probes  # the default mode loads none of that

            _SITES.update(order=probes.OrderSite, birth=births.BirthSite)
        if row[0] in _SITES:
            made: Any = _SITES[row[0]](objects[row[2]] or make(row[2]), row[1])
        elif row[0] == "function":
            made = Function(module.co_filename, row[1])
        else:
            made = name_for(row[1]) if row[0] == "name" else live
        objects[index] = made
        return made

    def linked(code: CodeType) -> CodeType:
        constants = list(code.co_consts)
        for index, constant in enumerate(constants):
            if type(constant) is bytes:
                if (number := index_in(constant)) is not None:
                    constants[index] = objects[number] or make(number)
            elif type(constant) is CodeType:
                constants[index] = linked(constant)
        # The last constant tells, for any frame, which watched function it runs.
        key = code.co_firstlineno, code.co_name
        if (function := functions.get(key)) is not None:
            constants.append(objects[function] or make(function))
            constants[-1].original = originals.get(key)
        elif code.co_name == "<lambda>":
            constants += [item.function for item in constants if isinstance(item, Site)][:1]
        return code.replace(co_consts=tuple(constants))

    return linked(module)
