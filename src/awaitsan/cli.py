"""The `awaitsan` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from awaitsan.errors import USAGE_ERROR, UsageError
from awaitsan.faults import tell
from awaitsan.settings import OPTIONS, resolve

FORMATS = ("text", "json", "sarif", "html", "baseline", "coverage", "coverage-json")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="awaitsan", description="A race detector for asyncio, trio and anyio programs.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    run = commands.add_parser(
        "run",
        help="run a program and report its races",
        usage="awaitsan run [options] SCRIPT [args]\n       awaitsan run [options] -m MODULE [args]",
        description="SCRIPT is a file, or a Python command on PATH. The exit status is the program's own if "
        "that is not 0, else 66 if there are findings.",
        allow_abbrev=False,
    )
    for name, option in OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        if option.metavar:
            run.add_argument(
                flag, action="append" if option.is_repeatable else "store", metavar=option.metavar, help=option.help
            )
        else:
            run.add_argument(flag, action="store_true", default=None, help=option.help)
    report = commands.add_parser("report", help="merge reports and logs", allow_abbrev=False)
    report.add_argument(
        "files", nargs="*", metavar="FILE", help="JSON Lines or a log, gzipped or not; - for standard input"
    )
    report.add_argument("--format", choices=FORMATS, default="text")
    report.add_argument("--output", metavar="FILE", help="write there, not to standard output")
    report.add_argument("--check", action="store_true", help="exit with 66 if there are findings")
    report.add_argument("--baseline", metavar="FILE", help="leave out the findings in this baseline or report")
    report.add_argument("--all-frames", action="store_true", help=OPTIONS["all_frames"].help)
    explain = commands.add_parser(
        "explain", help="list the windows in the source, without running it", allow_abbrev=False
    )
    explain.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder of them")
    explain.add_argument("--code", action="store_true", help="show the source with its probes")
    return parser


def _split_run(words: list[str]) -> tuple[list[str], list[str]]:
    """Everything from the script or `-m` on belongs to the program, even what looks like one of our options."""
    takes_value = {"--" + name.replace("_", "-") for name, option in OPTIONS.items() if option.metavar}
    ours: list[str] = []
    while words and words[0].startswith("-") and not words[0].startswith("-m") and words[0] != "--":
        is_pair = words[0] in takes_value and len(words) > 1 and not words[1].startswith("--")
        ours.append("=".join(words[:2]) if is_pair else words[0])
        words = words[2 if is_pair else 1 :]
    return ours, words[1:] if words[:1] == ["--"] else words


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        program: list[str] = []
        if words[:1] == ["run"]:
            ours, program = _split_run(words[1:])
            words = ["run", *ours]
        parser = _parser()
        arguments = parser.parse_args(words)
        if arguments.version:
            from importlib.metadata import version

            print(f"awaitsan {version('awaitsan')}")
            return 0
        if arguments.command == "report":
            from awaitsan.report.command import Options, report

            return report(arguments.files, Options(*(getattr(arguments, name) for name in Options._fields)))
        if arguments.command == "explain":
            from awaitsan.integrations.explain import explain

            return explain(arguments.paths, arguments.code)
        if arguments.command is None:
            parser.error("give a command: run, report or explain")
        from awaitsan.integrations.run import Run

        run = Run(program, resolve(flags={name: getattr(arguments, name) for name in OPTIONS}))
    except UsageError as error:
        tell(" ".join(str(error).splitlines()))
        return USAGE_ERROR
    return run.execute()
