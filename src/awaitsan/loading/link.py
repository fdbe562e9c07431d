"""Swaps the placeholders in compiled code for the live objects that they stand for."""

from collections.abc import Callable, Iterator
from types import CodeType

from awaitsan.plan import INNER_CODE, LINK, ModulePlan, SiteKind, WindowPlan
from awaitsan.probes.attributes import AttributeProbe
from awaitsan.probes.births import Births
from awaitsan.probes.containers import ContainerProbe
from awaitsan.probes.iteration import IterationProbe
from awaitsan.probes.steps import StepProbe
from awaitsan.watching.points import Module
from awaitsan.watching.sites import Function, Window
from awaitsan.watching.stamps import Watch

Maker = Callable[[Function, int, Watch], object]


class Switch:
    """Picks the probed copy of a stretch of code, or the plain one. The interpreter reads a slot fastest."""

    __slots__ = ("is_on",)

    def __init__(self) -> None:
        self.is_on = False


class Bracket:
    """Stands in the `with` around a call's body. With methods of its class, each call would bind them anew."""

    __slots__ = ("__enter__", "__exit__")

    def __init__(self, function: Function, number: int, watch: Watch) -> None:
        probe = StepProbe(function, number, watch)
        self.__enter__, self.__exit__ = probe.enter, probe.exit


class Linker:
    def __init__(self, watch: Watch) -> None:
        self.switch = Switch()
        self.functions: dict[str, list[Function]] = {}  # by file
        self.makers: dict[int, Maker] = {
            SiteKind.ATTRIBUTE: AttributeProbe,
            SiteKind.CONTAINER: ContainerProbe,
            SiteKind.ITERATION: IterationProbe,
            SiteKind.STEP: StepProbe,
            SiteKind.CALL: Bracket,
        }
        self._shared: dict[int, object] = {SiteKind.SWITCH: self.switch, SiteKind.BIRTHS: Births(watch)}
        self._watch = watch

    def link(self, plan: ModulePlan) -> CodeType:
        module = Module(plan.code.co_filename, plan.source)
        functions = [Function(module, packed) for packed in plan.functions]
        for number, window in plan.windows:
            functions[number].windows += (Window(WindowPlan._make(window)),)
        for number, original in plan.originals.items():
            functions[number].original = original
        self.functions[module.path] = functions
        return self._linked(plan.code, LINK.iter_unpack(plan.links), functions) if plan.links else plan.code

    def _linked(self, code: CodeType, links: Iterator[tuple[int, ...]], functions: list[Function]) -> CodeType:
        constants, makers, shared, watch = list(code.co_consts), self.makers, self._shared, self._watch
        for position, kind, function, site in links:
            if kind >= 0:
                constants[position] = shared[kind] if kind in shared else makers[kind](functions[function], site, watch)
            elif kind == INNER_CODE:
                constants[position] = self._linked(constants[position], links, functions)
            else:
                if function >= 0:
                    constants.append(functions[function])
                break
        return code.replace(co_consts=tuple(constants))
