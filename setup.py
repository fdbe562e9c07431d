"""Builds the compiled part where it can. Without it the package finds the same, more slowly."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent / "building"))

import declarations

# Whatever a probe calls before it takes the stack has to be here: a Python frame would stand in for the program's.
COMPILED = {
    "watching": "native sites layouts values records actors calls locations observer holders stamps writes",
    "probes": "probe mutations attributes containers iteration steps",
    "ordering": "clocks tracker probes history",
}
MODULES = [f"awaitsan.{package}.{name}" for package, names in COMPILED.items() for name in names.split()]
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # the generated declarations say which types count
    "binding": False,
    "always_allow_keywords": False,
    "auto_pickle": False,
}


class AllOrNothing(build_ext):
    """The compiled modules share C structs, so none of them can work with the plain form of another."""

    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            if os.environ.get("REQUIRE_COMPILED_BUILD"):
                raise
            print(f"awaitsan: building without the compiled part: {error}", file=sys.stderr)
            for name in MODULES:
                Path(self.build_lib, self.get_ext_filename(name)).unlink(missing_ok=True)
            self.extensions = []

    def build_extensions(self) -> None:
        from Cython.Build import cythonize

        self._try_compiler()
        folder = Path(self.build_temp, "generated")
        sources = declarations.generate(Path("src"), MODULES, folder)
        for extension in self.extensions:
            source = Extension(extension.name, [str(sources[extension.name])])
            (translated,) = cythonize(source, include_path=[str(folder)], compiler_directives=DIRECTIVES, quiet=True)
            extension.sources = translated.sources
            extension.define_macros = [("CYTHON_CLINE_IN_TRACEBACK", "0")]
            extension.extra_compile_args = ["-O2", "-g0"] if self.compiler.compiler_type == "unix" else []
            extension.extra_compile_args += ["-fno-plt"] * (sys.platform == "linux")
        self.parallel = os.cpu_count()
        super().build_extensions()

    def _try_compiler(self) -> None:
        trial = Path(self.build_temp, "trial.c")
        trial.parent.mkdir(parents=True, exist_ok=True)
        trial.write_text("#include <Python.h>\n")
        self.compiler.compile([str(trial)], output_dir=self.build_temp)


# The stamp table relies on the global interpreter lock.
can_compile = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
setup(
    ext_modules=[Extension(name, [], optional=False) for name in MODULES] if can_compile else [],
    cmdclass={"build_ext": AllOrNothing},
)
