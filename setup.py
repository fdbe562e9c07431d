"""Builds the compiled part where it can. Without it the package finds the same, more slowly."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent / "building"))

import joining

# Whatever a probe calls before it takes the stack has to be here: a Python frame would stand in for the program's.
COMPILED = {
    "watching": "comprehensions sites layouts keys values iterators records shelves items actors calls family "
    "lost locations observer crowds carriers contention holders rounds stamps working overtaking writes deferred",
    "probes": "probe mutations attributes containers iteration steps births",
    "ordering": "clocks tracker probes prediction history",
}
MODULES = [f"awaitsan.{package}.{name}" for package, names in COMPILED.items() for name in names.split()]
HEADER = Path("src/awaitsan/watching/native.h")
# The probes are many small functions in one large file, where gcc would soon stop inlining. clang ignores these.
INLINING = {"inline-unit-growth": 400, "max-inline-insns-auto": 60, "max-inline-insns-single": 200}
OPTIMISATION = ["-O2", "-g0", *(f"--param={name}={value}" for name, value in INLINING.items())]
DIRECTIVES = {
    "language_level": 3,
    "binding": False,
    "always_allow_keywords": False,
    "auto_pickle": False,
}


class OptionalBuild(build_ext):
    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            if os.environ.get("REQUIRE_COMPILED_BUILD"):
                raise
            print(f"awaitsan: building without the compiled part: {error}", file=sys.stderr)
            self.extensions = []

    def build_extensions(self) -> None:
        from Cython.Build import cythonize

        self._try_compiler()
        (extension,) = self.extensions
        source = joining.generate(Path("src"), MODULES, Path(self.build_temp, "generated"))
        (translated,) = cythonize(Extension(extension.name, [str(source)]), compiler_directives=DIRECTIVES, quiet=True)
        extension.sources, extension.include_dirs, extension.depends = (
            translated.sources,
            [str(HEADER.parent)],
            [str(HEADER)],
        )
        extension.define_macros = [("CYTHON_CLINE_IN_TRACEBACK", "0")]
        extension.extra_compile_args = OPTIMISATION if self.compiler.compiler_type == "unix" else []
        extension.extra_compile_args += ["-fno-plt"] * (sys.platform == "linux")
        super().build_extensions()

    def _try_compiler(self) -> None:
        trial = Path(self.build_temp, "trial.c")
        trial.parent.mkdir(parents=True, exist_ok=True)
        trial.write_text("#include <Python.h>\n")
        self.compiler.compile([str(trial)], output_dir=self.build_temp)


# The stamp table relies on the global interpreter lock.
can_compile = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
setup(
    ext_modules=[Extension("awaitsan._compiled", [])] if can_compile else [],
    cmdclass={"build_ext": OptionalBuild},
)
