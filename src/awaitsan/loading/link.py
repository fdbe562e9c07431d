"""Swaps the placeholders in compiled code for the live objects that they stand for."""

from collections.abc import Callable
from types import CodeType

from awaitsan.plan import CodePlan, ModulePlan, SiteKind, WindowPlan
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
            functions[number].windows.append(Window(WindowPlan._make(window)))
        self.functions[module.path] = functions
        return self._linked(plan.code, plan.constants, functions)

    def _linked(self, code: CodeType, plan: CodePlan, functions: list[Function]) -> CodeType:
        own, slots, inner, original = plan
        if own < 0 and not slots and not inner:
            return code
        constants, makers, watch = list(code.co_consts), self.makers, self._watch
        for position, kind, function, site in zip(*[iter(slots)] * 4, strict=True):
            constants[position] = self._shared.get(kind) or makers[kind](functions[function], site, watch)
        for position, inner_plan in inner:
            constants[position] = self._linked(constants[position], inner_plan, functions)
        if own >= 0:
            functions[own].original = original
            constants.append(functions[own])
        return code.replace(co_consts=tuple(constants))
