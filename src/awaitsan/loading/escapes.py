"""Names a coroutine that has lost its probes, as by a decorator that compiles it anew, or by being unpickled."""

from collections.abc import Mapping
from types import CodeType

from awaitsan.loading.swap import functions_of
from awaitsan.watching.sites import Function, function_in


def not_as_compiled(code: CodeType) -> str:
    return f"{code.co_qualname} is not what its source compiles to now"


def escaped(modules: Mapping[str, str], functions: Mapping[str, list[Function]]) -> dict[str, str]:
    """A reason for each such module. Only one with a window that has never run is searched."""
    found = {}
    for name, path in modules.items():
        untried = {window.plan.function for item in functions[path] for window in item.windows if not window.reached}
        for function in functions_of(name) if untried else ():
            code = function.__code__
            if code.co_qualname in untried and function_in(code) is None:
                found[name] = not_as_compiled(code)
    return found
